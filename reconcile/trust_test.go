package reconcile_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

var _ = Describe("Trust", func() {
	var global, other, zone store.Store
	names := func() []string { return namesIn(zone, api.MeshTimeoutType) }
	held := func(text string) OmegaMatcher { return And(HaveField("Held", true), reason(text, "kdsctl zone adopt")) }
	BeforeEach(func() {
		global, other, zone = newStore(), newStore(), newStore()
		put(global, timeout("a", 1), timeout("b", 1), timeout("c", 1), timeout("d", 1))
	})

	Describe("in a global with an identity", func() {
		BeforeEach(func() {
			down(global, zone, "east").connect()
			put(other, timeout("a", 2), timeout("b", 1), timeout("c", 1), timeout("new", 1))
		})

		It("lets another global add, and holds its deletions and overwrites, now and later", func() {
			p := down(other, zone, "east").connect()
			Expect(p.Rejections()).To(ConsistOf(held("would be overwritten"), held("would be deleted")))
			Expect(p.Retry().IsEmpty()).To(BeTrue())
			remove(other, timeout("b", 1))
			p.flush()
			Expect(p.connect().Rejections()).To(HaveLen(3))
			Expect(names()).To(Equal([]string{"a", "b", "c", "d", "new"}))
		})

		It("takes a new name for the same content, and holds one for other content", func() {
			p := down(other, zone, "east", features.HashSuffix).connect()
			Expect(names()).To(Equal([]string{"a", "b", "c", "d", "new"}))
			Expect(p.Rejections()).To(ConsistOf(
				HaveField("Item.Name", "a.default"), HaveField("Item.Name", HavePrefix("a-")), HaveField("Item.Name", HavePrefix("d-"))))
		})

		It("needs no adoption when the first global returns", func() {
			down(other, zone, "east").connect()
			Expect(down(global, zone, "east").connect().Rejections()).To(BeEmpty())
			Expect(names()).To(Equal([]string{"a", "b", "c", "d"}))
		})

		It("adopts the store that the operator saw, and only once", func() {
			p := down(other, zone, "east").connect()
			adopt(zone, reconcile.GlobalPeer)
			Expect(p.connect().Rejections()).To(BeEmpty())
			Expect(names()).To(Equal([]string{"a", "b", "c", "new"}))
			Expect(down(global, zone, "east").connect().Rejections()).NotTo(BeEmpty())
		})

		It("does not let a third store use the adoption", func() {
			down(other, zone, "east").connect()
			adopt(zone, reconcile.GlobalPeer)
			Expect(down(newStore(), zone, "east").connect().Rejections()).To(HaveLen(5))
		})

		It("takes the global's word for an adoption", func() {
			p := down(other, zone, "east")
			p.claimsAdoption = true
			Expect(p.connect().Rejections()).To(BeEmpty())
		})
	})

	DescribeTable("does not take a zone's word for an adoption", func(name string) {
		put(zone, service("web"))
		up(zone, global, name).connect()
		p := up(newStore(), global, name)
		p.claimsAdoption = true
		Expect(p.connect().Rejections()).To(ConsistOf(held("would be deleted")))
	}, Entry(nil, "east"), Entry(nil, "global"))

	Describe("in a global without an identity", func() {
		connect := func(s store.Store) *pipe {
			p := down(s, zone, "east")
			p.anonymous = true
			return p.connect()
		}
		clusterID := func(id string) *api.Resource {
			return &api.Resource{Key: api.Key{Type: api.ConfigType, Name: api.ClusterIDName}, Spec: &systempb.Config{Config: id}}
		}
		BeforeEach(func() { connect(global) })

		It("takes a first answer that deletes a part", func() {
			remove(global, timeout("a", 1), timeout("b", 1))
			Expect(connect(global).Rejections()).To(BeEmpty())
			Expect(names()).To(Equal([]string{"c", "d"}))
		})

		It("holds one that deletes most, until it is adopted", func() {
			Expect(connect(other).Rejections()).To(And(HaveLen(4), HaveEach(held("lacks most"))))
			adopt(zone, reconcile.GlobalPeer)
			connect(other)
			Expect(names()).To(BeEmpty())
		})

		It("holds one with another cluster id", func() {
			put(global, clusterID("one"))
			connect(global)
			put(global, clusterID("two"))
			Expect(connect(global).Rejections()).To(ConsistOf(held("cluster id")))
		})

		It("keeps the hold through a late first answer for another type", func() {
			p := connect(other)
			Expect(reconcile.ZoneSyncCallback(zone)(context.Background(), reconcile.Batch{Peer: p.sender, Types: p.types, First: true, Partial: true})).To(Succeed())
			p.send(p.Start(p.held()))
			Expect(names()).To(HaveLen(4))
		})
	})

	It("hands a lone zone's mesh to the global if it is the same there, and a different one after adoption", func() {
		put(zone, mesh("same"), with(mesh("different"), "team", "a"), mesh("own"))
		put(other, mesh("same"), mesh("different"))
		p := down(other, zone, "east").connect()
		Expect(p.Rejections()).To(ConsistOf(held("from when it ran alone")))
		Expect(p.held()).To(HaveLen(1))
		adopt(zone, reconcile.GlobalPeer)
		Expect(p.connect().held()).To(HaveLen(2))
		Expect(namesIn(zone, api.MeshType)).To(Equal([]string{"different", "own", "same"}))
	})
})
