package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

const adoptHint = "; `kdsctl zone adopt` shows and accepts this"

// commit applies one batch within a transaction. It changes and deletes only
// what came from the batch's peer.
type commit struct {
	tx    store.Tx
	here  api.Origin
	batch Batch
	trust trust

	rejections []Rejection
	// heldForTrust is set once something is held because of who the peer is.
	heldForTrust bool
	// leaving holds, for a doubted peer, the copies that the batch removes, and
	// renamed those of them that it has stored again under another name.
	leaving map[authorship]*api.Resource
	renamed map[ItemID]bool
}

// authorship identifies a resource whatever name it is synced under.
type authorship struct {
	typ                         api.Type
	mesh, name, zone, namespace string
}

func authorshipOf(r *api.Resource) authorship {
	return authorship{r.Type, r.Mesh, r.DisplayName(), r.Zone(), r.Namespace()}
}

func (c *commit) run(resources []*api.Resource) {
	removed := make(map[ItemID]bool, len(c.batch.Removed))
	c.leaving, c.renamed = map[authorship]*api.Resource{}, map[ItemID]bool{}
	for _, id := range c.batch.Removed {
		removed[id] = true
		if c.trust.doubt == "" {
			continue
		}
		if held := c.tx.Copy(c.batch.Peer.Name, id.Type, id.Name); held != nil {
			c.leaving[authorshipOf(held)] = held
		}
	}
	for _, resource := range resources {
		id := ItemID{resource.Type, resource.Source.Name}
		delete(removed, id)
		c.write(id, resource, removed)
	}
	waitsFor := c.blockedRemovals()
	for _, id := range c.batch.Removed {
		existing := c.tx.Copy(c.batch.Peer.Name, id.Type, id.Name)
		switch blocker, blocked := waitsFor[id]; {
		case existing == nil || !removed[id]:
		case c.trust.doubt != "" && !c.renamed[id]:
			c.hold(id, "deleted")
		case blocked:
			c.reject(id, fmt.Sprintf("is not deleted until %s, of the same change, is accepted", blocker))
		default:
			c.tx.Delete(existing.Key)
		}
	}
}

func (c *commit) write(id ItemID, resource *api.Resource, removed map[ItemID]bool) {
	existing, previous := c.tx.Get(resource.Key), c.tx.Copy(c.batch.Peer.Name, id.Type, id.Name)
	if existing != nil && c.here == api.OriginZone {
		resource.Status = existing.Status // the zone's own
	}
	// A peer that gains or loses the hash suffix renames everything, which loses nothing.
	replaced := cmp.Or(previous, c.leaving[authorshipOf(resource)])
	switch {
	case c.trust.doubt != "" && replaced != nil && !c.sameButForName(replaced, resource):
		c.hold(id, "overwritten")
		return
	case existing == nil || existing == previous:
	case existing.Source.Peer == c.batch.Peer.Name && removed[ItemID{id.Type, existing.Source.Name}]:
		// The peer has renamed it on the wire.
		if c.trust.doubt != "" && !existing.SameContent(resource) {
			c.hold(id, "overwritten")
			return
		}
	case !c.mayReplaceOthers(id, existing, resource):
		return
	}
	if _, err := c.tx.Put(resource); err != nil {
		c.reject(id, "cannot be stored: "+err.Error())
		return
	}
	if previous != nil && previous.Key != resource.Key {
		c.tx.Delete(previous.Key)
	}
	if replaced != previous {
		c.renamed[ItemID{id.Type, replaced.Source.Name}] = true
	}
}

func (c *commit) sameButForName(held, sent *api.Resource) bool {
	renamed := *sent
	if renamed.Name = held.Name; c.here == api.OriginZone {
		renamed.Status = held.Status
	}
	return sameButForSync(held, &renamed)
}

// mayReplaceOthers judges a name that has another owner. A zone that ran alone
// has meshes and secrets of its own, which it hands to the global if they are
// the same there, or once the operator agrees.
func (c *commit) mayReplaceOthers(id ItemID, existing, resource *api.Resource) bool {
	if c.here != api.OriginZone || existing.Source.Peer != "" || c.tx.Types().Get(id.Type).WrittenOn(api.OriginZone) {
		c.reject(id, fmt.Sprintf("the name %s is taken by %s, so %s cannot have it", resource.Name, describe(existing), describe(resource)))
		return false
	}
	if c.trust.adopted || id.Type == api.ConfigType || sameButForSync(existing, resource) {
		return true
	}
	c.rejections = append(c.rejections, Rejection{Item: id, Held: true,
		Reason: "would be overwritten: the zone has one of its own, from when it ran alone, and the global's differs" + adoptHint})
	return false
}

func sameButForSync(own, synced *api.Resource) bool {
	plain := func(r *api.Resource) *api.Resource {
		r = r.Clone()
		maps.DeleteFunc(r.Labels, func(key, _ string) bool {
			return slices.Contains([]string{api.OriginLabel, api.DisplayNameLabel, api.ZoneLabel, api.EnvLabel, api.MeshLabel}, key)
		})
		return r
	}
	return plain(own).SameContent(plain(synced))
}

// blockedRemovals maps each removal that must wait to the write that it waits for.
func (c *commit) blockedRemovals() map[ItemID]ItemID {
	rejected := make(map[ItemID]bool, len(c.rejections))
	for _, rejection := range c.rejections {
		rejected[rejection.Item] = true
	}
	waitsFor := map[ItemID]ItemID{}
	for _, tie := range c.batch.Ties {
		if i := slices.IndexFunc(tie.Written, func(id ItemID) bool { return rejected[id] }); i >= 0 {
			for _, id := range tie.Removed {
				waitsFor[id] = tie.Written[i]
			}
		}
	}
	return waitsFor
}

func (c *commit) reject(id ItemID, reason string) {
	c.rejections = append(c.rejections, Rejection{Item: id, Reason: reason})
}

func (c *commit) hold(id ItemID, fate string) {
	c.heldForTrust = true
	c.rejections = append(c.rejections, Rejection{Item: id, Held: true, Reason: "would be " + fate + ": " + c.trust.doubt + adoptHint})
}

// describe names a resource by its owner.
func describe(r *api.Resource) string {
	text := fmt.Sprintf("%q", r.DisplayName())
	if r.Namespace() != "" {
		text += " in namespace " + r.Namespace()
	}
	if r.Mesh != "" && r.Mesh != api.DefaultMesh {
		text += " in mesh " + r.Mesh
	}
	if r.Zone() != "" {
		return text + " of zone " + r.Zone()
	}
	return text + " of the global"
}
