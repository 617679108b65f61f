// Package rollout sends a change to the zones in waves.
//
// The store holds what the user wrote, and a record beside it the stable version
// of each resource, which the zones of waves that have not started get instead.
// No zone costs a copy. [Stage] begins a rollout in the transaction of the write,
// and a [Driver] takes it through its waves. Every step makes a revision, so
// whoever follows the store wakes up to it, and a restart loses nothing.
package rollout

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
)

const (
	defaultTimeout = 5 * time.Minute
	maxEvents      = 200
)

// rollout is what the store keeps of one. It goes by the revision of its change.
type rollout struct {
	history.Note
	Revision api.Revision `json:"revision"`
	Started  time.Time    `json:"started"`
	Keys     []api.Key    `json:"keys"`
	// Waves are the plan's when the change was written. The last selects all zones.
	Waves    []wave `json:"waves"`
	Rollback bool   `json:"rollback,omitempty"`

	// Released counts the waves that have started.
	Released int `json:"released"`
	// Since is when the present wave's timeout began.
	Since  time.Time `json:"since"`
	Paused bool      `json:"paused,omitempty"`
	Halted bool      `json:"halted,omitempty"`
	Reason string    `json:"reason,omitempty"`

	// Outcome is empty until it is over.
	Outcome     rest.RolloutState   `json:"outcome,omitempty"`
	Ended       time.Time           `json:"ended,omitzero"`
	EndRevision api.Revision        `json:"endRevision,omitempty"`
	Events      []rest.RolloutEvent `json:"events"`
}

type wave struct {
	api.Wave
	Revision api.Revision `json:"revision,omitempty"`
	Started  time.Time    `json:"started,omitzero"`
	Live     time.Time    `json:"live,omitzero"`
	Ended    time.Time    `json:"ended,omitzero"`
	// StoredOnly are the zones that passed without a report on their proxies.
	StoredOnly []string `json:"storedOnly,omitempty"`
	// Waived is set once an operator has gone on although it was not well.
	Waived bool `json:"waived,omitempty"`
}

func wavesOf(plan *api.RolloutPlan) []api.Wave {
	waves := slices.Clone(plan.Waves)
	if len(waves) == 0 || !waves[len(waves)-1].SelectsAll() {
		waves = append(waves, api.Wave{Name: api.RestWave})
	}
	for i := range waves {
		waves[i].Soak = cmp.Or(waves[i].Soak, plan.Soak, "0s")
		waves[i].Timeout = cmp.Or(waves[i].Timeout, plan.Timeout, api.Duration(defaultTimeout.String()))
	}
	return waves
}

// waveOf takes a zone's name, and its Zone or nil.
func (r *rollout) waveOf(name string, zone *api.Resource) int {
	var labels map[string]string
	if zone != nil {
		labels = zone.Labels
	}
	return slices.IndexFunc(r.Waves, func(w wave) bool { return w.Selects(name, labels) })
}

// current is the wave that started last, or nil if that is over or none has.
func (r *rollout) current() *wave {
	if r.Released == 0 || !r.Waves[r.Released-1].Ended.IsZero() {
		return nil
	}
	return &r.Waves[r.Released-1]
}

func (r *rollout) state() rest.RolloutState {
	switch current := r.current(); {
	case r.Outcome != "":
		return r.Outcome
	case r.Halted:
		return rest.RolloutHalted
	case r.Paused:
		return rest.RolloutPaused
	case current == nil:
		return rest.RolloutWaiting
	case current.Live.IsZero():
		return rest.RolloutProgressing
	default:
		return rest.RolloutSoaking
	}
}

// isMoving reports whether it goes on without an operator.
func (r *rollout) isMoving() bool { return r.state().IsMoving() }

func (r *rollout) log(event rest.RolloutEvent) {
	event.Time = time.Now().UTC()
	r.Events = append(r.Events[max(len(r.Events)-maxEvents+1, 0):], event)
}

// release starts the next wave, in the given revision.
func (r *rollout) release(revision api.Revision) {
	next := &r.Waves[r.Released]
	r.Released, r.Since = r.Released+1, time.Now().UTC()
	next.Revision, next.Started = revision, r.Since
	r.log(rest.RolloutEvent{Event: "started", Wave: next.Name})
}

// releaseOrWait is release, unless the next wave waits for an operator.
func (r *rollout) releaseOrWait(revision api.Revision) {
	if next := r.Waves[r.Released]; next.WaitForPromote {
		r.log(rest.RolloutEvent{Event: string(rest.RolloutWaiting), Wave: next.Name})
	} else {
		r.release(revision)
	}
}

func (r *rollout) end(outcome rest.RolloutState, revision api.Revision, by, reason string) {
	r.Outcome, r.Ended, r.EndRevision, r.Reason = outcome, time.Now().UTC(), revision, reason
	r.log(rest.RolloutEvent{Event: string(outcome), By: by, Detail: reason})
}

func encode[T *rollout | held | aborted](value T) []byte {
	encoded, _ := json.Marshal(value) //nolint:errchkjson // texts, numbers and the present time always encode
	return encoded
}

// decode returns nil for a record that is not there.
func decode[T rollout | held | aborted](record []byte) *T {
	var value T
	if record == nil || json.Unmarshal(record, &value) != nil {
		return nil
	}
	return &value
}
