package rollout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

const (
	retryDelay = time.Second
	// staleFor is how long a rejection may be of an earlier change, while its zone has not reported on this one.
	staleFor = 10 * time.Second
	// ownAuthor is who rolls back when a plan asks for it.
	ownAuthor = "rollout"
)

var errUnreadable = errors.New("the record of a rollout is damaged")

// BehindIn returns those in a zone who lack some resources as they were at a revision. A zone that has stored
// them and does not report on its proxies is Unknown. One that has yet to report is Pending, without a name.
type BehindIn func(zone string, revision api.Revision) []rest.Laggard

// Gate knows where resources are live.
type Gate interface {
	// Follow returns what one pass over the zones asks.
	Follow(keys []api.Key) BehindIn
	// Changed returns a channel that is closed when that may have changed.
	Changed() <-chan struct{}
}

// Config sets up a Driver.
type Config struct {
	Store  store.Store
	Gate   Gate
	Logger *slog.Logger
	// OnRollback is told of each rollback that a plan asked for. It and Registerer may be nil.
	OnRollback func(ctx context.Context, rollout, revision api.Revision)
	Registerer prometheus.Registerer
}

// Driver takes rollouts through their waves. It is safe for concurrent use, and costs nothing while none is under way.
type Driver struct {
	config  Config
	catalog catalog
	// started gives zones a whole timeout to come back after a restart or a change of leader.
	started time.Time
}

// NewDriver returns a driver that is not yet running.
func NewDriver(config Config) (*Driver, error) {
	d := &Driver{config: config}
	if _, err := d.catalog.at(config.Store.Snapshot()); err != nil {
		return nil, fmt.Errorf("read the rollouts under way: %w", err)
	}
	gauge := func(name, help string, counts func(*active) bool) {
		promauto.With(config.Registerer).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			rollouts, _ := d.catalog.at(config.Store.Snapshot())
			return float64(len(slices.DeleteFunc(slices.Clone(rollouts), func(a *active) bool { return !counts(a) })))
		})
	}
	gauge("kds_rollouts_active", "Staged rollouts that are not over.", func(*active) bool { return true })
	gauge("kds_rollouts_halted", "Staged rollouts that a rejection, a timeout or a pin has halted.", func(a *active) bool { return a.Halted })
	return d, nil
}

// Run follows the store and the gate until ctx ends.
func (d *Driver) Run(ctx context.Context) error {
	d.started = time.Now()
	for ctx.Err() == nil {
		changed, state, began := d.config.Gate.Changed(), d.config.Store.Snapshot(), time.Now()
		rollouts, err := d.catalog.at(state)
		if err != nil {
			return err
		}
		var timer <-chan time.Time
		if due := d.pass(ctx, state, rollouts); !due.IsZero() {
			timer = time.After(time.Until(due))
		}
		if len(rollouts) == 0 {
			changed = nil
		}
		took := time.Since(began)
		select {
		case <-ctx.Done():
		case <-timer:
		case <-state.Next():
		case <-changed:
		}
		if len(rollouts) > 0 {
			progress.Pace(ctx, took)
		}
	}
	return nil
}

// pass takes each rollout's next step, and returns when the next one is due.
func (d *Driver) pass(ctx context.Context, state store.Reader, rollouts []*active) (first time.Time) {
	for _, a := range rollouts {
		next, due := d.judge(state, a.rollout)
		// After a conflict, the write that caused it wakes the next pass.
		if err := d.take(ctx, a, next); err != nil && !errors.Is(err, store.ErrConflict) && ctx.Err() == nil {
			d.config.Logger.Error("cannot store a step of a rollout; will try again", "rollout", a.Revision, "error", err)
			due = time.Now().Add(retryDelay)
		}
		if !due.IsZero() && (first.IsZero() || due.Before(first)) {
			first = due
		}
	}
	return first
}

// step changes a rollout and stores it.
type step func(tx store.Tx, r *rollout) error

func (d *Driver) take(ctx context.Context, a *active, next step) error {
	if next == nil {
		return nil
	}
	r := decode[rollout](a.record)
	revision, err := d.config.Store.Update(ctx, func(tx store.Tx) error {
		if !bytes.Equal(tx.Record(activePrefix+history.Descending(a.Revision)), a.record) {
			return store.ErrConflict
		}
		return next(tx, r)
	})
	if err != nil {
		return err
	}
	level := slog.LevelInfo
	if r.Reason != "" {
		level = slog.LevelWarn
	}
	d.config.Logger.Log(ctx, level, "rollout", "rollout", r.Revision, "state", r.state(), "wavesStarted", r.Released, "reason", r.Reason)
	if r.Outcome == rest.RolloutAborted && d.config.OnRollback != nil {
		d.config.OnRollback(ctx, r.Revision, revision)
	}
	return nil
}

// judge returns the step to take now, or else when to look again, which may be never.
func (d *Driver) judge(state store.Reader, r *rollout) (step, time.Time) {
	if r.Halted {
		return nil, time.Time{}
	}
	seen, now := d.survey(state, r), time.Now()
	since := latest(r.Since, d.started)
	if len(seen.doubtful) > 0 && now.After(since.Add(staleFor)) {
		seen.rejecting = append(seen.rejecting, seen.doubtful...)
	}
	// The change may be the very fix for what was pinned, so a pin never rolls it back.
	if len(seen.pinned) > 0 && len(seen.rejecting) == 0 {
		return halt(describe(seen.pinned), false), time.Time{}
	}
	if len(seen.rejecting) > 0 {
		return halt(describe(seen.rejecting), r.Rollback), time.Time{}
	}
	var recheck time.Time
	if len(seen.doubtful) > 0 {
		recheck = since.Add(staleFor)
	}
	if !r.isMoving() {
		return nil, recheck
	}
	w := r.current()
	soaked := w.Live.Add(w.Soak.Or(0))
	switch deadline := latest(since, soaked).Add(w.Timeout.Or(defaultTimeout)); {
	case len(seen.awaited) > 0 && now.After(deadline):
		return halt(fmt.Sprintf("wave %s was not live within %s: %s", w.Name, w.Timeout, describe(seen.awaited)), r.Rollback), time.Time{}
	case len(seen.awaited) > 0 && !recheck.IsZero() && recheck.Before(deadline):
		return nil, recheck
	case len(seen.awaited) > 0:
		return nil, deadline
	case w.Live.IsZero():
		return markLive(seen.storedOnly[r.Released-1]), time.Time{}
	case now.Before(soaked):
		return nil, soaked
	default:
		return endWave, time.Time{}
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// survey is what the gate says of the waves that have started.
type survey struct {
	// awaited are in the current wave. The rejections and pins may be in any.
	awaited, rejecting, doubtful, pinned []rest.Laggard
	storedOnly                           map[int][]string
}

func (d *Driver) survey(state store.Reader, r *rollout) survey {
	seen, behindIn, isEmpty := survey{storedOnly: map[int][]string{}}, d.config.Gate.Follow(r.Keys), true
	for zone := range state.List(api.ZoneType, "") {
		i := r.waveOf(zone.Name, zone)
		if i >= r.Released || r.Waves[i].Waived || !zone.Spec.(*systempb.Zone).IsEnabled() {
			continue
		}
		// New labels may have moved the zone into the wave after that started.
		behind := behindIn(zone.Name, max(r.Waves[i].Revision, zone.Version))
		isReported := !slices.ContainsFunc(behind, func(l rest.Laggard) bool { return l.State == rest.Pending && l.Name == "" && l.Mesh == "" })
		isEmpty = isEmpty && i != r.Released-1
		for _, laggard := range behind {
			switch {
			case laggard.State == rest.Unknown:
				seen.storedOnly[i] = append(seen.storedOnly[i], zone.Name)
				continue
			case laggard.State == rest.Pinned:
				seen.pinned = append(seen.pinned, laggard)
			case laggard.State == rest.Rejected && isReported:
				seen.rejecting = append(seen.rejecting, laggard)
			case laggard.State == rest.Rejected:
				seen.doubtful = append(seen.doubtful, laggard)
			}
			if i == r.Released-1 {
				seen.awaited = append(seen.awaited, laggard)
			}
		}
	}
	// A mistyped name must not turn the second wave into the first.
	if w := r.current(); w != nil && isEmpty && !w.SelectsAll() {
		seen.awaited = append(seen.awaited, rest.Laggard{Zone: "wave " + w.Name, State: rest.Pending, Reason: "it selects no enabled zone"})
	}
	return seen
}

func describe(laggards []rest.Laggard) string {
	first := laggards[0]
	text := strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", first.ID(), first.State, first.Reason), ": ")
	if len(laggards) > 1 {
		text += fmt.Sprintf("; and %d more", len(laggards)-1)
	}
	return text
}

func halt(reason string, rollsBack bool) step {
	return func(tx store.Tx, r *rollout) error {
		r.Halted, r.Reason = true, reason
		r.log(rest.RolloutEvent{Event: string(rest.RolloutHalted), Wave: r.Waves[r.Released-1].Name, Detail: reason})
		if rollsBack {
			return abort(tx, r, "", reason)
		}
		save(tx, r)
		return nil
	}
}

func markLive(storedOnly []string) step {
	return func(tx store.Tx, r *rollout) error {
		w := r.current()
		w.Live, w.StoredOnly = time.Now().UTC(), storedOnly
		event := rest.RolloutEvent{Event: "live", Wave: w.Name}
		if len(storedOnly) > 0 {
			event.Detail = fmt.Sprintf("only known to be stored in %d of its zones, which do not report on their proxies", len(storedOnly))
		}
		r.log(event)
		save(tx, r)
		return nil
	}
}

func endWave(tx store.Tx, r *rollout) error {
	w := r.current()
	w.Ended = time.Now().UTC()
	r.log(rest.RolloutEvent{Event: "soaked", Wave: w.Name})
	if isAtEnd(tx, r) {
		complete(tx, r, "")
		return nil
	}
	r.releaseOrWait(tx.Revision())
	save(tx, r)
	return nil
}

// isAtEnd reports whether no wave is left, or only one for the other zones, of which there are none.
func isAtEnd(state store.Reader, r *rollout) bool {
	return r.Released == len(r.Waves) || r.Released == len(r.Waves)-1 && !holdsAnyZone(state, r)
}
