package backup_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/backup"
	"github.com/kds-mesh/kds/store/bolt"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/memory"
)

func TestBackup(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "backup")
}

var _ = Describe("a backup", func() {
	var original store.Store
	types, secret, put := api.NewTypes(), conformance.Secret, conformance.Put
	take := func() []byte {
		GinkgoHelper()
		file, _, err := backup.Take(original)
		Expect(err).NotTo(HaveOccurred())
		return file
	}
	open := func(file []byte) store.Store {
		GinkgoHelper()
		opened, _, err := backup.Open(file, types)
		Expect(err).NotTo(HaveOccurred())
		return opened
	}
	BeforeEach(func() {
		original = memory.New(types)
		synced := secret("m", "a", "1")
		synced.Source = api.Source{Peer: "east", Name: "a.m", Version: "v"}
		put(original, synced, secret("m", "b", "1"))
		conformance.Update(original, func(tx store.Tx) {
			tx.Delete(secret("m", "b", "").Key)
			tx.SetRecord("r", []byte("x"))
		})
		put(original.Status(), secret("m", "s", "1"))
	})

	It("restores resources, deletions, records, status and lineage, but not what came later", func() {
		dir, file, before := GinkgoT().TempDir(), take(), original.Snapshot()
		put(original, secret("m", "lost", "1"))
		Expect(bolt.Restore(dir, open(file))).To(Succeed())

		restored, err := bolt.Open(dir, types)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(restored.Close)
		Expect(restored.Snapshot().Cursor()).To(Equal(before.Cursor()))
		Expect(conformance.Feed(restored, 0)).To(Equal([]string{"a@1", "-b@2"}))
		Expect(restored.Snapshot().Copy("east", api.SecretType, "a.m").SameContent(before.Get(secret("m", "a", "").Key))).To(BeTrue())
		Expect(restored.Snapshot().Record("r")).To(BeEquivalentTo("x"))
		Expect(conformance.Feed(restored.Status(), 0)).To(Equal([]string{"s@1"}))
		put(restored, secret("m", "other", "1"))
		Expect(restored.InLineage(before.Cursor())).To(BeTrue())
		Expect(restored.InLineage(original.Snapshot().Cursor())).To(BeFalse())
	})

	It("overwrites no store, whether it is in use or not", func() {
		dir := GinkgoT().TempDir()
		other, err := bolt.Open(dir, types)
		Expect(err).NotTo(HaveOccurred())
		conformance.Update(other, func(tx store.Tx) { tx.SetRecord("key", []byte("x")) })
		Expect(bolt.Restore(dir, open(take()))).To(MatchError(ContainSubstring("is in use by")))
		Expect(other.Close()).To(Succeed())
		before, err := os.ReadFile(filepath.Join(dir, "kds.db"))
		Expect(err).NotTo(HaveOccurred())
		Expect(bolt.Restore(dir, open(take()))).To(MatchError(ContainSubstring("holds data")))
		Expect(os.ReadFile(filepath.Join(dir, "kds.db"))).To(Equal(before))
	})

	It("is of one revision while writes go on", func() {
		ctx, stop := context.WithCancel(context.Background())
		var writer sync.WaitGroup
		defer writer.Wait()
		defer stop()
		step := func() {
			conformance.Update(original, func(tx store.Tx) {
				Expect(tx.Put(secret("m", "counter", fmt.Sprint(tx.Revision())))).Error().NotTo(HaveOccurred())
				tx.SetRecord("counter", fmt.Append(nil, tx.Revision()))
			})
		}
		step()
		writer.Go(func() {
			defer GinkgoRecover()
			for ctx.Err() == nil {
				step()
			}
		})
		for seen := map[api.Revision]bool{}; len(seen) < 20; {
			state := open(take()).Snapshot()
			revision := state.Cursor().Revision
			Expect(state.Get(secret("m", "counter", "").Key).Version).To(Equal(revision))
			Expect(state.Record("counter")).To(BeEquivalentTo(fmt.Sprint(revision)))
			seen[revision] = true
		}
	})

	It("is refused whole if it is cut anywhere, has any byte changed, or is of a later format", func() {
		file := take()
		for i := range file {
			changed := bytes.Clone(file)
			changed[i] ^= 1
			for _, damaged := range [][]byte{file[:i], changed} {
				Expect(backup.Open(damaged, types)).Error().To(MatchError(MatchRegexp("truncated or damaged|not a backup|format version")), "byte %d", i)
			}
		}
		Expect(backup.Verify(append(bytes.Clone(file), 0))).Error().To(MatchError(ContainSubstring("checksum")))
		Expect(backup.Verify(bytes.Replace(file, []byte(" 1\n"), []byte(" 2\n"), 1))).Error().To(MatchError(ContainSubstring(`format version "2"`)))
	})
})
