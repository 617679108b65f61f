package engine_test

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/internal/engine"
)

// slowDisk announces each commit of entries and ends it when told how.
type slowDisk struct {
	started  chan int
	outcomes chan error
}

func (d *slowDisk) Load() (*engine.Commit, error) { return engine.NewCommit(), nil }
func (d *slowDisk) Close() error                  { return nil }

func (d *slowDisk) Commit(commit *engine.Commit) error {
	if len(commit.Entries) == 0 {
		return nil
	}
	d.started <- len(commit.Entries)
	return <-d.outcomes
}

var _ = Describe("group commit", func() {
	var (
		disk *slowDisk
		s    store.Store
	)
	BeforeEach(func() {
		disk = &slowDisk{make(chan int), make(chan error)}
		var err error
		s, err = engine.Open(api.NewTypes(), disk, disk)
		Expect(err).NotTo(HaveOccurred())
	})
	// write returns once the transaction has run; its outcome comes later.
	write := func(name string) <-chan error {
		ran, outcome := make(chan struct{}), make(chan error, 1)
		go func() {
			_, err := s.Update(context.Background(), func(tx store.Tx) error {
				defer close(ran)
				_, err := tx.Put(conformance.Secret("m", name, "1"))
				return err
			})
			outcome <- err
		}()
		<-ran
		return outcome
	}

	It("shares one commit among the writes that arrive during another, and shows none early", func() {
		first := write("a")
		Eventually(disk.started).Should(Receive(Equal(1)))
		second, third, repeat := write("b"), write("c"), write("a")
		Expect(conformance.Feed(s, 0)).To(BeEmpty())
		Expect(repeat).NotTo(Receive())
		disk.outcomes <- nil
		Eventually(disk.started).Should(Receive(Equal(2)))
		Expect(conformance.Feed(s, 0)).To(Equal([]string{"a@1"}))
		disk.outcomes <- nil
		for _, outcome := range []<-chan error{first, second, third, repeat} {
			Eventually(outcome).Should(Receive(BeNil()))
		}
	})

	It("fails the writes that built on a failed commit, and then goes on", func() {
		full := errors.New("disk full")
		first := write("a")
		Eventually(disk.started).Should(Receive())
		second := write("b")
		disk.outcomes <- full
		Eventually(first).Should(Receive(MatchError(full)))
		Eventually(second).Should(Receive(MatchError(full)))

		third := write("c")
		Eventually(disk.started).Should(Receive(Equal(1)))
		disk.outcomes <- nil
		Eventually(third).Should(Receive(BeNil()))
		Expect(conformance.Feed(s, 0)).To(Equal([]string{"c@1"}))
	})
})

var _ = It("status that the disk has refused is written again, without waiting for more", func(ctx SpecContext) {
	disk := &slowDisk{make(chan int), make(chan error)}
	s, err := engine.Open(api.NewTypes(), disk, engine.Deferred(disk))
	Expect(err).NotTo(HaveOccurred())
	conformance.Put(s.Status(), conformance.Secret("m", "a", "1"))
	for _, outcome := range []error{errors.New("disk full"), nil} {
		Eventually(ctx, disk.started).Should(Receive(Equal(1)))
		disk.outcomes <- outcome
	}
	Expect(s.Close()).To(Succeed())
}, SpecTimeout(time.Minute))
