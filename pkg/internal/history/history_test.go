package history_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestHistory(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "history")
}

var _ = Describe("the history", func() {
	var s store.Store
	BeforeEach(func() { s = memory.New(api.NewTypes()) })
	write := func(change func(store.Tx) error) api.Revision {
		GinkgoHelper()
		revision, err := s.Update(context.Background(), func(tx store.Tx) error {
			recorder := history.NewRecorder(tx)
			Expect(change(recorder)).To(Succeed())
			return recorder.Finish(history.Note{Author: "ops"})
		})
		Expect(err).NotTo(HaveOccurred())
		return revision
	}
	put := func(r *api.Resource) api.Revision {
		return write(func(tx store.Tx) error { _, err := tx.Put(r); return err })
	}
	remove := func(key api.Key) { write(func(tx store.Tx) error { tx.Delete(key); return nil }) }
	mesh := func(name string, edition int) *api.Resource {
		return &api.Resource{Key: api.Key{Type: api.MeshType, Name: name}, Labels: map[string]string{"edition": fmt.Sprint(edition)},
			Spec: s.Snapshot().Types().Get(api.MeshType).NewSpec()}
	}
	records := func() (values []string) {
		for _, value := range s.Snapshot().Records("", "") {
			values = append(values, string(value))
		}
		return values
	}

	It("keeps the last changes of a resource, newest first, and nothing of a write that changes nothing", func() {
		put(mesh("ab", 0))
		var last api.Revision
		for edition := range history.PerResource {
			last = put(mesh("a", edition))
		}
		full := len(records())
		Expect(put(mesh("a", history.PerResource-1))).To(Equal(last))
		for edition := range 25 {
			last = put(mesh("a", 100+edition))
		}
		Expect(records()).To(HaveLen(full+1), "a creation has no version before it")
		entries := slices.Collect(history.Of(s.Snapshot(), mesh("a", 0).Key, 0))
		Expect(entries).To(HaveLen(history.PerResource))
		Expect(entries[0].Before(s.Snapshot())).To(HaveField("Labels", HaveKeyWithValue("edition", "123")))
		Expect(slices.Collect(history.Changes(s.Snapshot(), last))).To(And(HaveLen(history.PerResource), HaveEach(HaveField("Revision", BeNumerically("<", last)))))
		Expect(slices.Collect(history.Written(s.Snapshot(), 1))).To(ConsistOf(HaveField("Key.Name", "ab")))
	})

	It("forgets the resources that were deleted longest ago, but none that is back", func() {
		put(mesh("back", 0))
		remove(mesh("back", 0).Key)
		put(mesh("back", 1))
		for i := range history.MaxDeleted + 1 {
			put(mesh(fmt.Sprint("m", i), 0))
			remove(mesh(fmt.Sprint("m", i), 0).Key)
		}
		for name, kept := range map[string]int{"back": 3, "m0": 0, "m1": 2} {
			Expect(slices.Collect(history.Of(s.Snapshot(), mesh(name, 0).Key, 0))).To(HaveLen(kept), name)
		}
	})

	It("keeps a secret's versions only until it is deleted", func() {
		secret := fixture.Parse("{type: Secret, name: s, data: aHVudGVy}")[0]
		put(secret)
		Expect(records()).To(ContainElement(ContainSubstring("hunter")))
		remove(secret.Key)
		Expect(records()).NotTo(ContainElement(ContainSubstring("hunter")))
		deletion, _ := history.Latest(s.Snapshot(), secret.Key)
		Expect(deletion.Before(s.Snapshot())).Error().To(MatchError(history.ErrForgotten))
	})
})
