package mux_test

import (
	"fmt"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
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

	Describe("as a zone that is new to the global", func() {
		var g *global
		zoneRecord := func(name string, enabled bool) *api.Resource {
			return parse(fmt.Sprintf(`{type: Zone, name: %s, enabled: %t}`, name, enabled))
		}
		// Lanes are answered in the order of subscription, so a Mesh that comes first shows that services wait.
		subscribe := func() downStream {
			down := script(g).down()
			down.subscribe(api.MeshServiceType)
			down.subscribe(api.MeshType)
			return down
		}
		BeforeEach(func() {
			g = newGlobal()
			g.Limits.MaxBackoff = never
			g.put(zoneRecord("east", true), zoneRecord("west", true), zoneRecord("disabled", false))
		})

		It("gets no services until every other zone has sent its own, be they none", func() {
			g.put(zoneRecord("empty", true))
			g.start()
			down := subscribe()
			Expect(down.next().GetTypeUrl()).To(Equal("Mesh"))
			Eventually(g.east).Should(And(HaveField("AwaitedZones", ConsistOf("empty", "west")), HaveField("Unsent", BeEmpty())))

			west := newZone("west")
			west.put(service("web"))
			west.start(g.address)
			Eventually(g.east).Should(HaveField("AwaitedZones", ConsistOf("empty")))
			newZone("empty").start(g.address)
			Expect(down.next().GetResources()).To(ConsistOf(HaveField("Name", HavePrefix("web"))))
			Eventually(g.east).Should(HaveField("AwaitedZones", BeEmpty()))
		})

		It("does not wait forever", func() {
			g.Limits.MaxBackoff = 5 * short
			g.start()
			Eventually(subscribe().messages).Should(Receive(HaveField("TypeUrl", "MeshService")))
		})

		It("goes on waiting over a new link", func() {
			east := newZone("east")
			east.Features = supportedBut(features.Batches)
			east.start(g.start().address)
			Eventually(g.east).Should(HaveField("Received", true))
			east.stop()
			Expect(subscribe().next().GetTypeUrl()).To(Equal("Mesh"))
		})

		It("does not wait if it has batches, nor once it is known", func() {
			east := newZone("east").start(g.start().address)
			settle(g, east)
			east.stop()
			Expect(subscribe().next().GetTypeUrl()).To(Equal("MeshService"))
		})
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
