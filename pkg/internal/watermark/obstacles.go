package watermark

import (
	"cmp"
	"slices"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/pin"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/reconcile"
)

// obstacles is what, in one zone, can make a resource that nobody has written worse than pending or offline.
type obstacles struct {
	Zone        string
	Labels      map[string]string
	IsConnected bool
	Features    []string
	// HasSilentProxies is for a zone that does not report on them.
	HasSilentProxies bool
	Rejections       []reconcile.Rejection
	Unsent           []string
	Pins             []rest.Pin
	// A global knows rejecting proxies as Exceptions, and a zone as Laggards.
	Exceptions []mux.Exception
	Laggards   []xds.Laggard
}

func passes(state rest.State) bool { return state == rest.Pending || state == rest.Offline }

// Obstacles returns a digest of rejections and pins. While it stays the same, a resource that is done need not be asked about again.
func (z *Zone) Obstacles() string {
	found := obstacles{Pins: pin.List(z.Store.Snapshot())}
	if slices.ContainsFunc(z.Proxies.Standing().Behind, func(l xds.Laggard) bool { return !passes(l.State) }) {
		found.Laggards = slices.DeleteFunc(slices.Clone(z.Proxies.Explain().Behind), func(l xds.Laggard) bool { return passes(l.State) })
		slices.SortFunc(found.Laggards, func(a, b xds.Laggard) int { return cmp.Or(a.Key.Compare(b.Key), a.At.Compare(b.At)) })
	}
	return digest([]obstacles{found})
}

// Obstacles is that of a Zone for all zones, and also covers which are connected and what they support.
func (g *Global) Obstacles() string {
	f := g.survey(g.Store.Snapshot())
	found := make([]obstacles, len(f.zones))
	for i, zone := range f.zones {
		status := &zone.status
		found[i] = obstacles{
			Zone: zone.Name, Labels: zone.Labels, IsConnected: status.Connected, Features: status.Features,
			HasSilentProxies: status.Connected && !zone.has.HasFeature(features.Watermark) && f.withProxies()[zone.Name],
			Rejections:       status.RejectedByPeer, Unsent: status.Unsent, Pins: status.Watermark.Pins,
		}
		for _, e := range status.Watermark.Exceptions {
			if !passes(e.State) {
				found[i].Exceptions = append(found[i].Exceptions, e)
			}
		}
	}
	return digest(found)
}
