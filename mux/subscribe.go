package mux

import (
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
)

// A peer could send any number of resources of retired types, and only the count matters.
const maxRetiredNames = 10_000

// subscribe opens a lane, or opens it again. To a peer with batches it first
// presents only a cursor and a digest, and lists the versions when that is not enough.
func (r *receiver) subscribe(in *inbox, list bool) error {
	*in = inbox{types: in.types, awaited: slices.Clone(in.types), gathering: true}
	held := reconcile.Held(r.link.end.Store, r.link.peer.Name, in.types)
	mark := resumeMark{Cursor: reconcile.CursorOf(r.storeOf(in).Snapshot(), r.link.peer.Name)}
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

// send adds the node as far as the peer needs it: Kuma reads it from every subscription.
func (r *receiver) send(message *request) error {
	switch {
	case message.GetNode() != nil:
	case !r.introduced, !r.link.batches() && message.GetResponseNonce() == "":
		message.Node = r.link.end.node()
	case !r.link.batches():
		message.Node = &corev3.Node{Id: r.link.end.nodeID}
	}
	r.introduced = true
	return r.stream.Send(message)
}

// subscribeToRetired asks a peer that may be Kuma for the types that kds does not
// keep, to tell the operator when it holds any.
func (r *receiver) subscribeToRetired() error {
	if r.link.batches() {
		return nil
	}
	for _, retired := range api.RetiredTypes() {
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
