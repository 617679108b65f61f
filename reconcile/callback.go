package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/store"
)

// SyncCallback validates and stores a batch in one transaction. It returns nil
// if all of it was taken, a [*NackError] if the rest was, and [ErrOutOfStep] or
// a [*FatalError] if nothing was.
type SyncCallback func(ctx context.Context, batch Batch) error

// GlobalSyncCallback returns the callback for what zones send to the global.
// Whatever an item says, it is attributed to the zone of the connection.
func GlobalSyncCallback(s store.Store) SyncCallback {
	return (&receiver{store: s, here: api.OriginGlobal, accepts: api.FlowUp, attribute: attributeToZone}).apply
}

// ZoneSyncCallback returns the callback for what the global sends to a zone.
func ZoneSyncCallback(s store.Store) SyncCallback {
	return (&receiver{store: s, here: api.OriginZone, accepts: api.FlowDown | api.FlowAcross, attribute: attributeToGlobal}).apply
}

type receiver struct {
	store   store.Store
	here    api.Origin
	accepts api.Flow
	// attribute makes a decoded resource say where it really came from.
	attribute func(Peer, *api.Resource)
}

func (r *receiver) apply(ctx context.Context, batch Batch) error {
	target := storeOf(r.store, batch.Types)
	// Decoding is the costly part, and needs no transaction.
	resources, invalid, err := r.decodeAll(target.Snapshot().Types(), batch)
	if err != nil {
		return &FatalError{err}
	}
	var rejections []Rejection
	_, err = target.Update(ctx, func(tx store.Tx) error {
		if batch.Digest != "" && digestAfter(tx, batch) != batch.Digest {
			return ErrOutOfStep
		}
		c := &commit{tx: tx, here: r.here, batch: batch, rejections: slices.Clone(invalid)}
		if target == r.store {
			c.trust = judge(tx, r.here, batch, resources)
		}
		c.run(resources)
		if target == r.store {
			c.trust.save(tx, batch, c.heldForTrust)
		}
		rejections = c.rejections
		return nil
	})
	switch {
	case errors.Is(err, ErrOutOfStep):
		return err
	case err != nil:
		return &FatalError{fmt.Errorf("store what %s sent: %w", batch.Peer.Name, err)}
	case len(rejections) > 0:
		return &NackError{rejections}
	default:
		return nil
	}
}

func (r *receiver) decodeAll(types *api.Types, batch Batch) (valid []*api.Resource, invalid []Rejection, err error) {
	first := make(map[ItemID]*api.Resource, len(batch.Items))
	for _, item := range batch.Items {
		descriptor := types.Get(item.ID.Type)
		if descriptor == nil || !descriptor.Flow.Has(r.accepts) || !slices.Contains(batch.Types, item.ID.Type) {
			return nil, nil, fmt.Errorf("%s sent the type %.80q, which was not asked for", batch.Peer.Name, item.ID.Type)
		}
		resource, err := r.decode(descriptor, batch.Peer, item)
		if err == nil && first[item.ID] != nil {
			err = fmt.Errorf("two resources have this name: %s and %s", describe(first[item.ID]), describe(resource))
		}
		if err != nil {
			invalid = append(invalid, Rejection{Item: item.ID, Reason: err.Error()})
			continue
		}
		first[item.ID], valid = resource, append(valid, resource)
	}
	return valid, invalid, nil
}

func (r *receiver) decode(descriptor *api.Descriptor, peer Peer, item *Item) (*api.Resource, error) {
	var wire kdspb.KumaResource
	if err := item.Payload.UnmarshalTo(&wire); err != nil {
		return nil, fmt.Errorf("cannot be decoded: %w", err)
	}
	resource, err := descriptor.FromWire(&wire)
	if err != nil {
		return nil, fmt.Errorf("cannot be decoded: %w", err)
	}
	if item.ID.Name != resource.Name+"."+resource.Mesh {
		return nil, fmt.Errorf("its content is named %.300q", resource.Name+"."+resource.Mesh)
	}
	resource = resource.Clone()
	resource.Source = api.Source{Peer: peer.Name, Name: item.ID.Name, Version: item.Version}
	r.attribute(peer, resource)
	if problems := descriptor.Validate(resource).Of(api.Invalid); len(problems) > 0 {
		return nil, errors.New(problems[:min(len(problems), 5)].String())
	}
	return resource, nil
}

// Held returns the versions of the given types that came from a peer.
func Held(s store.Store, peer string, types []api.Type) Versions {
	return held(storeOf(s, types).Snapshot(), peer, types)
}

func held(state store.Reader, peer string, types []api.Type) Versions {
	versions := Versions{}
	for r := range state.From(peer) {
		if slices.Contains(types, r.Type) {
			versions[ItemID{r.Type, r.Source.Name}] = r.Source.Version
		}
	}
	return versions
}

func digestAfter(state store.Reader, batch Batch) string {
	versions := held(state, batch.Peer.Name, batch.Types)
	for _, id := range batch.Removed {
		delete(versions, id)
	}
	for _, item := range batch.Items {
		versions[item.ID] = item.Version
	}
	return versions.Digest()
}
