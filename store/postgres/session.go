package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kds-mesh/kds/store"
)

const (
	heartbeat = 500 * time.Millisecond
	// lease is how long a silent replica keeps its seat. One whose connection closes loses it within a heartbeat.
	lease       = 5 * time.Second
	rejoinDelay = 250 * time.Millisecond

	duplicateStatement = "42P05"

	channel = "kds"
	// seatNews is the subject of a notification that is about no space.
	seatNews = "seats"
)

// settings keep a server's defaults from weakening a commit or the lock, or ending a wait for the lock, a long load or a quiet
// connection. A timeout in the URL stays. The name is set once more, since a pooler may have added to it.
const settings = `
	SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
		('application_name', $1), ('default_transaction_isolation', 'read committed'), ('plan_cache_mode', 'force_custom_plan'), ('synchronous_commit', 'on'),
		('idle_in_transaction_session_timeout', '1min'), ('idle_session_timeout', '0'), ('lock_timeout', '0'), ('statement_timeout', '0'), ('transaction_timeout', '0')
	) AS wanted (name, value) USING (name)
	WHERE (name <> 'synchronous_commit' OR setting = 'off') AND (name NOT LIKE '%timeout' OR source <> 'client')`

// evict also ends the connections of those that it unseats, or a paused replica would keep the writers' lock.
// A process id alone does not show that a replica is there: a pooler keeps the process, and a promoted standby has its own.
const evict = `
	WITH gone AS (
		DELETE FROM kds_replicas WHERE seat IN (
			SELECT seat FROM kds_replicas r
			WHERE seat <> $1 AND (expires < now() OR process = $2 OR NOT EXISTS (SELECT FROM pg_stat_get_activity(r.pid) a WHERE a.application_name = r.session))
			FOR UPDATE SKIP LOCKED)
		RETURNING session)
	SELECT pg_terminate_backend(a.pid) FROM gone JOIN pg_stat_activity a ON a.application_name = gone.session AND a.usename = session_user`

var errPooled = errors.New("its connections share processes of the server; a pooler must be in session mode")

// session is one tenure of a seat. All connections belong to one, and the loss of any ends it.
type session struct {
	// name is the application_name of its connections.
	name string
	seat int64
	// conn listens and beats, and comes from local.
	conn  *pgx.Conn
	local netip.Addr
	ctx   context.Context //nolint:containedctx // the session is a lifetime that queries join
	end   context.CancelCauseFunc
}

func connect(ctx context.Context, config *pgx.ConnConfig, name string) (*pgx.Conn, error) {
	config = config.Copy()
	config.RuntimeParams["application_name"] = name
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lease)
	defer cancel()
	if _, err := conn.Exec(ctx, settings, name); err != nil {
		// Only another connection can have prepared the statement.
		if hangUp(conn); hasCode(err, duplicateStatement) {
			err = errPooled
		}
		return nil, err
	}
	return conn, nil
}

func hasCode(err error, codes ...string) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, answer.Code)
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // it is closed either way
}

// current returns the session, or why there is none.
func (s *member) current() (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.trouble != nil {
		return nil, unavailable(s.trouble)
	}
	if s.session.ctx.Err() != nil {
		return nil, unavailable(context.Cause(s.session.ctx))
	}
	return s.session, nil
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", store.ErrUnavailable, cause) }

func (s *member) join(ctx context.Context) (*session, error) {
	joined := &session{local: netip.AddrFrom4([4]byte{127, 0, 0, 1}), name: "kds " + strings.ToLower(rand.Text()[:12])}
	var err error
	if joined.conn, err = connect(ctx, s.config, joined.name); err != nil {
		return nil, err
	}
	if local, isTCP := joined.conn.PgConn().Conn().LocalAddr().(*net.TCPAddr); isTCP {
		joined.local = local.AddrPort().Addr().Unmap()
	}
	joined.ctx, joined.end = context.WithCancelCause(ctx)
	seats, err := s.takeSeat(joined)
	if err != nil {
		joined.end(err)
		hangUp(joined.conn)
		return nil, err
	}
	defer s.changed.Notify()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session, s.seats, s.trouble = joined, seats, nil
	return joined, nil
}

func (s *member) takeSeat(joined *session) ([]int64, error) {
	ctx, cancel := context.WithTimeout(joined.ctx, lease)
	defer cancel()
	batch := &pgx.Batch{}
	batch.Queue(`LISTEN ` + channel)
	batch.Queue(`INSERT INTO kds_replicas (process, session, pid, expires) VALUES ($1, $2, pg_backend_pid(), now() + $3) RETURNING seat`,
		s.process, joined.name, lease).QueryRow(func(row pgx.Row) error { return row.Scan(&joined.seat) })
	joined.announce(batch, seatNews)
	if err := joined.conn.SendBatch(ctx, batch).Close(); err != nil {
		return nil, err
	}
	seen, err := s.beat(joined)
	return seen.seats, err
}

func (c *session) announce(batch *pgx.Batch, subject string) {
	batch.Queue(`SELECT pg_notify($1, $2)`, channel, subject+" "+c.name)
}

// pulse is what a heartbeat sees.
type pulse struct {
	seats   []int64
	serials map[string]int64
}

func (s *member) beat(c *session) (pulse, error) {
	ctx, cancel := context.WithTimeout(c.ctx, lease)
	defer cancel()
	var seen pulse
	var version int
	var isPooled bool
	batch := &pgx.Batch{}
	batch.Queue(`SELECT set_config('synchronous_commit', 'off', true)`) // no seat outlives a crash of the server anyway
	batch.Queue(`UPDATE kds_replicas SET expires = now() + $2 WHERE seat = $1`, c.seat, lease)
	batch.Queue(evict, c.seat, s.process)
	batch.Queue(`SELECT ARRAY(SELECT seat FROM kds_replicas ORDER BY seat), (SELECT json_object_agg(space, serial) FROM kds_spaces), (`+versionQuery+`),
		EXISTS (SELECT FROM kds_replicas WHERE seat = $1 AND pid <> pg_backend_pid())`, c.seat).
		QueryRow(func(row pgx.Row) error { return row.Scan(&seen.seats, &seen.serials, &version, &isPooled) })
	if err := c.conn.SendBatch(ctx, batch).Close(); err != nil {
		return seen, err
	}
	if isPooled {
		return seen, errPooled
	}
	if !slices.Contains(seen.seats, c.seat) {
		return seen, errors.New("this replica was silent for so long that the others gave it up")
	}
	return seen, checkVersion(version)
}

// keepSeat holds a session after another until ctx ends.
func (s *member) keepSeat(ctx context.Context, held *session, loaded <-chan struct{}) {
	defer func() {
		for _, f := range []*feed{s.resources, s.status, s.board.feed} {
			f.close()
		}
	}()
	for {
		held.end(s.follow(held, loaded))
		cause := context.Cause(held.ctx)
		s.setTrouble(cause)
		if ctx.Err() != nil {
			held.leave()
			if !errors.Is(cause, store.ErrClosed) {
				s.log.Error("cannot use the database any more; serving what is held, and refusing writes", "reason", cause)
			}
			return
		}
		hangUp(held.conn)
		s.log.Warn("lost the database; serving what is held, and refusing writes until it is back", "reason", cause)
		for held = nil; held == nil; {
			if held, cause = s.join(ctx); held != nil {
				break
			}
			s.setTrouble(cause)
			delay := rejoinDelay
			if errors.Is(cause, errNewerSchema) {
				delay = time.Minute // each try shows the others a seat
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(delay):
			}
		}
		s.log.Info("the database is back")
	}
}

func (s *member) setTrouble(cause error) {
	defer s.changed.Notify()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trouble, s.seats = cause, nil
}

// leave spares the others the wait for their next heartbeat.
func (c *session) leave() {
	defer hangUp(c.conn)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	batch := &pgx.Batch{}
	batch.Queue(`DELETE FROM kds_replicas WHERE seat = $1`, c.seat)
	c.announce(batch, seatNews)
	_ = c.conn.SendBatch(ctx, batch).Close() // the seat goes with the connection too
}

// follow listens and beats until the session fails.
func (s *member) follow(c *session, loaded <-chan struct{}) error {
	wake := func(space string) {
		select {
		case <-loaded:
			s.wake(space)
		default:
		}
	}
	for {
		seen, err := s.beat(c)
		if err != nil {
			return err
		}
		s.setSeats(seen.seats)
		for _, f := range []*feed{s.resources, s.status, s.board.feed} {
			if !f.isAt(c, seen.serials[f.space]) {
				wake(f.space)
			}
		}
		if err := c.listen(wake); err != nil {
			return err
		}
	}
}

// listen passes notifications on until the next heartbeat is due.
func (c *session) listen(wake func(space string)) error {
	ctx, cancel := context.WithTimeout(c.ctx, heartbeat)
	defer cancel()
	for {
		notification, err := c.conn.WaitForNotification(ctx)
		if ctx.Err() != nil {
			return c.ctx.Err()
		}
		if err != nil {
			return err
		}
		switch subject, sender, _ := strings.Cut(notification.Payload, " "); {
		case sender == c.name:
		case subject == seatNews:
			return nil
		default:
			wake(subject)
		}
	}
}

func (s *member) wake(space string) {
	switch space {
	case resourceSpace:
		s.Wake()
	case statusSpace:
		s.WakeStatus()
	case boardSpace:
		s.board.poke()
	}
}

func (s *member) setSeats(seats []int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.seats, seats) {
		s.seats = seats
		s.changed.Notify()
		s.board.poke()
	}
}
