package mux_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/reconcile"
)

var _ = Describe("A link", func() {
	var g *global
	var z *zone
	stalled := func(text string) OmegaMatcher {
		return And(HaveField("Connected", false), HaveField("Stalled", true), HaveField("Error", ContainSubstring(text)))
	}
	// answering opens an upward stream that does all that it should.
	answering := func(scripted *scriptedZone) {
		up := scripted.up()
		background(func(ctx context.Context) error {
			for {
				select {
				case r := <-up.messages:
					if r.GetResponseNonce() == "" {
						_ = up.stream.Send(answerWith(r.GetTypeUrl())) // the spec may have ended the link
					}
				case <-ctx.Done():
					return nil
				}
			}
		})
	}
	BeforeEach(func() { g, z = newGlobal(), newZone("east") })

	DescribeTable("ends on the global when the zone closes one stream cleanly", func(closeUp bool) {
		scripted := script(g.start())
		up, down := scripted.up(), scripted.down()
		down.subscribe(api.MeshType)
		down.next()
		up.next()
		closed := grpc.ClientStream(down.stream)
		if closeUp {
			closed = up.stream
		}
		Expect(closed.CloseSend()).To(Succeed())
		Eventually(up.ended).Should(Receive(beRefusal(codes.Unavailable, "closed a stream")))
		Eventually(down.ended).Should(Receive(beRefusal(codes.Unavailable, "closed a stream")))
	}, Entry("the upward one", true), Entry("the downward one", false))

	DescribeTable("is made anew, and gets the next change, when the global closes one stream cleanly", func(closeUp bool) {
		var links atomic.Int64
		kuma := &scriptedGlobal{
			up: func(stream grpc.BidiStreamingServer[response, request]) error {
				if links.Add(1) == 1 && closeUp {
					return stream.Send(&request{TypeUrl: string(api.DataplaneType)})
				}
				return subscribeAndIdle(stream)
			},
			down: func(stream grpc.BidiStreamingServer[request, response]) error {
				switch {
				case links.Load() > 1:
					return answerAll(stream, timeout("next", 1))
				case closeUp:
					return answerAll(stream)
				default:
					return nil
				}
			},
		}
		Eventually(z.start(kuma.start()).namesFrom(reconcile.GlobalPeer)).Should(ConsistOf("next"))
	}, Entry("the upward one", true), Entry("the downward one", false))

	Describe("stalls", func() {
		BeforeEach(func() { g.Limits.ResponseTimeout = deadline })

		It("on one unanswered response, however well other types flow", func() {
			scripted := script(g.start())
			answering(scripted)
			down := scripted.down()
			down.subscribe(api.MeshType)
			down.next()
			down.subscribe(api.MeshTimeoutType)
			seconds := 0
			Eventually(func() mux.Status {
				select {
				case r := <-down.messages:
					_ = down.stream.Send(&request{TypeUrl: r.GetTypeUrl(), ResponseNonce: r.GetNonce()}) // until the link ends
					seconds++
					g.put(timeout("busy", seconds))
				default:
				}
				return g.east()
			}).Should(And(stalled("acknowledge"), HaveField("LastProgress", Not(BeZero()))))
		})

		It("on a zone that opens only one stream", func() {
			answering(script(g.start()))
			Eventually(g.east).Should(stalled("second stream"))
		})

		It("on a zone that promises health checks and makes none", func() {
			g.Limits.ResponseTimeout, g.Limits.HealthCheckInterval = never, short
			script(g.start(), features.MetadataKey, features.ZonePingHealth).down()
			Eventually(g.east).Should(stalled("no health check"))
		})

		It("on a global that never answers", func() {
			z.Limits.ResponseTimeout = deadline
			silent := &scriptedGlobal{up: func(stream grpc.BidiStreamingServer[response, request]) error {
				<-stream.Context().Done()
				return nil
			}}
			Eventually(z.start(silent.start()).Status).Should(stalled("did not answer"))
		})
	})

	It("has health checks as often as the global asks", func() {
		g.Limits.HealthCheckInterval = deadline / 2
		settle(g.start(), z.start(g.address))
		Eventually(g.east).Should(HaveField("LastHealthCheck", Not(BeZero())))
		first := g.east().LastHealthCheck
		Eventually(g.east).Should(HaveField("LastHealthCheck", BeTemporally(">", first)))
	})

	It("replaces a dead connection, whose clean-up leaves the new one alone", func() {
		departures := make(chan string, 10)
		g.hooks.OnDisconnect = func(_ string, status mux.Status) { departures <- status.Error }
		proxy := g.start().proxy()
		settle(g, z.start(proxy.Address()))
		proxy.Strand()
		Eventually(departures).Should(Receive(HavePrefix("replaced by a newer connection")))
		g.put(timeout("slow", 1))
		settle(g, z)
		Expect(z.copies(reconcile.GlobalPeer)).To(HaveLen(1))
		Expect(departures).NotTo(Receive())
	})

	DescribeTable("registers a zone once", func(open func(*scriptedZone) (upStream, downStream)) {
		var registered atomic.Int64
		g.hooks.OnConnect = func(context.Context, string, mux.Status) error { registered.Add(1); return nil }
		up, down := open(script(g.start()))
		down.subscribe(api.MeshType)
		Expect(down.next().GetTypeUrl()).To(Equal("Mesh"))
		Expect(up.next().GetNode().GetId()).To(Equal("global"))
		Expect(registered.Load()).To(BeEquivalentTo(1))
	},
		Entry("when its streams open at once", func(z *scriptedZone) (upStream, downStream) { return z.up(), z.down() }),
		Entry("when the upward one is first", func(z *scriptedZone) (upStream, downStream) {
			up := z.up()
			up.next()
			Eventually(g.east).Should(HaveField("Connected", true))
			return up, z.down()
		}),
		Entry("when the downward one is first", func(z *scriptedZone) (upStream, downStream) {
			down := z.down()
			Eventually(g.east).Should(HaveField("Connected", true))
			return z.up(), down
		}),
	)

	Describe("that is refused", func() {
		var attempts atomic.Int64
		BeforeEach(func() {
			attempts.Store(0)
			g.hooks.Authenticate = func(context.Context, string) (context.Context, error) {
				attempts.Add(1)
				return nil, errors.New("not today")
			}
			g.start()
		})

		It("is tried again at once, and then only after the backoff", func() {
			z.Limits.ReconnectBackoff, z.Limits.MaxBackoff = never, never
			z.start(g.address)
			Eventually(attempts.Load).Should(BeEquivalentTo(2))
			Consistently(attempts.Load, 15*short).Should(BeEquivalentTo(2))
			Expect(z.Status().Error).To(Equal("not today"))
		})

		It("is never given up", func() {
			z.start(g.address)
			Eventually(attempts.Load).Should(BeNumerically(">", 6))
		})
	})

	It("comes up as soon as the global can be reached, without waiting out the backoff", func() {
		z.Limits.ReconnectBackoff, z.Limits.MaxBackoff = never, never
		proxy := g.start().proxy()
		proxy.Redirect("")
		Eventually(z.start(proxy.Address()).Status).Should(HaveField("Error", Not(BeEmpty())))
		Consistently(z.Status, 10*short).Should(HaveField("Connected", false))
		proxy.Redirect(g.address)
		settle(g, z)
	})

	It("converges through cuts in mid-sync, and leaves no goroutine on a global that lives on", func() {
		z.admin = func(context.Context, mux.AdminQuery) ([]byte, error) { return nil, nil }
		proxy := g.start().proxy()
		settle(g, z.start(proxy.Address()))
		z.stop()
		Eventually(g.east).Should(HaveField("Connected", false))
		before := goleak.IgnoreCurrent()
		z.start(proxy.Address())
		for round := 1; round <= 15; round++ {
			Eventually(z.Status).Should(HaveField("Connected", true))
			g.change(timeouts("down", round*10-10), timeouts("down", round*10)[round*5:]...)
			z.put(timeouts("up", round)...)
			proxy.Cut()
			Eventually(z.metric("kds_links_total")).Should(BeNumerically(">", round))
		}
		settle(g, z)
		Expect([]int{len(z.copies(reconcile.GlobalPeer)), len(g.copies("east"))}).To(Equal([]int{75, 15}))
		z.stop()
		expectNoLeak(before)
	})

	It("does not keep the global from stopping while its handshake is silent", func() {
		listener := listen()
		stop := background(func(ctx context.Context) error {
			return mux.NewServer(mux.ServerConfig{Config: g.Config}).Serve(ctx, listener)
		})
		silent, err := net.Dial("tcp", listener.Addr().String())
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(silent.Close)
		Expect(silent.Read(make([]byte, 1))).To(Equal(1), "the global's settings show that it has begun")
		stop()
	})

	It("says what to set when the ends have different message limits", func() {
		z.Limits.MaxMessageSize = smallMessage
		g.put(largeSecret("large"))
		Eventually(z.start(g.start().address).Status).Should(HaveField("Error", MatchRegexp(`16384\); set --max-message-size alike`)))
	})

	It("carries a watermark past the message limit with fewer exceptions, and lowered for the others", func() {
		g.Limits.MaxMessageSize, z.Limits.MaxMessageSize = smallMessage, smallMessage
		z.track = func(ctx context.Context, stored <-chan mux.Stored, watermarks chan<- mux.Watermark) {
			watermark := mux.Watermark{Through: (<-stored).Through, Exceptions: make([]mux.Exception, mux.MaxExceptions)}
			for i := range watermark.Exceptions {
				watermark.Exceptions[i] = mux.Exception{Through: 1, Reason: strings.Repeat("x", 1000)}
			}
			select {
			case watermarks <- watermark:
			case <-ctx.Done():
			}
		}
		g.put(timeout("first", 1))
		g.put(timeout("second", 1))
		settle(g.start(), z.start(g.address))
		Eventually(g.east).Should(HaveField("Watermark", And(HaveField("Through", BeEquivalentTo(1)), HaveField("Exceptions", HaveLen(12)), HaveField("Omitted", 88))))
		Expect(g.metric("kds_links_total")()).To(Equal(1.0))
	})

	It("fails an oversized admin output at once, with size and limit, and goes on", func(ctx SpecContext) {
		z.Limits.MaxMessageSize = smallMessage
		z.admin = func(_ context.Context, query mux.AdminQuery) ([]byte, error) {
			if query.Output == mux.ConfigDump {
				return make([]byte, 20_000), nil
			}
			return []byte(query.Proxy.Name), nil
		}
		settle(g.start(), z.start(g.address))
		ask := func(output mux.AdminOutput) ([]byte, error) {
			return g.QueryAdmin(ctx, "east", mux.AdminQuery{Proxy: api.Key{Name: "web"}, Output: output})
		}
		Eventually(func() error { _, err := ask(mux.ConfigDump); return err }).Should(MatchError(MatchRegexp("20000 bytes.*16384")))
		Eventually(ask).WithArguments(mux.Stats).Should(BeEquivalentTo("web"))
		g.put(timeout("slow", 1))
		settle(g, z)
		Expect(g.metric("kds_links_total")()).To(Equal(1.0))
	})
})
