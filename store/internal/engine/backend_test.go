package engine_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/internal/engine"
)

// headKeeper is a backend that keeps the head alone.
type headKeeper struct{ head engine.Head }

func (k *headKeeper) Load() (*engine.Commit, error)      { return &engine.Commit{Head: k.head}, nil }
func (k *headKeeper) Commit(commit *engine.Commit) error { k.head = commit.Head; return nil }
func (*headKeeper) Close() error                         { return nil }

var _ = It("forgets its oldest epochs, and then does not vouch for their cursors", func() {
	types, kept := api.NewTypes(), &headKeeper{}
	var s store.Store
	var cursors []store.Cursor
	for range engine.MaxEpochs + 2 {
		var err error
		s, err = engine.Open(types, kept, &headKeeper{})
		Expect(err).NotTo(HaveOccurred())
		conformance.Put(s, conformance.Secret("m", "a", "1"))
		cursors = append(cursors, s.Snapshot().Cursor())
	}
	Expect(kept.head.Epochs).To(HaveLen(engine.MaxEpochs))
	for i, cursor := range cursors {
		Expect(s.InLineage(cursor)).To(Equal(i >= 2), "the cursor of start %d", i)
	}
})
