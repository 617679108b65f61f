package kube

import (
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// versionAnnotation has the revision that a synced copy shows.
const versionAnnotation = "kds/revision"

func versionOf(r *api.Resource) string { return fmt.Sprint(r.Version) }

// copies knows which resource of the store belongs where in the cluster. It is for one goroutine.
type copies struct {
	*Cluster
	state store.Snapshot
	// keys has several at a spot only if meshes share a name.
	keys map[spot]map[api.Key]bool
}

func newCopies(c *Cluster) *copies { return &copies{Cluster: c, keys: map[spot]map[api.Key]bool{}} }

// isShown is false on the global, whose cluster would get every proxy of every zone.
func (c *copies) isShown(r *api.Resource) bool {
	return r != nil && c.isZone() && (r.Source.Peer != "" || isDerived(r)) && !r.HoldsSecret()
}

func (c *copies) spotOf(r *api.Resource) spot {
	if d := c.types.Get(r.Type); isDerived(r) || !d.Namespaced {
		return spot{r.Type, slotOf(r.Key).place(d)}
	}
	return spot{r.Type, client.ObjectKey{Namespace: c.Kubernetes.SystemNamespace, Name: r.Name}}
}

// follow takes in what the store has changed, and adds the spots of that to a set.
func (c *copies) follow(changed map[spot]bool) {
	before := c.state
	c.state = c.Store.Snapshot()
	for old, current := range store.Diff(before, c.state, c.kinds.customTypes()...) {
		if c.isShown(old) {
			at := c.spotOf(old)
			if delete(c.keys[at], old.Key); len(c.keys[at]) == 0 {
				delete(c.keys, at)
			}
			changed[at] = true
		}
		if c.isShown(current) {
			at := c.spotOf(current)
			if c.keys[at] == nil {
				c.keys[at] = map[api.Key]bool{}
			}
			c.keys[at][current.Key], changed[at] = true, true
		}
	}
}

// at returns nil if no copy belongs at a spot.
func (c *copies) at(place spot) (stored *api.Resource) {
	for key := range c.keys[place] {
		if stored == nil || key.Compare(stored.Key) < 0 {
			stored = c.state.Get(key)
		}
	}
	return stored
}
