//go:build postgres

package postgres_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/memory"
	"github.com/kds-mesh/kds/store/postgres"
)

var _ = Describe("a restore", func() {
	It("keeps resources, deletions, records, status and lineage, and overwrites nothing", func(ctx SpecContext) {
		original, secret := memory.New(api.NewTypes()), conformance.Secret
		for _, s := range []store.Store{original, original.Status()} {
			conformance.Put(s, secret("m", "a", "1"), secret("m", "b", "1"))
			conformance.Update(s, func(tx store.Tx) {
				tx.Delete(secret("m", "b", "").Key)
				tx.SetRecord("r", []byte("x"))
			})
		}
		before := original.Snapshot().Cursor()
		Expect(postgres.Restore(ctx, server.URL(database), original)).To(Succeed())
		conformance.Put(original, secret("m", "lost", "1"))
		Expect(postgres.Restore(ctx, server.URL(database), original)).To(MatchError(And(ContainSubstring("holds data"), Not(ContainSubstring(server.Password)))))

		restored := openAt(server.URL(database))
		Expect(restored.Snapshot().Cursor()).To(Equal(before))
		Expect(conformance.Feed(restored, 0)).To(Equal([]string{"a@1", "-b@2"}))
		Expect(conformance.Feed(restored.Status(), 0)).To(Equal([]string{"a@1"}))
		Expect([][]byte{restored.Snapshot().Record("r"), restored.Status().Snapshot().Record("r")}).To(HaveEach(BeEquivalentTo("x")))
		conformance.Put(restored, secret("m", "other", "1"))
		Expect(restored.InLineage(before)).To(BeTrue())
		Expect(restored.InLineage(original.Snapshot().Cursor())).To(BeFalse())
	})
})
