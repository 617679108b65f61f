//go:build postgres

package postgres_test

import (
	"context"
	"log/slog"

	"github.com/jackc/pgx/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/postgres"
)

var _ = Describe("on a server that is set up otherwise, a replica", func() {
	const waitedLong = `SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND now() - query_start > '0.7s'`
	// lock takes the writers' lock, and returns how to release it.
	lock := func(ctx context.Context) func(context.Context) error {
		conn, err := pgx.Connect(ctx, server.URL(database))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Close)
		Expect(conn.Exec(ctx, `BEGIN; UPDATE kds_spaces SET serial = serial WHERE space = 'resources'`)).Error().NotTo(HaveOccurred())
		return func(ctx context.Context) error { _, err := conn.Exec(ctx, `COMMIT`); return err }
	}

	It("waits for the lock and commits durably, whatever the defaults", func(ctx context.Context) {
		alter := "ALTER DATABASE " + database
		reset := func() { Expect(server.Exec("postgres", alter+" RESET ALL")).To(Succeed()) }
		DeferCleanup(reset)
		for _, setting := range []string{"statement_timeout = 500", "lock_timeout = 50", "idle_session_timeout = 500", "default_transaction_isolation = serializable", "synchronous_commit = off"} {
			Expect(server.Exec("postgres", alter+" SET "+setting)).To(Succeed())
		}
		s := open()
		seat := s.Seat()
		reset()
		execute(`ALTER TABLE kds_rows ADD CHECK (space <> 'resources' OR current_setting('synchronous_commit') = 'on') NOT VALID`)
		release, outcome := lock(ctx), make(chan error, 1)
		go func() { outcome <- put(ctx, s, "a", "1") }()
		Eventually(count).WithArguments(waitedLong).Should(Equal(1))
		Expect(release(ctx)).To(Succeed())
		Eventually(outcome).Should(Receive(BeNil()))
		Expect(s.Seat()).To(Equal(seat))
	})

	It("keeps a timeout that its URL gives", func(ctx context.Context) {
		s := openAt(server.URL(database) + "&lock_timeout=50")
		lock(ctx)
		Expect(put(ctx, s, "a", "1")).To(And(MatchError(store.ErrUnavailable), MatchError(ContainSubstring("lock timeout"))))
	})

	It("finds its tables when a schema has come before theirs in the search_path", func() {
		conformance.Put(open(), conformance.Secret("m", "a", "1"))
		execute(`CREATE SCHEMA kds`) // the default path begins with the user's name
		DeferCleanup(execute, `DROP SCHEMA kds CASCADE`)
		Expect(value(open(), "a")()).To(Equal("1"))
	})

	It("does not wait for the lease of a replica whose process id is now another's", func() {
		Expect(open().Close()).To(Succeed())
		execute(`INSERT INTO kds_replicas (process, session, pid, expires) SELECT 'gone', 'kds gone', pid, 'infinity' FROM pg_stat_activity WHERE backend_type = 'checkpointer'`)
		Expect(open().Leads()).To(BeTrue())
	})

	It("says so when its connection has moved to another process, as behind a pooler of transactions", func() {
		log := gbytes.NewBuffer()
		s, err := postgres.Open(context.Background(), server.URL(database), api.NewTypes(), slog.New(slog.NewTextHandler(log, nil)))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(s.Close)
		execute(`UPDATE kds_replicas SET pid = pg_backend_pid()`)
		Eventually(log).Should(gbytes.Say("a pooler must be in session mode"))
	})

	It("passes over a standby, and follows its promotion", func(ctx context.Context) {
		standby, err := server.NewStandby()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(standby.Close)
		Expect(postgres.Open(ctx, standby.URL(database), api.NewTypes(), nil)).Error().To(MatchError(ContainSubstring("read only connection")))
		both := server.URLThrough(standby.Address+","+server.Address, database)
		a, b := openAt(both), openAt(both)
		Expect(a.String()).To(Equal(standby.Address + "," + server.Address + "/" + database))
		conformance.Put(a, conformance.Secret("m", "a", "1"))
		before := a.Snapshot().Cursor()
		Eventually(standby.Exec).WithArguments(database, `SELECT 1 / count(*) FROM kds_rows WHERE key = 'entry/Secret/m/a'`).Should(Succeed())

		server.Crash()
		DeferCleanup(server.Start)
		Expect(standby.Exec("postgres", `SELECT pg_promote()`)).To(Succeed())
		Eventually(put).WithArguments(ctx, b, "b", "1").Should(Succeed())
		Eventually(value(a, "b")).Should(Equal("1"))
		Eventually(func() []bool { return []bool{a.Leads(), b.Leads()} }).Should(ConsistOf(true, false))
		Expect(b.InLineage(before)).To(BeTrue())
	})
})
