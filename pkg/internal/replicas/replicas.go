// Package replicas makes the processes that share a database act as one global or one zone.
//
// What is stored, they share through the store. What only one of them knows, such as
// the state of a link or of a proxy, it posts for the others. A post may be late, and
// goes when its replica does, so it can make a change look less live than it is, never more.
//
// Every type here also works for a process that has its store to itself, and then only passes calls on.
package replicas

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/internal/membership"
	"github.com/kds-mesh/kds/store"
)

// confirmPatience is how long a request waits for the database before it is served from what is held.
const confirmPatience = 2 * time.Second

// Task runs until its context ends.
type Task = func(context.Context) error

type sharedStore interface {
	store.Store
	membership.Member
}

// Group is the replicas as one of them sees them. Nil stands for a process that can have none.
type Group struct {
	store sharedStore
	log   *slog.Logger
	// handedOver ends the streams that are open.
	handedOver broadcast.Signal
}

// Of returns the group that shares a store, or nil.
func Of(s store.Store, log *slog.Logger, registerer prometheus.Registerer) *Group {
	shared, isShared := s.(sharedStore)
	if !isShared {
		return nil
	}
	flag := func(name, help string, isSet func() bool) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			if isSet() {
				return 1
			}
			return 0
		})
	}
	registerer.MustRegister(
		flag("kds_database_up", "1 while this replica is in touch with its database.", func() bool { return shared.Trouble() == nil }),
		flag("kds_replica_leader", "1 while this replica leads.", shared.Leads),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "kds_replica_peers", Help: "The other replicas that this one knows of."},
			func() float64 { return float64(len(shared.Peers())) }))
	return &Group{store: shared, log: log}
}

// Once returns a task that runs tasks on one replica at a time. They must bear being run
// again, and write with the context that they get: that fences off a former leader.
func (g *Group) Once(tasks ...Task) Task {
	if g == nil {
		return all(tasks...)
	}
	return func(ctx context.Context) error {
		return g.store.Lead(ctx, func(term context.Context) error {
			g.log.Info("this replica leads")
			context.AfterFunc(term, func() {
				if ctx.Err() == nil {
					g.log.Warn("this replica no longer leads")
				}
			})
			return all(tasks...)(term)
		})
	}
}

func all(tasks ...Task) Task {
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, task := range tasks {
			group.Go(func() error { return task(ctx) })
		}
		return group.Wait()
	}
}

// First runs a write that is only for an empty store. Of replicas that start together, one makes it.
func (g *Group) First(ctx context.Context, write Task) error {
	if g == nil {
		return write(ctx)
	}
	errLate := errors.New("another replica was first")
	err := write(membership.OnlyIf(ctx, func(tx store.Tx) error {
		if tx.Revision() > 1 {
			return errLate
		}
		return nil
	}))
	if errors.Is(err, errLate) {
		return nil
	}
	return err
}

// AfterCommits returns a task that calls react after the commits of any replica. Without replicas it does nothing.
func (g *Group) AfterCommits(react func()) Task {
	return func(ctx context.Context) error {
		for g != nil && ctx.Err() == nil {
			committed := g.store.Committed()
			react()
			select {
			case <-ctx.Done():
			case <-committed:
			}
		}
		return nil
	}
}

// confirm catches up with the database, or says why it cannot.
func (g *Group) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, confirmPatience)
	defer cancel()
	err := g.store.Confirm(ctx)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, store.ErrUnavailable) {
		return errors.New("the database does not answer")
	}
	return err
}

// IsStale catches up with all that was written through any replica before a
// request of the API came, tokens included, and reports whether that has failed.
func (g *Group) IsStale(r *http.Request) bool {
	switch path := r.URL.Path; {
	case g == nil:
		return false
	case path == "/ready" || path == "/healthy" || path == "/metrics" || strings.HasPrefix(path, "/gui/"):
		return g.store.Trouble() != nil
	default:
		return g.confirm(r.Context()) != nil
	}
}
