// Package trial plays schedules against a world, real or simulated, and records its history through the REST API.
package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
	"github.com/kds-mesh/kds/internal/faultproxy"
	"github.com/kds-mesh/kds/internal/loop"
)

// World is a running fleet. No fault of a link stands between it and a trial.
type World interface {
	Client(place string) *client.Client
	// Link is what a Zone or a Dataplane dials through.
	Link(of history.Item) *faultproxy.Proxy
	// Strike begins a fault of a process. It and heal are called on the goroutine of Play.
	Strike(schedule.Fault) (heal func())
	// Ask makes a request on a new connection.
	Ask(history.Site) history.Answer
}

// Trial is the record of one world. Its observers run until the context that they were started with ends.
type Trial struct {
	*Recorder
	world     World
	fleet     schedule.Fleet
	types     *api.Types
	observers sync.WaitGroup
}

// New returns a trial with an empty history. Lacks has the features that zones do not announce.
func New(world World, fleet schedule.Fleet, lacks map[string][]string) *Trial {
	return &Trial{Recorder: newRecorder(fleet.Zones, lacks), world: world, fleet: fleet, types: api.NewTypes()}
}

// Wait returns once the observers have stopped.
func (t *Trial) Wait() { t.observers.Wait() }

// Lay makes writes that no fault disturbs.
func (t *Trial) Lay(ctx context.Context, writes []schedule.Write) error {
	for _, w := range writes {
		if _, err := t.write(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

// Play returns once each write is answered and each fault healed. It fails only if a write is invalid.
func (t *Trial) Play(ctx context.Context, s schedule.Schedule) error {
	queues := map[string]chan schedule.Write{}
	var writers errgroup.Group
	for _, place := range t.fleet.Places() {
		queue := make(chan schedule.Write, len(s.Writes))
		queues[place] = queue
		writers.Go(func() error { return t.writeInTurn(ctx, queue) })
	}
	type turn struct {
		at time.Duration
		do func()
	}
	var turns []turn
	for _, w := range s.Writes {
		turns = append(turns, turn{w.At, func() { queues[w.Item.Home] <- w }})
	}
	for _, f := range s.Faults {
		var heal func()
		turns = append(turns,
			turn{f.At, func() { t.noteFault(f); heal = t.strike(f) }},
			turn{f.At + f.Length, func() { t.note("ends: " + f.String()); heal() }})
	}
	slices.SortStableFunc(turns, func(a, b turn) int { return cmp.Compare(a.at, b.at) })
	// The schedule stands still while a process starts, or a slow machine would spend all its writes on dead ones.
	var now time.Duration
	for _, turn := range turns {
		loop.Rest(ctx, turn.at-now)
		now = turn.at
		turn.do()
	}
	for _, queue := range queues {
		close(queue)
	}
	return writers.Wait()
}

func (t *Trial) writeInTurn(ctx context.Context, queue <-chan schedule.Write) error {
	for w := range queue {
		if revision, err := t.write(ctx, w); errors.Is(err, errInvalid) {
			return err
		} else if err == nil && w.Item.Home == history.Global {
			t.observers.Go(func() { t.follow(ctx, w.Write, revision) })
		}
	}
	return nil
}

func (t *Trial) strike(f schedule.Fault) (heal func()) {
	if f.Place != "" {
		return t.world.Strike(f)
	}
	switch link := t.world.Link(f.Link); f.Kind {
	case schedule.Partition:
		return link.Partition(faultproxy.ToServer, faultproxy.ToClient)
	case schedule.PartitionUp:
		return link.Partition(faultproxy.ToServer)
	case schedule.PartitionDown:
		return link.Partition(faultproxy.ToClient)
	case schedule.Delay:
		return link.Delay(time.Duration(f.Severity * float64(f.Length) / 4))
	default:
		link.Cut()
		return link.Cut
	}
}

var errInvalid = errors.New("the schedule has an invalid write")

// write has no timeout, since a stopped process could make an abandoned write after the next.
func (t *Trial) write(ctx context.Context, w schedule.Write) (revision api.Revision, err error) {
	home := t.world.Client(w.Item.Home)
	if before, err := t.read(ctx, w.Item.Home, w.Item); err == nil {
		t.reading(before)
	}
	end := t.begin(w.Write)
	if w.Deletes {
		var deletion client.Deletion
		deletion, err = home.Delete(ctx, w.Item.Key)
		revision = deletion.Revision
	} else {
		revision, err = t.apply(ctx, home, w.Document)
	}
	switch {
	case err == nil:
		end(history.Acknowledged, nil)
	case client.HasStatus(err, http.StatusBadRequest):
		end(history.Refused, err)
		err = fmt.Errorf("%w: %s: %w", errInvalid, w.Document, err)
	case client.HasStatus(err, http.StatusNotFound), client.HasStatus(err, http.StatusConflict), strings.Contains(err.Error(), "nothing was written"):
		end(history.Refused, err)
	default:
		end(history.Unanswered, err)
	}
	return revision, err
}

func (t *Trial) apply(ctx context.Context, home *client.Client, document string) (api.Revision, error) {
	reader := manifest.NewReader(t.types, manifest.Options{})
	if err := reader.Read("schedule", strings.NewReader(document)); err != nil || reader.ErrorCount() > 0 {
		return 0, fmt.Errorf("%w: %s: %v", errors.Join(errInvalid, err), document, reader.Diagnostics())
	}
	applied, err := home.Apply(ctx, []*api.Resource{reader.Documents()[0].Resource}, client.ApplyOptions{})
	return applied.Revision, err
}
