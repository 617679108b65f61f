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
	counted := map[api.Key]bool{}
	for _, e := range status.Watermark.Exceptions { // worst first, and one for each of a proxy's rejections
		if _, isProxy := api.ProxyKindOf(e.Type); !isProxy || counted[e.Key] {
			continue
		}
		counted[e.Key] = e.Name != ""
		if link.Behind == nil {
			link.Behind = map[rest.State]int{}
		}
		link.Behind[e.State] += max(e.Count, 1)
		if e.State == rest.Rejected && link.Rejecting == nil {
			link.Rejecting = &rest.Laggard{Zone: link.Zone, Type: e.Type, Mesh: e.Mesh, Name: e.Name, State: e.State, Reason: e.Reason}
		}
	}
}

// markProgress gives a proxy the state that its zone reports. It stays online where the report does not tell.
func (g *global) markProgress(proxy *rest.Proxy) {
	status, _ := g.links.Zone(proxy.Zone)
	if !status.Connected {
		return
	}
	watermark := status.Watermark
	isSynced := status.Synced && watermark.Through > 0 && watermark.Through >= status.Acknowledged && watermark.Omitted == 0
	for _, e := range watermark.Exceptions { // worst first
		switch {
		case e.Type != proxy.Type || e.Mesh != proxy.Mesh:
		case e.Name == proxy.Name:
			if proxy.State = e.State; e.State == rest.Rejected {
				proxy.Rejection = e.Reason
			}
			return
		case e.Count > 0:
			isSynced = false
		}
	}
	if isSynced && proxy.State == rest.Online {
		proxy.State = rest.Synced
	}
}
