package rollout

import (
	"context"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/store"
)

// maxAwaited bounds the laggards that a wave lists.
const maxAwaited = 100

// List returns the rollouts of a resource, or all if its key is zero: those under way, then the others, each newest first.
func (d *Driver) List(key api.Key) []rest.Rollout {
	state, list := d.config.Store.Snapshot(), []rest.Rollout{}
	for _, prefix := range []string{activePrefix, endedPrefix} {
		for r := range all(state, prefix) {
			if key.Type == "" || slices.Contains(r.Keys, key) {
				list = append(list, withoutPastZones(d.show(state, r)))
			}
		}
	}
	return list
}

// withoutPastZones keeps a list from naming every zone once for each rollout that is over.
func withoutPastZones(shown rest.Rollout) rest.Rollout {
	for i := range shown.Waves {
		if shown.State.IsFinal() {
			shown.Waves[i].Zones, shown.Waves[i].StoredOnly = []string{}, nil
		}
	}
	return shown
}

// Wait waits until a rollout is over or needs an operator, or ctx ends, and says how far it is.
func (d *Driver) Wait(ctx context.Context, revision api.Revision) (rest.Rollout, error) {
	for {
		state := d.config.Store.Snapshot()
		r := load(state, revision)
		if r == nil {
			return rest.Rollout{}, ErrNotFound
		}
		if !r.isMoving() || ctx.Err() != nil {
			return d.show(state, r), nil //nolint:nilerr // the end of the wait is an answer too
		}
		select {
		case <-ctx.Done():
		case <-state.Next():
		}
	}
}

func (d *Driver) show(state store.Reader, r *rollout) rest.Rollout {
	shown := rest.Rollout{
		Revision: r.Revision, Plan: r.Plan, State: r.state(), Reason: r.Reason, Author: r.Author, Message: r.Message, Commit: r.Commit,
		Started: r.Started, Ended: r.Ended, EndRevision: r.EndRevision, Resources: r.Keys, Events: r.Events,
	}
	for i, w := range r.Waves {
		shown.Waves = append(shown.Waves, rest.Wave{
			Name: w.Name, State: r.stateOfWave(i), Zones: []string{}, StoredOnly: w.StoredOnly, Revision: w.Revision,
			Started: w.Started, Live: w.Live, Ended: w.Ended, Soak: string(w.Soak), Timeout: string(w.Timeout), WaitForPromote: w.WaitForPromote,
		})
	}
	for zone := range state.List(api.ZoneType, "") {
		w := &shown.Waves[r.waveOf(zone.Name, zone)]
		w.Zones = append(w.Zones, zone.Name)
	}
	if r.Outcome == "" && r.current() != nil {
		seen, w := d.survey(state, r), &shown.Waves[r.Released-1]
		w.StoredOnly, w.WaitingFor = seen.storedOnly[r.Released-1], seen.awaited[:min(len(seen.awaited), maxAwaited)]
	}
	if last := len(r.Waves) - 1; last > 0 && r.Released <= last && len(shown.Waves[last].Zones) == 0 && r.Waves[last].Name == api.RestWave {
		shown.Waves = shown.Waves[:last]
	}
	return shown
}

func (r *rollout) stateOfWave(i int) rest.RolloutState {
	switch {
	case r.Outcome == rest.RolloutCompleted, r.Outcome != "" && i < r.Released:
		return r.Outcome
	case i == r.Released && r.state() == rest.RolloutWaiting:
		return rest.RolloutWaiting
	case i >= r.Released:
		return rest.WaveHeld
	case r.Waves[i].Ended.IsZero():
		return r.state()
	default:
		return rest.RolloutCompleted
	}
}
