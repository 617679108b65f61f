// Package conformance states the contract of store.Store once, as Ginkgo specs
// that every backend runs.
package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/engine"
)

// Secret returns a resource whose content is the given value.
func Secret(mesh, name, value string) *api.Resource {
	return &api.Resource{Key: api.Key{Type: api.SecretType, Mesh: mesh, Name: name}, Labels: map[string]string{"value": value}, Spec: &systempb.Secret{}}
}

// Put writes resources in one transaction.
func Put(s store.Store, resources ...*api.Resource) api.Revision {
	GinkgoHelper()
	return Update(s, func(tx store.Tx) {
		for _, resource := range resources {
			Expect(tx.Put(resource)).Error().NotTo(HaveOccurred())
		}
	})
}

// Update runs a transaction that must succeed.
func Update(s store.Store, change func(store.Tx)) api.Revision {
	GinkgoHelper()
	revision, err := s.Update(context.Background(), func(tx store.Tx) error { change(tx); return nil })
	Expect(err).NotTo(HaveOccurred())
	return revision
}

// Feed describes the changes since a revision, like "a@1" and "-b@2".
func Feed(s store.Store, since api.Revision) []string {
	GinkgoHelper()
	changes, complete := s.Snapshot().Changes(since)
	Expect(complete).To(BeTrue())
	var feed []string
	for change := range changes {
		feed = append(feed, fmt.Sprintf("%s%s@%d", map[bool]string{true: "-"}[change.Deleted], change.Resource.Name, change.Resource.Version))
	}
	return feed
}

// Specs declares the contract for the stores that open returns, each new and empty.
func Specs(open func() store.Store) {
	var s store.Store
	BeforeEach(func() {
		s = open()
		DeferCleanup(s.Close)
	})
	current := func() store.Store { return s }
	Describe("transactions", func() { transactionSpecs(current) })
	Describe("reads", func() { readSpecs(current) })
	Describe("the change feed", func() { feedSpecs(current) })

	It("puts a touched resource in the feed, unchanged", func() {
		secret := Secret("m", "a", "1")
		Put(s, secret)
		before := s.Snapshot().Get(secret.Key)
		Update(s, func(tx store.Tx) { tx.Touch(secret.Key); tx.Touch(Secret("m", "absent", "").Key) })
		Expect(Feed(s, 1)).To(Equal([]string{"a@2"}))
		Expect(s.Snapshot().Get(secret.Key)).To(And(HaveField("Labels", before.Labels), HaveField("Modified", before.Modified)))
	})

	It("holds only its own past in its lineage", func() {
		Put(s, Secret("m", "a", "1"))
		past := s.Snapshot().Cursor()
		Put(s, Secret("m", "a", "2"))
		Expect(s.InLineage(past)).To(BeTrue())
		Expect(s.InLineage(store.Cursor{Identity: past.Identity, Epoch: past.Epoch, Revision: 3})).To(BeFalse())
		Expect(s.InLineage(store.Cursor{Identity: past.Identity, Epoch: "other", Revision: 1})).To(BeFalse())
		Expect(s.InLineage(store.Cursor{Identity: "other", Epoch: past.Epoch, Revision: 1})).To(BeFalse())
	})

	It("lists records in order, and makes a revision for them if asked", func() {
		before := s.Snapshot()
		Expect(Update(s, func(tx store.Tx) {
			for _, name := range []string{"b/3", "a", "b/1", "c", "b/2"} {
				tx.SetRecord(name, []byte(fmt.Sprint(tx.Revision())))
			}
			tx.Advance()
		})).To(BeEquivalentTo(1))
		Expect(before.Next()).To(BeClosed())
		Expect(Feed(s, 0)).To(BeEmpty())
		var found []string
		for name, value := range s.Snapshot().Records("b/", "2") {
			found = append(found, name+"="+string(value))
		}
		Expect(found).To(Equal([]string{"b/2=1", "b/3=1"}))
	})

	It("keeps status and records apart from revisions", func() {
		before := s.Snapshot()
		Put(s.Status(), Secret("m", "a", "1"))
		Expect(Update(s, func(tx store.Tx) { tx.SetRecord("r", []byte("x")) })).To(BeZero())
		Expect(before.Next()).NotTo(BeClosed())
		Expect(s.Snapshot().Get(Secret("m", "a", "").Key)).To(BeNil())
		Expect(Feed(s.Status(), 0)).To(Equal([]string{"a@1"}))
		Expect(s.Snapshot().Record("r")).To(BeEquivalentTo("x"))
		Put(s, Secret("m", "b", "1"))
		Expect(before.Next()).To(BeClosed())
	})
}

func transactionSpecs(s func() store.Store) {
	It("gives a transaction of many writes one revision", func() {
		Expect(Put(s(), Secret("m", "a", "1"), Secret("m", "b", "1"))).To(BeEquivalentTo(1))
		Expect(Feed(s(), 0)).To(Equal([]string{"a@1", "b@1"}))
	})

	It("makes no revision and wakes nobody for what is already there", func() {
		Put(s(), Secret("m", "a", "1"))
		before := s().Snapshot()
		Expect(Update(s(), func(tx store.Tx) {
			Expect(tx.Put(Secret("m", "a", "1"))).To(Equal(store.Unchanged))
			Expect(tx.Delete(Secret("m", "absent", "").Key)).To(BeFalse())
		})).To(BeEquivalentTo(1))
		Expect(before.Next()).NotTo(BeClosed())
	})

	It("writes nothing of a transaction that fails", func() {
		failure := errors.New("no")
		Expect(s().Update(context.Background(), func(tx store.Tx) error {
			Expect(tx.Put(Secret("m", "a", "1"))).To(Equal(store.Created))
			tx.SetRecord("r", []byte("x"))
			return failure
		})).Error().To(MatchError(failure))
		Expect(Put(s(), Secret("m", "b", "1"))).To(BeEquivalentTo(1))
		Expect(Feed(s(), 0)).To(Equal([]string{"b@1"}))
		Expect(s().Snapshot().Record("r")).To(BeNil())
	})

	It("refuses, in its own transaction, what some backend could not store", func(ctx context.Context) {
		var long string // of text that does not compress
		for len(long) < 3000 {
			long += rand.Text()
		}
		synced := Secret("m", "a", "1")
		synced.Source = api.Source{Peer: "east", Version: "\xff"}
		for _, target := range []store.Store{s(), s().Status()} {
			for _, resource := range []*api.Resource{Secret("m", long, "1"), Secret("m/n", "a", "1"), Secret("m", "a", "\xff"), synced} {
				Expect(Update(target, func(tx store.Tx) { Expect(tx.Put(resource)).Error().To(HaveOccurred()) })).To(BeZero())
			}
			for _, name := range []string{"", long} {
				Expect(target.Update(ctx, func(tx store.Tx) error { tx.SetRecord(name, []byte("x")); return nil })).Error().To(MatchError(ContainSubstring("1 to 2000 bytes")))
			}
			Expect(Update(target, func(tx store.Tx) { tx.SetRecord(long[:1998]+"\x00\xff", []byte("x")) })).To(BeZero())
			Expect(Put(target, Secret("m", long[:1990], "\x00"))).To(BeEquivalentTo(1))
		}
	})

	It("names no revision that it has not made", func() {
		Expect(Update(s(), store.Tx.Advance)).To(BeZero())
	})

	It("loses no update of concurrent writers that use versions", func() {
		key := Secret("m", "counter", "").Key
		Put(s(), Secret("m", "counter", "0"))
		var writers sync.WaitGroup
		for range 8 {
			writers.Go(func() {
				defer GinkgoRecover()
				for done := 0; done < 10; {
					next := s().Snapshot().Get(key).Clone()
					count, _ := strconv.Atoi(next.Labels["value"])
					next.Labels["value"] = strconv.Itoa(count + 1)
					_, err := s().Update(context.Background(), func(tx store.Tx) error { _, err := tx.Put(next); return err })
					if !errors.Is(err, store.ErrConflict) {
						Expect(err).NotTo(HaveOccurred())
						done++
					}
				}
			})
		}
		writers.Wait()
		Expect(s().Snapshot().Get(key).Labels["value"]).To(Equal("80"))
	})

	It("refuses writes once closed", func() {
		Expect(s().Close()).To(Succeed())
		Expect(s().Update(context.Background(), func(store.Tx) error { return nil })).Error().To(MatchError(store.ErrClosed))
	})
}

func readSpecs(s func() store.Store) {
	It("keeps a snapshot as it was, and a resource's time of creation", func() {
		key := Secret("m", "a", "").Key
		Put(s(), Secret("m", "a", "1"))
		old := s().Snapshot()
		Put(s(), Secret("m", "a", "2"))
		Expect(old.Get(key).Labels["value"]).To(Equal("1"))
		Expect(s().Snapshot().Get(key).Created).To(Equal(old.Get(key).Created))
	})

	It("lists by mesh and by peer, in order and without the deleted", func() {
		synced := Secret("m", "b", "1")
		synced.Source = api.Source{Peer: "east", Name: "b.m"}
		Put(s(), Secret("n", "a", "1"), synced, Secret("m", "c", "1"), Secret("m", "a", "1"))
		Update(s(), func(tx store.Tx) { tx.Delete(Secret("m", "c", "").Key) })
		snapshot := s().Snapshot()
		Expect(slices.Collect(snapshot.List(api.SecretType, "m"))).To(HaveExactElements(HaveField("Name", "a"), HaveField("Name", "b")))
		Expect(slices.Collect(snapshot.List(api.SecretType, ""))).To(HaveLen(3))
		Expect(slices.Collect(snapshot.From("east"))).To(HaveExactElements(HaveField("Name", "b")))
		Expect(snapshot.Copy("east", api.SecretType, "b.m")).To(HaveField("Name", "b"))
		Expect(snapshot.Copy("east", api.SecretType, "a.m")).To(BeNil())
		Update(s(), func(tx store.Tx) { tx.Delete(synced.Key) })
		Expect(slices.Collect(s().Snapshot().From("east"))).To(BeEmpty())
	})
}

func feedSpecs(s func() store.Store) {
	It("gives a slow reader the latest change of each key", func() {
		Put(s(), Secret("m", "a", "1"), Secret("m", "b", "1"), Secret("m", "c", "1"))
		Update(s(), func(tx store.Tx) { tx.Delete(Secret("m", "b", "").Key) })
		Put(s(), Secret("m", "a", "2"))
		Put(s(), Secret("m", "a", "3"))
		Expect(Feed(s(), 1)).To(Equal([]string{"-b@2", "a@4"}))
		Expect(Feed(s(), 4)).To(BeEmpty())
	})

	It("tells a reader that fell behind the kept tombstones", func() {
		Update(s(), func(tx store.Tx) {
			for i := range engine.MaxTombstones + 1 {
				Expect(tx.Put(Secret("m", strconv.Itoa(i), "1"))).To(Equal(store.Created))
			}
		})
		Update(s(), func(tx store.Tx) { tx.Delete(Secret("m", "0", "").Key) })
		Update(s(), func(tx store.Tx) {
			for resource := range tx.List(api.SecretType, "") {
				tx.Delete(resource.Key)
			}
		})
		_, complete := s().Snapshot().Changes(1)
		Expect(complete).To(BeFalse())
		Expect(Feed(s(), 2)).To(HaveLen(engine.MaxTombstones))
	})
}
