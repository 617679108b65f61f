package rollout

import (
	"bytes"
	"slices"
	"sync"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// active is a rollout under way, decoded once for all zones. It must not be changed.
type active struct {
	*rollout
	record []byte
	hold   *reconcile.Hold
}

// catalog remembers the rollouts of the state that it was last asked about.
type catalog struct {
	mu      sync.Mutex
	decoded []*active
}

func (c *catalog) at(state store.Reader) ([]*active, error) {
	var found []*active
	for _, record := range state.Records(activePrefix, "") {
		a, err := c.decode(state, record)
		if err != nil {
			return nil, err
		}
		found = append(found, a)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.decoded = found
	return found, nil
}

func (c *catalog) decode(state store.Reader, record []byte) (*active, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.decoded, func(a *active) bool { return bytes.Equal(a.record, record) }); i >= 0 {
		return c.decoded[i], nil
	}
	a := &active{rollout: decode[rollout](record), record: record}
	if a.rollout == nil {
		return nil, errUnreadable
	}
	// A rollout only ever loses resources, so as many are the same ones.
	if i := slices.IndexFunc(c.decoded, func(old *active) bool { return old.Revision == a.Revision && len(old.Keys) == len(a.Keys) }); i >= 0 {
		a.hold = c.decoded[i].hold
	} else {
		stable, err := stableOf(state, a.rollout)
		if err != nil {
			return nil, err
		}
		a.hold = &reconcile.Hold{Stable: stable}
	}
	c.decoded = append(slices.Clip(c.decoded), a)
	return a, nil
}

// HoldingBack returns the rollouts that keep from a zone something that is meant for it.
func (d *Driver) HoldingBack(state store.Reader, zone *api.Resource) (revisions []api.Revision) {
	rollouts, _ := d.catalog.at(state)
	peer := reconcile.Peer{Name: zone.Name, Features: features.Supported()}
	isFor := func(r *api.Resource) bool { return r != nil && reconcile.GlobalProvidedFilter(state, peer, r) }
	for _, a := range rollouts {
		if a.waveOf(zone.Name, zone) >= a.Released && slices.ContainsFunc(a.Keys, func(key api.Key) bool { return isFor(state.Get(key)) || isFor(a.hold.Stable[key]) }) {
			revisions = append(revisions, a.Revision)
		}
	}
	return revisions
}

// Holds implements reconcile.HoldFunc.
func (d *Driver) Holds(state store.Reader, zone reconcile.Peer) []*reconcile.Hold {
	// NewDriver has read the records of earlier processes, and this one can read its own.
	rollouts, _ := d.catalog.at(state)
	var holds []*reconcile.Hold
	for _, a := range rollouts {
		if a.waveOf(zone.Name, state.Get(api.Key{Type: api.ZoneType, Name: zone.Name})) >= a.Released {
			holds = append(holds, a.hold)
		}
	}
	return holds
}
