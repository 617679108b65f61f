package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kds-mesh/kds/store"
)

// The spaces are sets of rows, each with its own lock and its own count of commits.
const (
	resourceSpace = "resources"
	statusSpace   = "status"
	boardSpace    = "board"
)

const (
	// queryTimeout is long enough to load a large store. A lost database is noticed sooner, by the heartbeat.
	queryTimeout = time.Minute
	// keptCommits is for how many commits, at least, a removed row is remembered. A reader further behind reads all.
	keptCommits = 1024
)

// readQuery is one statement, so that it sees one state.
const readQuery = `
	SELECT NULL, NULL, serial, purged, (SELECT coalesce(min(seat), 0) FROM kds_replicas) FROM kds_spaces WHERE space = $1
	UNION ALL
	SELECT key, value, 0, 0, 0 FROM kds_rows WHERE space = $1 AND serial > $2`

// rows maps to nil where a row is removed.
type rows map[string][]byte

// delta is what a feed has read.
type delta struct {
	rows rows
	// isWhole means that rows are all that there are.
	isWhole bool
	// leader is the oldest seat.
	leader int64
}

// feed follows and writes one space over a connection of its own.
type feed struct {
	store *member
	space string
	// at is nil until something has been read over conn.
	at atomic.Pointer[position]

	mu      sync.Mutex
	conn    *pgx.Conn
	session *session
}

type position struct {
	session *session
	serial  int64
}

func (f *feed) isAt(c *session, serial int64) bool {
	at := f.at.Load()
	return at != nil && *at == position{c, serial}
}

// use runs work on the connection of the current session.
func (f *feed) use(work func(context.Context) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	c, err := f.store.current()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, queryTimeout)
	defer cancel()
	if f.session != c {
		// The server may have been restored meanwhile, so no serial of an earlier connection counts.
		f.drop()
		if f.conn, err = connect(ctx, f.store.config, c.name); err != nil {
			c.end(err)
			return unavailable(context.Cause(c.ctx))
		}
		f.session = c
	}
	if err = work(ctx); err == nil {
		return nil
	}
	if isRefusal(err) && f.rollBack(ctx) == nil {
		return unavailable(err)
	}
	c.end(err)
	if f.drop(); errors.Is(err, store.ErrInDoubt) {
		return err
	}
	return unavailable(context.Cause(c.ctx))
}

// isRefusal is true if the server has failed a statement and goes on, as when its disk is full.
// The two codes are those with which it, or a proxy in front of it, says that it does not know the outcome.
func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.SeverityUnlocalized == "ERROR" && !hasCode(err, "08007", "40003")
}

func (f *feed) rollBack(ctx context.Context) error {
	_, err := f.conn.Exec(ctx, `ROLLBACK`)
	return err
}

func (f *feed) drop() {
	if f.conn != nil {
		hangUp(f.conn)
	}
	f.conn, f.session = nil, nil
	f.at.Store(nil)
}

func (f *feed) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drop()
}

func (f *feed) read() (news delta, err error) {
	err = f.use(func(ctx context.Context) (err error) {
		news, err = f.readAfter(ctx, &pgx.Batch{})
		return err
	})
	return news, err
}

// readAfter sends a batch, and in the same round trip asks for what is new.
func (f *feed) readAfter(ctx context.Context, batch *pgx.Batch) (delta, error) {
	news := delta{rows: rows{}, isWhole: true}
	var since, serial, purged int64
	if at := f.at.Load(); at != nil {
		since, news.isWhole = at.serial, false
	}
	batch.Queue(readQuery, f.space, since).Query(func(found pgx.Rows) error {
		for found.Next() {
			var key, value []byte
			var numbers [3]int64
			if err := found.Scan(&key, &value, &numbers[0], &numbers[1], &numbers[2]); err != nil {
				return err
			}
			if key == nil {
				serial, purged, news.leader = numbers[0], numbers[1], numbers[2]
			} else {
				news.rows[string(key)] = value
			}
		}
		return found.Err()
	})
	if err := f.conn.SendBatch(ctx, batch).Close(); err != nil {
		return news, err
	}
	if !news.isWhole && (since < purged || since > serial) {
		f.at.Store(nil)
		return f.readAfter(ctx, &pgx.Batch{})
	}
	f.at.Store(&position{f.session, serial})
	return news, nil
}

// write takes two round trips: one to lock and catch up, and one to commit what decide returns.
func (f *feed) write(decide func(delta) rows) error {
	return f.use(func(ctx context.Context) error {
		batch := &pgx.Batch{}
		batch.Queue(`BEGIN`)
		if f.space == boardSpace {
			batch.Queue(`SET LOCAL synchronous_commit = off`)
		}
		batch.Queue(`SELECT FROM kds_spaces WHERE space = $1 FOR UPDATE`, f.space)
		news, err := f.readAfter(ctx, batch)
		if err != nil {
			return err
		}
		if written := decide(news); len(written) > 0 {
			return f.commit(ctx, written)
		}
		return f.rollBack(ctx)
	})
}

func (f *feed) commit(ctx context.Context, written rows) error {
	serial := f.at.Load().serial + 1
	keys, values := make([][]byte, 0, len(written)), make([][]byte, 0, len(written))
	for key, value := range written {
		keys, values = append(keys, []byte(key)), append(values, value)
	}
	batch := &pgx.Batch{}
	batch.Queue(`
		INSERT INTO kds_rows (space, key, serial, value) SELECT $1, key, $2, value FROM unnest($3::bytea[], $4::bytea[]) AS written (key, value)
		ON CONFLICT (space, key) DO UPDATE SET serial = excluded.serial, value = excluded.value`, f.space, serial, keys, values)
	batch.Queue(`UPDATE kds_spaces SET serial = $2 WHERE space = $1`, f.space, serial)
	if serial%keptCommits == 0 {
		batch.Queue(`DELETE FROM kds_rows WHERE space = $1 AND serial > $2 AND serial <= $3 AND value IS NULL`, f.space, serial-2*keptCommits, serial-keptCommits)
		batch.Queue(`UPDATE kds_spaces SET purged = $2 WHERE space = $1`, f.space, serial-keptCommits)
	}
	f.session.announce(batch, f.space)
	batch.Queue(`COMMIT`)
	switch err := f.conn.SendBatch(ctx, batch).Close(); {
	case err == nil:
		f.at.Store(&position{f.session, serial})
		return nil
	case isRefusal(err):
		return err
	default:
		return fmt.Errorf("%w: %w", store.ErrInDoubt, err)
	}
}
