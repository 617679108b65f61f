package bolt

import (
	"context"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"go.etcd.io/bbolt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/internal/engine"
)

var _ = DescribeTable("a commit whose last fsync fails is in doubt, and is taken back", func(ctx context.Context, later []*api.Resource, feed []string) {
	dir, types, secret := GinkgoT().TempDir(), api.NewTypes(), conformance.Secret
	db, err := openDirectory(dir)
	Expect(err).NotTo(HaveOccurred())
	Expect(prepare(db, dir)).To(Succeed())
	resources, status := backendsOf(db, types)
	s, err := engine.Open(types, resources, engine.Deferred(status))
	Expect(err).NotTo(HaveOccurred())
	conformance.Put(s, secret("m", "kept", "1"))
	change := func(tx store.Tx) error {
		tx.Delete(secret("m", "kept", "").Key)
		tx.SetRecord("r", []byte("x"))
		_, err := tx.Put(secret("m", "ghost", "1"))
		return err
	}

	resources.update = func(write func(*bbolt.Tx) error) error {
		return db.Update(func(tx *bbolt.Tx) error { Expect(write(tx)).To(Succeed()); return syscall.ENOSPC })
	}
	Expect(s.Update(ctx, change)).Error().To(And(MatchError(syscall.ENOSPC), Not(MatchError(store.ErrInDoubt))), "an earlier failure leaves no doubt")
	resources.update = func(write func(*bbolt.Tx) error) error { Expect(db.Update(write)).To(Succeed()); return syscall.EIO }
	Expect(s.Update(ctx, change)).Error().To(And(MatchError(syscall.EIO), MatchError(store.ErrInDoubt)))
	resources.update = db.Update
	if len(later) > 0 {
		conformance.Put(s, later...)
		Expect(resources.Load()).To(HaveField("Records", BeEmpty()))
	}
	Expect(s.Close()).To(Succeed())

	reopened, err := Open(dir, types)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(reopened.Close)
	Expect(conformance.Feed(reopened, 0)).To(Equal(feed))
	Expect(reopened.Snapshot().Cursor()).To(Equal(s.Snapshot().Cursor()))
	Expect(reopened.Snapshot().Record("r")).To(BeNil())
},
	Entry("with the next commit", []*api.Resource{conformance.Secret("m", "next", "1")}, []string{"kept@1", "next@2"}),
	Entry("with a write that changes nothing", []*api.Resource{conformance.Secret("m", "kept", "1")}, []string{"kept@1"}),
	Entry("at a stop", nil, []string{"kept@1"}),
)
