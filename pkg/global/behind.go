package global

import (
	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
)

// Changed implements httpapi.Role. What the global knows of proxies comes over the links.
func (g *global) Changed() (links, proxies <-chan struct{}) { return g.links.Changed(), nil }

// countBehind sums up on a link the proxies that a connected zone reports as exceptions.
func countBehind(link *rest.Link, status mux.Status) {
	if !status.Connected {
		return
	}
	for _, e := range status.Watermark.Exceptions {
		if _, isProxy := api.ProxyKindOf(e.Type); !isProxy {
			continue
		}
		if link.Behind == nil {
			link.Behind = map[rest.State]int{}
		}
		link.Behind[e.State]++
		if e.State == rest.Rejected && link.Rejecting == nil {
			link.Rejecting = &rest.Laggard{Zone: link.Zone, Type: e.Type, Mesh: e.Mesh, Name: e.Name, State: e.State, Reason: e.Reason}
		}
	}
}

// markRejecting gives a proxy the rejection that its zone reports, if any.
func (g *global) markRejecting(proxy *rest.Proxy) {
	status, _ := g.links.Zone(proxy.Zone)
	for _, e := range status.Watermark.Exceptions {
		if status.Connected && e.State == rest.Rejected && e.Type == proxy.Type && e.Mesh == proxy.Mesh && e.Name == proxy.Name {
			proxy.State, proxy.Rejection = rest.Rejected, e.Reason
		}
	}
}
