package bolt_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"go.etcd.io/bbolt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/bolt"
	"github.com/kds-mesh/kds/store/internal/conformance"
)

func open(dir string) store.Store {
	GinkgoHelper()
	s, err := bolt.Open(dir, api.NewTypes())
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(s.Close)
	return s
}

var _ = Describe("the bolt store", func() {
	conformance.Specs(func() store.Store { return open(GinkgoT().TempDir()) })
})

var _ = Describe("a data directory", func() {
	var dir string
	BeforeEach(func() { dir = filepath.Join(GinkgoT().TempDir(), "data") })
	secret, put := conformance.Secret, conformance.Put

	It("tells how far the loading of a large store is", func() {
		first := open(dir)
		var many []*api.Resource
		for i := range 10_001 {
			many = append(many, secret("m", fmt.Sprint(i), ""))
		}
		put(first, many...)
		Expect(first.Close()).To(Succeed())
		var told [][2]int
		second, err := bolt.OpenWithProgress(dir, api.NewTypes(), func(loaded, total int) { told = append(told, [2]int{loaded, total}) })
		Expect(err).NotTo(HaveOccurred())
		Expect(second.Close()).To(Succeed())
		Expect(told).To(Equal([][2]int{{10_000, 10_001}}))
	})

	It("keeps resources, deletions, records, status and lineage across a restart", func() {
		first := open(dir)
		synced := secret("m", "a", "1")
		synced.Source = api.Source{Peer: "east", Name: "a.m", Version: "v"}
		put(first, synced, secret("m", "b", "1"))
		conformance.Update(first, func(tx store.Tx) {
			tx.Delete(secret("m", "b", "").Key)
			tx.SetRecord("r", []byte("x"))
		})
		put(first.Status(), secret("m", "s", "1"))
		before := first.Snapshot()
		Expect(first.Close()).To(Succeed())

		second := open(dir)
		Expect(second.Snapshot().Cursor()).To(Equal(before.Cursor()))
		Expect(conformance.Feed(second, 0)).To(Equal([]string{"a@1", "-b@2"}))
		Expect(second.Snapshot().Get(synced.Key)).To(And(HaveField("Source", synced.Source), HaveField("Created", before.Get(synced.Key).Created)))
		Expect(second.Snapshot().Record("r")).To(BeEquivalentTo("x"))
		Expect(conformance.Feed(second.Status(), 0)).To(Equal([]string{"s@1"}))
		put(second, secret("m", "c", "1"))
		Expect(second.InLineage(before.Cursor())).To(BeTrue())
	})

	It("knows a restored backup from the original, even when its counter has caught up", func() {
		original, backup := open(dir), GinkgoT().TempDir()
		put(original, secret("m", "a", "1"))
		shared := original.Snapshot().Cursor()
		Expect(os.CopyFS(backup, os.DirFS(dir))).To(Succeed())
		put(original, secret("m", "a", "2"))

		restored := open(backup)
		put(restored, secret("m", "a", "other"))
		put(restored, secret("m", "a", "more"))
		Expect(restored.InLineage(shared)).To(BeTrue())
		Expect(restored.InLineage(original.Snapshot().Cursor())).To(BeFalse())
	})

	It("refuses a second opener, naming the directory and the first", func() {
		open(dir)
		Expect(bolt.Open(dir, api.NewTypes())).Error().To(MatchError(And(
			ContainSubstring(dir+" is in use by bolt.test"), ContainSubstring(fmt.Sprintf("pid %d", os.Getpid())))))
	})

	DescribeTable("refuses a truncated file and leaves it as it is", func(size int) {
		s := open(dir)
		for i := range 20 {
			put(s, secret("m", fmt.Sprint("s", i), strings.Repeat("x", 10_000)))
		}
		Expect(s.Close()).To(Succeed())
		path := filepath.Join(dir, "kds.db")
		Expect(os.Truncate(path, int64(size))).To(Succeed())

		Expect(bolt.Open(dir, api.NewTypes())).Error().To(MatchError(ContainSubstring("%s: it is truncated: it has %d bytes", path, size)))
		Expect(os.ReadFile(path)).To(HaveLen(size))
	},
		Entry("within its data", 128<<10),
		Entry("within its header", 4096),
		Entry("to nothing", 0),
	)

	It("takes the empty file of an interrupted first start", func() {
		Expect(os.Mkdir(dir, 0o700)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(dir, "kds.db"), nil, 0o600)).To(Succeed())
		open(dir)
	})

	It("is private to its user", func() {
		open(dir)
		Expect(os.Stat(dir)).To(HaveField("Mode()", os.ModeDir|0o700))
		Expect(os.Stat(filepath.Join(dir, "kds.db"))).To(HaveField("Mode()", os.FileMode(0o600)))
	})

	It("refuses a newer format and leaves it as it is", func() {
		Expect(open(dir).Close()).To(Succeed())
		path := filepath.Join(dir, "kds.db")
		db, err := bbolt.Open(path, 0o600, nil)
		Expect(err).NotTo(HaveOccurred())
		Expect(db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("format"), []byte("2")) })).To(Succeed())
		Expect(db.Close()).To(Succeed())
		before, err := os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())

		Expect(bolt.Open(dir, api.NewTypes())).Error().To(MatchError(ContainSubstring(`format version "2"`)))
		Expect(os.ReadFile(path)).To(Equal(before))
	})
})
