package rollout

import (
	"fmt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/store"
)

// Delivery says when each zone gets what one revision wrote. A zone that a rollout
// holds back acknowledges the revision all the same, so its watermark alone does not tell.
type Delivery struct {
	revision api.Revision
	// carrier is the rollout that delivers it, or nil.
	carrier *rollout
}

// DeliveryOf follows a revision through the rollouts that have taken it over.
func DeliveryOf(state store.Reader, revision api.Revision) Delivery {
	r := load(state, revision)
	for r != nil && r.Outcome == rest.RolloutSuperseded {
		revision = r.EndRevision
		r = load(state, revision)
	}
	return Delivery{revision, r}
}

// WasCutShort reports whether the version of a resource that one revision
// wrote was staged, and had not got through its waves when another replaced it.
func WasCutShort(state store.Reader, key api.Key, written, replaced api.Revision) bool {
	r := load(state, written)
	for r != nil && r.Outcome == rest.RolloutSuperseded && r.EndRevision < replaced {
		r = load(state, r.EndRevision)
	}
	return r != nil && state.Types().Get(key.Type).Flow.Has(api.FlowDown) && (r.Outcome != rest.RolloutCompleted || r.EndRevision > replaced)
}

// Holding returns the rollout under way that has a resource, or 0.
func Holding(state store.Reader, key api.Key) api.Revision {
	if h := heldOf(state, key); h != nil {
		return h.Rollout
	}
	return 0
}

// Rollout returns the rollout that delivers the change, or 0 if it is not staged.
func (d Delivery) Rollout() api.Revision {
	if d.carrier == nil {
		return 0
	}
	return d.carrier.Revision
}

// To returns the revision that must be live in a zone for the change to be. If there is
// none, it says why: the zone is Held by the rollout, or that was aborted, which counts as Rejected.
func (d Delivery) To(zone *api.Resource) (api.Revision, *rest.Laggard) {
	r := d.carrier
	if r == nil {
		return d.revision, nil
	}
	switch i := r.waveOf(zone.Name, zone); {
	case r.Outcome == rest.RolloutAborted:
		return 0, &rest.Laggard{Zone: zone.Name, State: rest.Rejected, Rollout: r.Revision, Reason: fmt.Sprintf("rollout %d was aborted: %s", r.Revision, r.Reason)}
	case r.Outcome == rest.RolloutCompleted:
		return r.EndRevision, nil
	case i < r.Released:
		return max(r.Waves[i].Revision, zone.Version), nil
	default:
		return 0, &rest.Laggard{Zone: zone.Name, State: rest.Held, Rollout: r.Revision, Queued: r.isMoving(),
			Reason: fmt.Sprintf("it is in wave %s of rollout %d, which is %s", r.Waves[i].Name, r.Revision, r.state())}
	}
}
