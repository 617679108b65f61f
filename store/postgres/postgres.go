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
	"io/fs"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/internal/membership"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/engine"
)

var _ membership.Member = (*member)(nil)

// member is one replica.
type member struct {
	*engine.Replica
	config *pgx.ConnConfig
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
//
// A snapshot may lack what another replica has just written. An update may also fail with store.ErrUnavailable,
// store.ErrInDoubt or store.ErrNotLeader. Status takes writes while the database is away, and each replica
// counts its own revisions of that. A global or a zone acts as a replica only on this store itself, not on a wrapper.
func Open(ctx context.Context, url string, types *api.Types, log *slog.Logger) (store.Store, error) {
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	s := &member{config: config, process: rand.Text()}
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
	if unread, isFile := errors.AsType[*fs.PathError](err); isFile {
		return nil, fmt.Errorf("a certificate, key or service file that the URL of the database names cannot be read: %w", unread.Err)
	}
	if err != nil {
		return nil, errors.New("the URL of the database cannot be used: it must be " + form + ", and its parameters must be valid")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = lease
	}
	// Of several hosts, libpq's default takes the first that answers, even a standby.
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	return config, nil
}

func (s *member) start(ctx context.Context, types *api.Types) (err error) {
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
	if s.Replica, err = engine.OpenReplica(ctx, types, codec{s.resources, types}, codec{s.status, types}); err != nil {
		s.disconnect()
		return err
	}
	close(loaded)
	return nil
}

// String names the database, without credentials.
func (s *member) String() string {
	hosts := []string{net.JoinHostPort(s.config.Host, strconv.Itoa(int(s.config.Port)))}
	for _, other := range s.config.Fallbacks { // one for each host and way to encrypt
		hosts = append(hosts, net.JoinHostPort(other.Host, strconv.Itoa(int(other.Port))))
	}
	return strings.Join(slices.Compact(hosts), ",") + "/" + s.config.Database
}

func (s *member) Update(ctx context.Context, change func(store.Tx) error) (api.Revision, error) {
	return s.Replica.Update(ctx, func(tx store.Tx) error {
		if check := membership.Condition[store.Tx](ctx); check != nil {
			if err := check(tx); err != nil {
				return err
			}
		}
		return change(tx)
	})
}

func (s *member) Trouble() error {
	_, err := s.current()
	return err
}

// Close gives up the seat, so that another replica leads at once.
func (s *member) Close() error {
	defer s.disconnect()
	return s.Replica.Close()
}

func (s *member) disconnect() {
	s.stop(store.ErrClosed)
	s.tasks.Wait()
}
