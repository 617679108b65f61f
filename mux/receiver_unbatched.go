package mux

import (
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/legacy"
	"github.com/kds-mesh/kds/reconcile"
)

// A peer without features.Batches, such as Kuma, answers each type by itself.

// gatherTime is how long its first answers wait for those of the other types. An older peer never answers for types that it lacks.
const gatherTime = 2 * time.Second

// takeResponse is for a peer without batches. Its first answers are judged and
// stored together, so that an empty peer shows as one.
func (r *receiver) takeResponse(in *inbox, message *response) error {
	typ := api.Type(message.GetTypeUrl())
	in.owed = append(in.owed, message)
	if i := slices.Index(in.awaited, typ); i >= 0 {
		in.awaited, in.batch.First = slices.Delete(in.awaited, i, i+1), true
		in.batch.Partial = !in.gathering || len(in.awaited) > 0
		in.batch.Removed = append(in.batch.Removed, r.missingFromWholeAnswer(in, message)...)
	}
	if in.gathering && len(in.awaited) > 0 {
		r.gathered = time.After(gatherTime)
		return nil
	}
	return r.commit(in)
}

// missingFromWholeAnswer returns what is held and not in a first answer, if that
// answer is the whole state rather than the difference from the listed versions.
func (r *receiver) missingFromWholeAnswer(in *inbox, message *response) []reconcile.ItemID {
	typ := api.Type(message.GetTypeUrl())
	missing := reconcile.Held(r.link.end.Store, r.link.peer.Name, []api.Type{typ})
	whole := slices.Contains(in.unlisted, typ)
	for _, resource := range message.GetResources() {
		id := reconcile.ItemID{Type: typ, Name: resource.GetName()}
		version, isHeld := missing[id]
		whole = whole || isHeld && version == resource.GetVersion() // the list was ignored
		delete(missing, id)
	}
	for _, name := range message.GetRemovedResources() {
		delete(missing, reconcile.ItemID{Type: typ, Name: name})
	}
	if !whole {
		return nil
	}
	return slices.Collect(maps.Keys(missing))
}

func (r *receiver) commitGathered() error {
	for _, in := range []*inbox{r.resources, r.insights} {
		if len(in.owed) > 0 {
			if err := r.commit(in); err != nil {
				return err
			}
		}
	}
	return nil
}

// A peer could send any number of resources of retired types, and only the count matters.
const maxRetiredNames = 10_000

// subscribeToRetired asks a peer that may be Kuma for the types that kds does not
// keep, to tell the operator when it holds any.
func (r *receiver) subscribeToRetired() error {
	if r.link.batches() {
		return nil
	}
	for _, retired := range legacy.RetiredTypes() {
		if !retired.Flow.Has(r.link.end.receives) {
			continue
		}
		r.retired[retired.Type] = map[string]bool{}
		if err := r.send(subscription(retired.Type)); err != nil {
			return err
		}
	}
	return nil
}

func (r *receiver) countRetired(message *response) error {
	typ := api.Type(message.GetTypeUrl())
	held := r.retired[typ]
	for _, name := range message.GetRemovedResources() {
		delete(held, clip(name, maxReasonLength))
	}
	for _, resource := range message.GetResources() {
		if len(held) < maxRetiredNames {
			held[clip(resource.GetName(), maxReasonLength)] = true
		}
	}
	if len(message.GetResources()) > 0 {
		r.link.log.Warn("the peer holds resources of a type that kds neither keeps nor applies", "type", typ, "count", len(held))
	}
	r.link.update(func(status *Status) {
		if status.Retired == nil {
			status.Retired = map[api.Type]int{}
		}
		if status.Retired[typ] = len(held); len(held) == 0 {
			delete(status.Retired, typ)
		}
	})
	return r.send(&request{TypeUrl: message.GetTypeUrl(), ResponseNonce: message.GetNonce()})
}
