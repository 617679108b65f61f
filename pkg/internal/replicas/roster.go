package replicas

import (
	"slices"
	"sync"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/xds"
)

// roster is what one replica of a zone knows of its proxies.
type roster struct {
	Instance string
	// Proxies are by key, and then from the oldest connection.
	Proxies []xds.ProxyStatus
	// Standing may count as offline a proxy that is connected to another replica.
	Standing    xds.Standing
	Acks        xds.RecentAcks
	Connections []connection

	indexing sync.Once
	// lacking holds the first revision that each connected laggard lacks.
	lacking map[api.Key]api.Revision
}

// own reads the proxies first: one that leaves in between is then offline in the standing.
func (p *Proxies) own() *roster {
	return &roster{Instance: p.instance, Proxies: p.Server.Proxies(), Standing: p.Server.Explain()}
}

func (p *Proxies) compose() *roster {
	own := p.own()
	own.Acks, own.Connections = p.RecentAcks(), p.listened.connections()
	// That a proxy was never here is no news to the others.
	own.Standing.Behind = slices.DeleteFunc(own.Standing.Behind, func(l xds.Laggard) bool {
		_, wasHere := own.newest(l.Key)
		return l.State == rest.Offline && l.Since <= 1 && !wasHere
	})
	return own
}

func (r *roster) newest(key api.Key) (xds.ProxyStatus, bool) {
	after, _ := slices.BinarySearchFunc(r.Proxies, key, func(status xds.ProxyStatus, key api.Key) int {
		if status.Key.Compare(key) <= 0 {
			return -1
		}
		return 1
	})
	if after == 0 || r.Proxies[after-1].Key != key {
		return xds.ProxyStatus{}, false
	}
	return r.Proxies[after-1], true
}

// acknowledged is for a proxy in Proxies.
func (r *roster) acknowledged(key api.Key) api.Revision {
	r.indexing.Do(func() {
		r.lacking = map[api.Key]api.Revision{}
		for _, l := range r.Standing.Behind {
			if since, isListed := r.lacking[l.Key]; !isListed || l.Since < since {
				r.lacking[l.Key] = l.Since
			}
		}
	})
	if since, lacks := r.lacking[key]; lacks {
		return min(r.Standing.Through, max(since, 1)-1)
	}
	return r.Standing.Through
}
