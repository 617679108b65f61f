package mux_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

const smallMessage = 16 << 10

func largeSecret(name string) *api.Resource {
	return parse(`{type: Secret, name: ` + name + `, data: ` + strings.Repeat("abcd", smallMessage) + `}`)
}

var _ = Describe("Delivery", func() {
	var g *global
	var z *zone
	var names func() []string
	connect := func() {
		GinkgoHelper()
		settle(g.start(), z.start(g.address))
	}
	// failing makes the zone's store fail so many times for a batch that has items.
	failing := func(times int64, err error) *atomic.Int64 {
		var calls atomic.Int64
		inner := z.Callback
		z.Callback = func(ctx context.Context, batch reconcile.Batch) error {
			if len(batch.Items) > 0 && calls.Add(1) <= times {
				return &reconcile.FatalError{Err: err}
			}
			return inner(ctx, batch)
		}
		return &calls
	}
	BeforeEach(func() {
		g, z = newGlobal(), newZone("east")
		names = z.namesFrom(reconcile.GlobalPeer)
	})

	Describe("on a new stream", func() {
		awayWhile := func(edit func()) traffic {
			GinkgoHelper()
			g.put(timeouts("down", 20)...)
			z.put(timeouts("up", 20)...)
			connect()
			z.stop()
			Eventually(g.east).Should(HaveField("Connected", false))
			z.wire.take()
			edit()
			settle(g, z.start(g.address))
			return z.wire.take()
		}

		It("lists no version, resends nothing and writes nothing", func() {
			var before []api.Revision
			Expect(awayWhile(func() { before = []api.Revision{g.revision(), z.revision()} })).To(BeZero())
			Expect([]api.Revision{g.revision(), z.revision()}).To(Equal(before))
		})

		It("sends only what changed, in both directions", func() {
			Expect(awayWhile(func() {
				g.change(timeouts("down", 1), timeout("new", 1))
				z.change(timeouts("up", 1), timeout("new", 1))
			})).To(Equal(traffic{Items: 2, Removals: 2}))
		})

		It("lists versions when the cursor does not tell that a filter has hidden something", func() {
			hidden := timeout("down-0", 1)
			hidden.Labels[api.SyncLabel] = "disabled"
			Expect(awayWhile(func() { g.put(hidden, timeout("new", 1)) })).To(HaveField("Listed", 20))
			Expect(names()).To(And(HaveLen(20), Not(ContainElement("down-0"))))
		})

		It("removes, for a peer without batches, what it lists and was deleted meanwhile", func() {
			z.Features = supportedBut(features.Batches)
			Expect(awayWhile(func() { g.remove(timeouts("down", 1)...) })).To(Equal(traffic{Listed: 40, Removals: 1}))
		})
	})

	It("carries insights up without a revision", func() {
		connect()
		key := api.Key{Type: api.DataplaneInsightType, Mesh: "default", Name: "web"}
		Expect(z.Store.Status().Update(context.Background(), func(tx store.Tx) error {
			_, err := tx.Put(&api.Resource{Key: key, Spec: &meshpb.DataplaneInsight{}})
			return err
		})).Error().NotTo(HaveOccurred())
		Eventually(func() reconcile.Versions { return reconcile.Held(g.Store, "east", []api.Type{key.Type}) }).Should(HaveLen(1))
		Expect(g.revision()).To(BeZero())
	})

	DescribeTable("rejects an item once, goes on both ways, and takes its correction at once", func(missing ...string) {
		z.Features = supportedBut(missing...)
		g.put(append(timeouts("good", 9), invalid(timeout("bad", 1)))...)
		connect()
		named := ConsistOf(And(HaveField("Item.Name", HavePrefix("bad-")), HaveField("Reason", ContainSubstring("bad label"))))
		Expect(g.east().RejectedByPeer).To(named)
		Expect(z.Status().RejectedHere).To(named)
		z.wire.take()
		g.put(timeout("later", 1))
		z.put(service("web"))
		settle(g, z)
		Expect(z.wire.take()).To(Equal(traffic{Items: 2}))

		g.put(timeout("bad", 1))
		settle(g, z)
		Expect(names()).To(HaveLen(11))
		Expect(append(g.east().RejectedByPeer, z.Status().RejectedHere...)).To(BeEmpty())
		Expect([]float64{g.metric("kds_nacks_total")(), g.metric("kds_links_total")()}).To(Equal([]float64{1, 1}))
	}, Entry("with batches"), Entry("without", features.Batches))

	It("retries a rejected item after the backoff, until the receiver can take it", func() {
		squatter := timeout("slow-zfbd2dz67fv2658c", 1)
		g.Limits.NackBackoff = short
		g.put(timeout("slow", 1))
		z.put(squatter)
		connect()
		Eventually(g.east).Should(HaveField("Responses.Rejected", BeNumerically(">=", 3)))
		z.remove(squatter)
		Eventually(names).Should(ConsistOf("slow"))
		Eventually(g.east).Should(HaveField("RejectedByPeer", BeEmpty()))
	})

	It("does not acknowledge or reject what its store fails to take, and takes it after recovery", func() {
		failing(2, errors.New("the disk is full"))
		connect()
		g.put(timeout("slow", 1))
		Eventually(names).Should(ConsistOf("slow"))
		Expect([]float64{g.metric("kds_nacks_total")(), g.metric("kds_links_total")()}).To(Equal([]float64{0, 3}))
	})

	DescribeTable("tries a batch again after a conflict", func(conflicts, links int) {
		calls := failing(int64(conflicts), store.ErrConflict)
		connect()
		g.put(timeout("slow", 1))
		Eventually(names).Should(ConsistOf("slow"))
		Expect(calls.Load()).To(BeEquivalentTo(conflicts + 1))
		Expect(g.metric("kds_links_total")()).To(BeEquivalentTo(links))
	}, Entry("five times on one link", 5, 1), Entry("and then on a new link", 6, 2))

	Describe("past the message limit", func() {
		BeforeEach(func() { g.Limits.MaxMessageSize, z.Limits.MaxMessageSize = smallMessage, smallMessage })

		It("is in chunks that are stored as one, ties and all", func() {
			g.put(timeouts("old", 300)...)
			connect()
			Expect(names()).To(HaveLen(300))
			g.change(timeouts("old", 300), append(timeouts("new", 300), invalid(timeout("bad", 1)))...)
			settle(g, z)
			Expect(names()).To(HaveLen(600))
			g.put(timeout("bad", 1))
			settle(g, z)
			Expect(names()).To(HaveLen(301))
			Expect(z.revision()).To(BeEquivalentTo(3))
		})

		It("names every rejected item", func() {
			for _, r := range timeouts("bad", 300) {
				z.put(invalid(r))
			}
			connect()
			Expect(z.Status().RejectedByPeer).To(HaveLen(300))
			Expect(g.metric("kds_links_total")()).To(Equal(1.0))
		})

		It("fails one oversized item alone, and keeps what it replaces", func() {
			g.put(timeout("old", 1))
			connect()
			g.change([]*api.Resource{timeout("old", 1)}, largeSecret("large"), timeout("new", 1))
			settle(g, z)
			Expect(names()).To(ConsistOf("old", "new"))
			Expect(g.east().RejectedByPeer).To(ContainElement(And(HaveField("Item.Name", "large.default"), HaveField("Reason", ContainSubstring("limit of 16384")))))
		})

		It("gives a peer without batches the whole first answer or none", func() {
			g.put(timeouts("many", 300)...)
			down := script(g.start()).down()
			down.subscribe(api.MeshTimeoutType)
			down.subscribe(api.MeshType)
			Expect(down.next().GetTypeUrl()).To(Equal("Mesh"))
			Eventually(g.east).Should(HaveField("Unsent", ConsistOf(HavePrefix("no MeshTimeout is sent"))))
			g.remove(timeouts("many", 295)...)
			Expect(down.next().GetResources()).To(HaveLen(5))
			Eventually(g.east).Should(HaveField("Unsent", BeEmpty()))
		})
	})

	It("shows a resource that is not sent because another has its name on the wire", func() {
		g.put(parse(`{type: Secret, name: a.b, mesh: c, data: YQ==}`))
		g.put(parse(`{type: Secret, name: a, mesh: b.c, data: Yg==}`))
		connect()
		Expect(names()).To(ConsistOf("a.b"))
		Expect(g.east().Unsent).To(ConsistOf(MatchRegexp(`"a.b" in mesh c .* "a" in mesh b.c`)))
	})

	It("spends an adoption on the first answer, not on what a later refresh finds held", func() {
		g.Limits.RefreshInterval = short
		connect()
		Expect(g.Adopt("east")).To(Succeed())
		Eventually(g.metric("kds_links_total")).Should(Equal(2.0))
		settle(g, z)
		z.put(parse(`{type: Secret, name: db, data: YQ==}`))
		g.put(parse(`{type: Secret, name: db, data: Yg==}`))
		Eventually(g.east).Should(HaveField("Responses.Rejected", BeNumerically(">=", 3)))
		Expect(names()).To(BeEmpty())
	})

	DescribeTable("repairs drift at a refresh", func(counted float64, missing ...string) {
		g.Limits.RefreshInterval, z.Features = short, supportedBut(missing...)
		g.put(timeouts("down", 3)...)
		g.start()
		z.start(g.address)
		Eventually(names).Should(HaveLen(3))
		z.remove(z.copies(reconcile.GlobalPeer)[0])
		Eventually(names).Should(HaveLen(3))
		Expect(g.metric("kds_drift_total")()).To(Equal(counted))
	}, Entry("and counts it", 1.0), Entry("for a peer without batches", 0.0, features.Batches))
})
