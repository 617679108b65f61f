package mux

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/peerrecord"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

func (r *receiver) open() error {
	for _, d := range r.link.end.types().All() {
		if r.link.carries(d, r.link.end.receives) {
			in := r.inboxFor(d)
			in.types = append(in.types, d.Type)
		}
	}
	for _, in := range []*inbox{r.resources, r.insights} {
		if len(in.types) == 0 {
			continue
		}
		// An earlier link's last commit may still be on its way to the disk.
		if _, err := r.storeOf(in).Update(r.link.ctx, func(store.Tx) error { return nil }); err != nil {
			return err
		}
		if err := r.subscribe(in, false); err != nil {
			return err
		}
	}
	return r.subscribeToRetired()
}

// subscribe opens a lane, or opens it again. To a peer with batches it first
// presents only a cursor and a digest, and lists the versions when that is not enough.
func (r *receiver) subscribe(in *inbox, list bool) error {
	*in = inbox{types: in.types, awaited: slices.Clone(in.types), gathering: true}
	held := reconcile.Held(r.link.end.Store, r.link.peer.Name, in.types)
	mark := resumeMark{Cursor: peerrecord.CursorOf(r.storeOf(in).Snapshot(), r.link.peer.Name)}
	if r.link.batches() && !list && len(held) > 0 {
		mark.Digest, held = held.Digest(), nil
	}
	var requests []*request
	for _, typ := range in.types {
		parts := listVersions(typ, held, r.link.end.Limits.MaxMessageSize)
		if len(parts) > 1 && !r.link.batches() {
			parts, in.unlisted = []*request{subscription(typ)}, append(in.unlisted, typ)
		}
		requests = append(requests, parts...)
	}
	if r.link.batches() {
		requests[len(requests)-1].Node = mark.addTo(r.link.end.node())
	}
	for _, message := range requests {
		if err := r.send(message); err != nil {
			return err
		}
	}
	return nil
}

func subscription(typ api.Type) *request {
	return &request{TypeUrl: string(typ), ResourceNamesSubscribe: []string{"*"}}
}

// listVersions returns subscriptions that list the versions of one type within the message limit.
func listVersions(typ api.Type, held reconcile.Versions, limit int) []*request {
	const nodeSize = 2 * envelopeSize
	parts, size := []*request{subscription(typ)}, nodeSize
	for id, version := range held {
		if id.Type != typ {
			continue
		}
		entry := len(id.Name) + len(version) + 16
		if size += entry; size > limit {
			parts, size = append(parts, subscription(typ)), nodeSize+entry
		}
		last := parts[len(parts)-1]
		if last.InitialResourceVersions == nil {
			last.InitialResourceVersions = map[string]string{}
		}
		last.InitialResourceVersions[id.Name] = version
	}
	return parts
}
