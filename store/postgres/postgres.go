// Package postgres is a store that several processes, its replicas, share through one PostgreSQL database.
//
// Each replica holds all of the store in memory. A writer locks one row and catches up
// before its transaction runs, so all transactions have one order. A notification
// wakes the other replicas to read what is new, and a heartbeat finds what they missed.
//
// A replica that is in touch with the database has a seat, on a lease. The one whose
// seat is the oldest leads. Without a seat a replica serves what it holds, refuses
// writes at once, and keeps trying to get one.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/engine"
)

// Store is one replica. It implements store.Store.
type Store struct {
	replica *engine.Replica
	config  *pgx.ConnConfig
	// process tells this replica's former seats from those of others.
	process string
	log     *slog.Logger

	resources, status *feed
	board             *board
	// changed is for seats and posts.
	changed broadcast.Signal
	stop    context.CancelCauseFunc
	tasks   sync.WaitGroup

	mu sync.Mutex
	// session is the current one, or else the last.
	session *session
	// seats are those of all replicas, oldest first.
	seats []int64
	// trouble says why there is no session.
	trouble error
}

// IsURL reports whether a text is meant for Open.
func IsURL(text string) bool {
	return strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://")
}

// Open connects to the database at a postgres:// URL, creates or upgrades its tables, and loads
// the store. The variables and the password file of libpq apply. Neither an error nor the log,
// which may be nil, shows the password.
func Open(ctx context.Context, url string, types *api.Types, log *slog.Logger) (*Store, error) {
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	s := &Store{config: config, process: rand.Text()}
	s.log = log.With("database", s.String())
	s.resources, s.status, s.board = &feed{store: s, space: resourceSpace}, &feed{store: s, space: statusSpace}, newBoard(s)
	if err := s.start(ctx, types); err != nil {
		return nil, fmt.Errorf("open the database %s: %w", s, err)
	}
	return s, nil
}

// parse quotes nothing: a password with a stray character can end up in any part of a URL.
func parse(url string) (*pgx.ConnConfig, error) {
	const form = "postgres://USER:PASSWORD@HOST:PORT/DATABASE, with characters such as @ / ? # % in percent-encoding"
	_, rest, _ := strings.Cut(url, "://")
	if end := strings.IndexAny(rest, "/?#"); !IsURL(url) || strings.Count(rest, "@") > 1 || end >= 0 && strings.Contains(rest[end:], "@") {
		return nil, errors.New("the URL of the database must be " + form)
	}
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, errors.New("the URL of the database cannot be used: it must be " + form + ", its parameters must be valid, and the files that they name readable")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = lease
	}
	return config, nil
}

func (s *Store) start(ctx context.Context, types *api.Types) (err error) {
	if err := migrate(ctx, s.config); err != nil {
		return err
	}
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	s.stop = stop
	first, err := s.join(running)
	if err != nil {
		stop(err)
		return err
	}
	// The lease must be kept up while the store loads, before there is anybody to wake.
	loaded := make(chan struct{})
	s.tasks.Go(func() { s.keepSeat(running, first, loaded) })
	s.tasks.Go(func() { s.board.run(running) })
	if s.replica, err = engine.OpenReplica(ctx, types, codec{s.resources, types}, codec{s.status, types}); err != nil {
		s.disconnect()
		return err
	}
	close(loaded)
	return nil
}

// String names the database, without credentials.
func (s *Store) String() string {
	return net.JoinHostPort(s.config.Host, strconv.Itoa(int(s.config.Port))) + "/" + s.config.Database
}

// Snapshot implements store.Store. It may lack what another replica has just written: see Confirm.
func (s *Store) Snapshot() store.Snapshot { return s.replica.Snapshot() }

// Update implements store.Store. Besides those of change, its errors
// are store.ErrUnavailable, store.ErrInDoubt and store.ErrNotLeader.
func (s *Store) Update(ctx context.Context, change func(store.Tx) error) (api.Revision, error) {
	check, isConditional := ctx.Value(conditionKey{}).(func(store.Tx) error)
	if !isConditional {
		return s.replica.Update(ctx, change)
	}
	return s.replica.Update(ctx, func(tx store.Tx) error {
		if err := check(tx); err != nil {
			return err
		}
		return change(tx)
	})
}

// FailedCommits counts those that the database has refused, or could not be asked for.
func (s *Store) FailedCommits() uint64 { return s.replica.FailedCommits() }

type conditionKey struct{}

// OnlyIf returns a context with which an Update first runs check within its transaction, and fails if that does.
func OnlyIf(ctx context.Context, check func(store.Tx) error) context.Context {
	return context.WithValue(ctx, conditionKey{}, check)
}

// InLineage implements store.Store. A replica that is behind the cursor catches up first.
func (s *Store) InLineage(cursor store.Cursor) bool { return s.replica.InLineage(cursor) }

// Status implements store.Store. It takes writes while the database is away, and each replica counts its own revisions.
func (s *Store) Status() store.Store { return s.replica.Status() }

// Confirm returns once Snapshot holds all that any replica had committed when it was called.
func (s *Store) Confirm(ctx context.Context) error { return s.replica.Confirm(ctx) }

// Committed returns a channel that is closed at the next commit of any replica, even one of records alone.
func (s *Store) Committed() <-chan struct{} { return s.replica.Committed() }

// Trouble says why the replica is out of touch with the database, or returns nil.
func (s *Store) Trouble() error {
	_, err := s.current()
	return err
}

// Close implements store.Store. It gives up the seat, so that another replica leads at once.
func (s *Store) Close() error {
	defer s.disconnect()
	return s.replica.Close()
}

func (s *Store) disconnect() {
	s.stop(store.ErrClosed)
	s.tasks.Wait()
}
