//go:build postgres

package postgres_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/membership"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/postgres"
)

var _ = Describe("the contract", func() {
	conformance.Specs(func() store.Store { return open() })
})

var _ = Describe("opening", func() {
	It("lets replicas start together on an empty database", func() {
		identities := make([]string, 5)
		var starts sync.WaitGroup
		for i := range identities {
			starts.Go(func() {
				defer GinkgoRecover()
				identities[i] = open().Snapshot().Cursor().Identity
			})
		}
		starts.Wait()
		Expect(identities).To(HaveEach(And(Not(BeEmpty()), Equal(identities[0]))))
	})

	It("finds resources, records, status and lineage again", func() {
		first := open()
		conformance.Put(first, conformance.Secret("m", "a", "1"), conformance.Secret("m", "b", "1"))
		conformance.Update(first, func(tx store.Tx) { tx.Delete(conformance.Secret("m", "b", "").Key); tx.SetRecord("r\x00", []byte("x")) })
		conformance.Put(first.Status(), conformance.Secret("m", "s", "1"))
		cursor := first.Snapshot().Cursor()
		Expect(first.Close()).To(Succeed())

		second := open()
		Expect(conformance.Feed(second, 0)).To(Equal([]string{"a@1", "-b@2"}))
		Expect(second.Snapshot().Record("r\x00")).To(BeEquivalentTo("x"))
		Expect(value(second.Status(), "s")()).To(Equal("1"))
		Expect(second.InLineage(cursor)).To(BeTrue())
	})

	It("refuses a newer schema, also while it runs", func(ctx context.Context) {
		running := open()
		execute(`INSERT INTO kds_schema (version) VALUES (99)`)
		refusal := MatchError(ContainSubstring("its schema has version 99"))
		Expect(postgres.Open(ctx, server.URL(database), api.NewTypes(), nil)).Error().To(refusal)
		Eventually(running.Trouble).Should(refusal)
		Expect(put(ctx, running, "a", "1")).To(MatchError(store.ErrUnavailable))
	})

	DescribeTable("never shows the password", func(ctx context.Context, url, cause string) {
		_, err := postgres.Open(ctx, strings.ReplaceAll(url, "SERVER", server.Address), api.NewTypes(), nil)
		Expect(err).To(MatchError(And(ContainSubstring(cause), Not(ContainSubstring("hunter2")))))
	},
		Entry("that is wrong", "postgres://kds:hunter2@SERVER/postgres", "password authentication failed"),
		Entry("in a parameter", "postgres://kds@SERVER/postgres?password=hunter2&sslmode=sure", "parameters must be valid"),
		Entry("beside a file that is missing", "postgres://kds:hunter2@SERVER/postgres?sslmode=verify-full&sslrootcert=absent.pem", "cannot be read: no such file"),
		Entry("with a slash", "postgres://kds:12/hunter2@SERVER/postgres", "percent-encoding"),
		Entry("with an at sign", "postgres://kds:x@hunter2@SERVER/postgres", "percent-encoding"),
		Entry("with a percent sign", "postgres://kds:%hunter2@SERVER/postgres", "percent-encoding"),
	)
})

var _ = Describe("replicas", func() {
	It("share resources, records and lineage", func(ctx context.Context) {
		a, b := open(), open()
		next := b.Snapshot().Next()
		conformance.Put(a, conformance.Secret("m", "a", "1"))
		Expect(b.InLineage(a.Snapshot().Cursor())).To(BeTrue())
		Expect(next).To(BeClosed())
		Expect(conformance.Put(b, conformance.Secret("m", "b", "1"))).To(BeEquivalentTo(2))
		Expect(a.Confirm(ctx)).To(Succeed())
		Expect(conformance.Feed(a, 0)).To(Equal([]string{"a@1", "b@2"}))

		committed := b.Committed()
		conformance.Update(a, func(tx store.Tx) { tx.SetRecord("r", []byte("x")) })
		Eventually(committed).Should(BeClosed())
		Expect(b.Snapshot().Record("r")).To(BeEquivalentTo("x"))
	})

	It("judge the condition of a write by what the others have written", func(ctx context.Context) {
		a, b := open(), open()
		superseded := errors.New("superseded")
		guarded := membership.OnlyIf(ctx, func(tx store.Tx) error {
			if tx.Record("holder") != nil {
				return superseded
			}
			return nil
		})
		Expect(put(guarded, a, "a", "1")).To(Succeed())
		conformance.Update(b, func(tx store.Tx) { tx.SetRecord("holder", []byte("b")) })
		Expect(put(guarded, a, "a", "2")).To(MatchError(superseded))
		Expect(value(a, "a")()).To(Equal("1"))
	})

	It("find a change of which no notification tells", func() {
		s := open()
		execute(`UPDATE kds_spaces SET serial = serial + 1 WHERE space = 'resources';
			INSERT INTO kds_rows SELECT space, 'record/quiet', serial, 'x' FROM kds_spaces WHERE space = 'resources'`)
		Eventually(func() []byte { return s.Snapshot().Record("quiet") }).Should(BeEquivalentTo("x"))
	})

	It("read all again when removals that they have not seen are purged", func(ctx context.Context) {
		s := open()
		conformance.Update(s, func(tx store.Tx) { tx.SetRecord("r", []byte("x")) })
		execute(`UPDATE kds_spaces SET serial = 2046, purged = 1000 WHERE space = 'resources'; DELETE FROM kds_rows WHERE key = 'record/r';
			INSERT INTO kds_rows VALUES ('resources', 'record/removed', 1001, NULL)`)
		Expect(s.Confirm(ctx)).To(Succeed())
		Expect(s.Snapshot().Record("r")).To(BeNil())
		for i := range 2 {
			Expect(put(ctx, s, "a", strconv.Itoa(i))).To(Succeed())
		}
		Expect(count(`SELECT count(*) FROM kds_rows WHERE value IS NULL`)).To(BeZero())
	})

	It("merge their status, where an old write that comes late does not win", func(ctx context.Context) {
		a, proxy := openBehindProxy()
		b := open()
		proxy.Redirect("")
		conformance.Put(a.Status(), conformance.Secret("m", "both", "old"), conformance.Secret("m", "own", "1"))
		conformance.Put(b.Status(), conformance.Secret("m", "both", "new"))
		Eventually(count).WithArguments(`SELECT count(*) FROM kds_rows WHERE space = 'status'`).Should(Equal(1))
		proxy.Redirect(server.Address)
		Eventually(value(b.Status(), "own")).Should(Equal("1"))
		Expect([]string{value(a.Status(), "both")(), value(b.Status(), "both")()}).To(HaveEach("new"))

		conformance.Update(b.Status(), func(tx store.Tx) { tx.Delete(conformance.Secret("m", "own", "").Key) })
		Eventually(value(a.Status(), "own")).Should(BeEmpty())
	})

	It("see each other's posts for as long as the poster has a seat", func() {
		a, b := open(), open()
		a.Post("t", []byte("x"))
		Eventually(b.Peers).Should(ConsistOf(membership.Peer{Seat: a.Seat(), Leads: true, Posts: map[string][]byte{"t": []byte("x")}}))
		Expect(a.Close()).To(Succeed())
		Eventually(b.Peers).Should(BeEmpty())
		Eventually(count).WithArguments(`SELECT count(value) FROM kds_rows WHERE space = 'board'`).Should(BeZero())
	})
})
