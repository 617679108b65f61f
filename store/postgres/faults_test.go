//go:build postgres

package postgres_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/postgres"
)

// terms returns the contexts of a replica's terms as leader.
func terms(s *postgres.Store) <-chan context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	begun := make(chan context.Context, 10)
	go func() { _ = s.Lead(ctx, func(term context.Context) error { begun <- term; return nil }) }()
	return begun
}

var _ = Describe("under faults, a replica", func() {
	It("serves what it holds while the server is down, and recovers", func(ctx context.Context) {
		a, b := open(), open()
		conformance.Put(a, conformance.Secret("m", "a", "1"))
		held := a.Snapshot().Get(conformance.Secret("m", "a", "").Key)
		server.Crash()
		Expect(put(ctx, a, "a", "2")).To(MatchError(store.ErrUnavailable))
		Expect(a.Confirm(ctx)).To(MatchError(store.ErrUnavailable))
		Expect(value(a, "a")()).To(Equal("1"))
		Expect(put(ctx, a.Status(), "s", "1")).To(Succeed())

		Expect(server.Start()).To(Succeed())
		Eventually(put).WithArguments(ctx, b, "b", "1").Should(Succeed())
		Eventually(value(a, "b")).Should(Equal("1"))
		Eventually(value(b.Status(), "s")).Should(Equal("1"))
		Expect(a.Snapshot().Get(held.Key)).To(BeIdenticalTo(held))
	})

	It("learns of its own commit whose answer was lost", func(ctx context.Context) {
		a, proxy := openBehindProxy()
		// The commit waits in the server for as long as the table has a row.
		execute(`CREATE TABLE gate (); INSERT INTO gate DEFAULT VALUES;
			CREATE FUNCTION await_gate() RETURNS trigger LANGUAGE plpgsql AS
				'BEGIN WHILE EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NULL; END';
			CREATE CONSTRAINT TRIGGER gated AFTER INSERT ON kds_rows INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION await_gate()`)
		outcome := make(chan error, 1)
		go func() { outcome <- put(ctx, a, "a", "1") }()
		Eventually(count).WithArguments(`SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'`).Should(Equal(1))
		proxy.Redirect("")
		Eventually(outcome).Should(Receive(MatchError(store.ErrInDoubt)))
		Expect(value(a, "a")()).To(BeEmpty())

		execute(`DELETE FROM gate`)
		Eventually(count).WithArguments(`SELECT count(*) FROM kds_rows WHERE key = 'entry/Secret/m/a'`).Should(Equal(1))
		proxy.Redirect(server.Address)
		Eventually(put).WithArguments(ctx, a, "b", "1").Should(Succeed())
		Expect(conformance.Feed(a, 0)).To(Equal([]string{"a@1", "b@2"}))
	})

	It("keeps its seat, and writes nothing, when the server refuses a commit", func(ctx context.Context) {
		s := open()
		seat := s.Seat()
		execute(`ALTER TABLE kds_rows ADD CONSTRAINT no_room CHECK (key <> 'entry/Secret/m/a')`)
		Expect(put(ctx, s, "a", "1")).To(And(MatchError(store.ErrUnavailable), MatchError(ContainSubstring("no_room"))))
		Expect(put(ctx, s, "b", "1")).To(Succeed())
		Expect(conformance.Feed(s, 0)).To(Equal([]string{"b@1"}))
		Expect(s.Seat()).To(Equal(seat))
		Expect(s.FailedCommits()).To(BeEquivalentTo(1))
	})

	It("does not take an error that leaves the outcome open for a refusal", func(ctx context.Context) {
		s := open()
		execute(`CREATE FUNCTION doubt() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE transaction_resolution_unknown; END';
			CREATE CONSTRAINT TRIGGER doubted AFTER INSERT ON kds_rows INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION doubt()`)
		Expect(put(ctx, s, "a", "1")).To(MatchError(store.ErrInDoubt))
	})

	It("drops the status that it wrote as a leader whose place was taken", func(ctx context.Context) {
		former, proxy := openBehindProxy()
		next := open()
		var term context.Context
		Eventually(terms(former)).Should(Receive(&term))
		Expect(put(term, former.Status(), "s", "1")).To(Succeed())
		Eventually(value(next.Status(), "s")).Should(Equal("1"))
		proxy.Redirect("")
		Eventually(next.Leads).Should(BeTrue())
		for _, name := range []string{"s", "new"} {
			Expect(put(context.WithoutCancel(term), former.Status(), name, "stale")).To(Succeed())
		}
		Expect(put(ctx, former.Status(), "own", "1")).To(Succeed())

		proxy.Redirect(server.Address)
		Eventually(value(next.Status(), "own")).Should(Equal("1"))
		for _, s := range []store.Store{former.Status(), next.Status()} {
			Expect([]string{value(s, "s")(), value(s, "new")()}).To(Equal([]string{"1", ""}))
		}
	})

	It("does not go back with a restored database, even after that has caught up", func(ctx context.Context) {
		ahead, aheadProxy := openBehindProxy()
		behind, behindProxy := openBehindProxy()
		conformance.Put(behind, conformance.Secret("m", "a", "1"))
		behindProxy.Redirect("")
		execute(`CREATE TABLE saved_rows AS TABLE kds_rows; CREATE TABLE saved_spaces AS TABLE kds_spaces`)
		conformance.Put(ahead, conformance.Secret("m", "a", "lost"))
		aheadProxy.Redirect("")
		execute(`DELETE FROM kds_rows; DELETE FROM kds_spaces; INSERT INTO kds_rows TABLE saved_rows; INSERT INTO kds_spaces TABLE saved_spaces`)

		behindProxy.Redirect(server.Address)
		Eventually(put).WithArguments(ctx, behind, "a", "2").Should(Succeed())
		conformance.Put(behind, conformance.Secret("m", "a", "3"))
		Expect(behind.InLineage(ahead.Snapshot().Cursor())).To(BeFalse())
		aheadProxy.Redirect(server.Address)
		Eventually(ahead.Trouble).Should(MatchError(ContainSubstring("gone back to an older state")))
		Expect(put(ctx, ahead, "b", "1")).To(MatchError(store.ErrUnavailable))
		Expect(value(ahead, "a")()).To(Equal("lost"))
	})

	It("takes the lead and the lock from a leader that hangs within a transaction", func(ctx context.Context) {
		former, proxy := openBehindProxy()
		next := open()
		var term context.Context
		Eventually(terms(former)).Should(Receive(&term))
		later := terms(next)
		Expect(put(term, former, "a", "1")).To(Succeed())
		Expect(later).NotTo(Receive())

		locked, resume, outcome := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		go func() {
			_, err := former.Update(term, func(tx store.Tx) error {
				close(locked)
				<-resume
				_, err := tx.Put(conformance.Secret("m", "a", "stale"))
				return err
			})
			outcome <- err
		}()
		<-locked
		proxy.Freeze()
		Expect(put(ctx, next, "a", "2")).To(Succeed())
		Eventually(later).Should(Receive())
		close(resume)
		Eventually(outcome).Should(Receive(HaveOccurred()))

		// Back with a new seat, it may write, but not as the leader that it was.
		Eventually(put).WithArguments(ctx, former, "b", "1").Should(Succeed())
		Expect(term.Done()).To(BeClosed())
		Expect(put(context.WithoutCancel(term), former, "a", "stale")).To(MatchError(store.ErrNotLeader))
		Expect(value(former, "a")()).To(Equal("2"))
	})
})
