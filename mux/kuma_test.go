package mux_test

import (
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
)

var _ = Describe("With a peer that acts like Kuma", func() {
	It("never answers for a type that it does not send", func() {
		g := newGlobal().start()
		down := script(g).down()
		for _, typ := range []api.Type{"TrafficRoute", "MeshFuture", api.DataplaneType, api.MeshType} {
			down.subscribe(typ)
		}
		Expect(down.next().GetTypeUrl()).To(Equal("Mesh"))
		Eventually(g.east).Should(HaveField("Unanswered", Equal([]api.Type{"TrafficRoute", "MeshFuture", api.DataplaneType})))
	})

	It("finds the item that a NACK without names meant", func() {
		g := newGlobal()
		g.Limits.NackBackoff = short
		g.put(timeout("a", 1), timeout("b", 1))
		down := script(g.start()).down()
		down.subscribe(api.MeshTimeoutType)
		down.nack(down.next(), "b is no good")
		a := down.next()
		Expect(a.GetResources()).To(ConsistOf(HaveField("Name", "a.default")))
		down.ack(a)
		down.nack(down.next(), "b is no good")
		Eventually(g.east).Should(HaveField("RejectedByPeer", ConsistOf(
			reconcile.Rejection{Item: reconcile.ItemID{Type: api.MeshTimeoutType, Name: "b.default"}, Reason: "b is no good"})))
	})

	It("merges the changes that come while a response is unanswered, whatever stale answers arrive", func() {
		g := newGlobal().start()
		down := script(g).down()
		down.subscribe(api.MeshTimeoutType)
		first := down.next()
		down.ack(&response{TypeUrl: first.GetTypeUrl(), Nonce: "stale"})
		g.put(timeout("a", 1))
		g.put(timeout("a", 2), timeout("b", 1))
		down.ack(first)
		Expect(down.next().GetResources()).To(HaveLen(2))
	})

	It("ends the link of a zone that sends a type which was not asked for", func() {
		g := newGlobal().start()
		up := script(g).up()
		Expect(up.stream.Send(answerWith("Mesh", parse(`{type: Mesh, name: shop}`)))).To(Succeed())
		Eventually(up.ended).Should(Receive(MatchError(ContainSubstring("not asked for"))))
		Expect(g.revision()).To(BeZero())
	})

	Describe("as the global", func() {
		var state atomic.Pointer[[]*api.Resource]
		var z *zone
		BeforeEach(func() {
			state.Store(new(timeouts("policy", 6)))
			kuma := &scriptedGlobal{up: subscribeAndIdle, down: func(stream grpc.BidiStreamingServer[request, response]) error {
				return answerAll(stream, *state.Load()...)
			}}
			z = newZone("east").start(kuma.start())
			Eventually(z.namesFrom(reconcile.GlobalPeer)).Should(HaveLen(6))
		})

		It("deletes what a whole first answer lacks", func() {
			state.Store(new(timeouts("policy", 5)))
			z.Restart()
			Eventually(z.namesFrom(reconcile.GlobalPeer)).Should(HaveLen(5))
		})

		It("holds a first answer that would delete most", func() {
			state.Store(new(timeouts("policy", 1)))
			z.Restart()
			Eventually(z.Status).Should(HaveField("RejectedHere", And(HaveLen(5), HaveEach(HaveField("Held", true)))))
			Expect(z.copies(reconcile.GlobalPeer)).To(HaveLen(6))
		})
	})

	It("counts what the peer holds of retired types", func() {
		route := parse(`{type: Mesh, name: legacy}`)
		route.Type = "TrafficRoute"
		kuma := &scriptedGlobal{up: subscribeAndIdle, down: func(stream grpc.BidiStreamingServer[request, response]) error { return answerAll(stream, route) }}
		Eventually(newZone("east").start(kuma.start()).Status).Should(HaveField("Retired", Equal(map[api.Type]int{"TrafficRoute": 1})))
	})
})
