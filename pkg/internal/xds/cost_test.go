package xds

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

// wire joins a stream and a model without goroutines, so that a test can count.
type wire struct {
	transport
	*stream
	proxy  *model
	unread []*push
}

func (w *wire) send(p *push) error {
	w.unread = append(w.unread, p)
	return nil
}

func (w *wire) step() {
	GinkgoHelper()
	Expect(w.stream.step(context.Background())).To(Succeed())
}

// stepIfWoken reports whether it was.
func (w *wire) stepIfWoken() bool {
	select {
	case <-w.wake:
		w.step()
		return true
	default:
		return false
	}
}

// answer has the proxy read what has been sent so far, and the stream take its requests.
func (w *wire) answer() (responses int) {
	unread := w.unread
	w.unread = nil
	for _, p := range unread {
		w.proxy.take(p)
	}
	for _, in := range w.proxy.outbox {
		Expect(w.take(message{input: in, known: true})).To(Succeed())
		w.step()
	}
	w.proxy.outbox = nil
	return len(unread)
}

// site is a zone whose proxies each call some of its services.
type site struct {
	store  store.Store
	server *Server
	wires  []*wire
}

func backendAt(service, host int) string {
	return fmt.Sprintf("{type: Dataplane, name: s%d, networking: {address: 10.0.%[1]d.%d, inbound: [{port: 80, tags: {kuma.io/service: s%[1]d, kuma.io/protocol: http}}]}}", service, host)
}

func meshWideTimeout(seconds int) string {
	return fmt.Sprintf("{type: MeshTimeout, name: all, spec: {to: [{targetRef: {kind: Mesh}, default: {http: {requestTimeout: %ds}}}]}}", seconds)
}

// newSite has proxy i call the services from i%2 on, so that only half of them call s0.
func newSite(proxies, outbounds int) *site {
	z := &site{store: memory.New(api.NewTypes())}
	var documents []string
	for service := range outbounds + 1 {
		documents = append(documents, backendAt(service, 1))
	}
	for i := range proxies {
		var list []string
		for service := i % 2; service < outbounds+i%2; service++ {
			list = append(list, fmt.Sprintf("{port: %d, tags: {kuma.io/service: s%d}}", 1000+service, service))
		}
		documents = append(documents, fmt.Sprintf("{type: Dataplane, name: p%d, networking: {address: 10.1.0.1, outbound: [%s]}}", i, strings.Join(list, ",")))
	}
	fixture.Put(z.store, documents...)
	z.server = NewServer(Config{Store: z.store, Zone: "east", OnConnection: func(ProxyStatus) {}, Logger: slog.New(slog.DiscardHandler)})
	for i := range proxies {
		w := &wire{transport: &delta{}, proxy: newModel(false)}
		w.proxy.takesAll = true
		w.stream = &stream{
			server: z.server, transport: w, key: api.Key{Type: api.DataplaneType, Mesh: "default", Name: fmt.Sprint("p", i)},
			log: z.server.config.Logger, wake: make(chan struct{}, 1),
		}
		z.server.attach(w.stream)
		w.resume()
		w.proxy.connect()
		z.wires = append(z.wires, w)
	}
	z.settle(z.wires...)
	Expect(z.server.Standing().Behind).To(BeEmpty())
	return z
}

func (z *site) write(documents ...string) api.Revision {
	fixture.Put(z.store, documents...)
	z.server.update(z.store.Snapshot())
	return z.server.catalog.revision
}

// work is what the zone has done for a change.
type work struct {
	woken, merges, encodes, responses int
}

func (z *site) settle(wires ...*wire) (done work) {
	merges, encodes := z.server.catalog.index.Merges(), z.server.catalog.encoder.Encodes()
	for _, w := range wires {
		if w.stepIfWoken() {
			done.woken++
		}
		for len(w.unread)+len(w.proxy.outbox) > 0 || w.stepIfWoken() {
			done.responses += w.answer()
		}
	}
	done.merges, done.encodes = z.server.catalog.index.Merges()-merges, z.server.catalog.encoder.Encodes()-encodes
	return done
}

func owedBy(laggard Laggard) (names []string) {
	for _, owed := range laggard.Owed {
		names = append(names, owed.Name)
	}
	return names
}

var _ = Describe("the cost of a change", func() {
	It("is, for an endpoint, one encoding and one response to each caller", func() {
		z := newSite(20, 5)
		z.write(backendAt(0, 2))
		Expect(z.settle(z.wires...)).To(Equal(work{woken: 10, encodes: 1, responses: 10}))
	})

	It("is, for a mesh-wide policy, one merge and one encoding for each service, and one response to each proxy", func() {
		z := newSite(20, 5)
		z.write(meshWideTimeout(1))
		Expect(z.settle(z.wires...)).To(Equal(work{woken: 20, merges: 6, encodes: 6, responses: 20}))
	})

	It("is no response and nothing to archive if a proxy's configuration comes out the same", func(ctx SpecContext) {
		z := newSite(2, 5)
		Expect(z.server.archive.flush(ctx)).To(Succeed())
		z.write(meshWideTimeout(15))
		Expect(z.settle(z.wires...)).To(Equal(work{woken: 2, merges: 6}))
		Expect(z.server.archive.unsaved).To(BeEmpty())
	})

	It("of an endpoint does not grow with the rest of a proxy's configuration", func() {
		cost := func(outbounds int) (allocations float64, lookups int) {
			z := newSite(1, outbounds)
			w, set := z.wires[0], z.wires[0].addresses["http:service:s0"].set
			versions := []*envoy.Resource{{Name: set.cluster, Version: "a"}, {Name: set.cluster, Version: "b"}}
			allocations = testing.AllocsPerRun(50, func() {
				versions[0], versions[1], set.resource = versions[1], versions[0], versions[0]
				w.endpointsMoved(set, 1)
				_ = w.stream.step(context.Background())
				_ = w.take(message{input: input{typ: eds, nonce: w.machine.sequence}, known: true})
				_ = w.stream.step(context.Background())
			})
			Expect(w.unread).To(HaveLen(51))
			counted := &countingSource{source: w.stream}
			_, done := w.machine.advanceEndpoints(counted, []string{set.cluster})
			Expect(done).To(BeTrue())
			return allocations, counted.lookups
		}
		few, _ := cost(2)
		many, lookups := cost(100)
		Expect([]float64{few, many}).To(HaveEach(BeNumerically("<=", 10)))
		Expect(lookups).To(Equal(1))
	})
})

type countingSource struct {
	source
	lookups int
}

func (c *countingSource) endpoints(cluster string) *envoy.Resource {
	c.lookups++
	return c.source.endpoints(cluster)
}

var _ = Describe("endpoints that keep changing", func() {
	It("do not keep a policy from being live, and are not called live themselves", func() {
		z := newSite(1, 3)
		w := z.wires[0]
		edit := z.write(meshWideTimeout(1), backendAt(0, 2))
		w.stepIfWoken()
		for host := 3; host < 6; host++ {
			// The proxy is built again each time too, and comes out the same.
			moved := z.write(backendAt(0, host), fmt.Sprintf("{type: MeshTrafficPermission, name: idle%d, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}", host))
			w.stepIfWoken()
			Expect(z.server.Acknowledged(w.key)).To(BeNumerically("<", moved-1))
			w.answer()
			Expect(z.server.Acknowledged(w.key)).To(SatisfyAll(BeNumerically(">=", edit), Equal(moved-1)))
			w.stepIfWoken()
		}
	})

	It("cost a proxy that does not answer one response, and say what it lacks", func() {
		z := newSite(2, 3)
		silent, other := z.wires[0], z.wires[1]
		for host := 2; host < 40; host++ {
			z.write(backendAt(1+host%2, host), backendAt(3, host))
			silent.stepIfWoken()
			Expect(z.settle(other).responses).To(Equal(1))
		}
		Expect([]int{len(silent.unread), len(silent.debts), len(silent.moved)}).To(Equal([]int{1, 1, 2}))
		Expect(z.server.Explain().Behind).To(ConsistOf(WithTransform(owedBy, ConsistOf("s1", "s2"))))
		Expect(z.settle(silent).responses).To(Equal(2))
		Expect(versionsOf(silent.proxy.active[eds])).To(HaveKeyWithValue("http:service:s2", other.proxy.active[eds]["http:service:s2"].Version))
	})

	It("wait for their turn once the saved ones are used up, and then go together", func() {
		z := newSite(1, 3)
		w := z.wires[0]
		z.server.turns = turns{gap: time.Hour, next: time.Now()}
		z.write(backendAt(0, 2))
		z.write(backendAt(1, 2))
		Expect(z.settle(w).responses).To(BeZero())
		Expect(w.lookAgainAt).To(Equal(z.server.turns.next))
		Expect(z.server.Standing().Behind).To(HaveLen(1))
		w.turn = time.Now()
		w.step()
		Expect(w.unread).To(ConsistOf(WithTransform(func(p *push) int { return len(p.changed) }, Equal(2))))
	})

	It("have turns saved up for two changes that concern every proxy", func() {
		now, given := time.Now(), turns{gap: time.Millisecond}
		for range 2*5000 - 1 {
			given.take(now, 5000, false)
		}
		Expect(given.take(now, 5000, true)).To(BeTemporally("==", now))
		Expect(given.take(now, 5000, false)).To(BeTemporally("==", now.Add(time.Millisecond)))
		Expect(given.take(now, 5000, true)).To(BeTemporally("==", now.Add((1+slowdown)*time.Millisecond)), "and give way to builds after that")
	})

	It("are charged to a proxy that is offline, if it uses them", func() {
		z := newSite(2, 2)
		z.server.detach(z.wires[1].stream)
		z.write(backendAt(0, 2))
		z.write(backendAt(2, 2))
		z.write(meshWideTimeout(1))
		z.settle(z.wires[0])
		Expect(z.server.Explain().Behind).To(ConsistOf(WithTransform(owedBy, Equal([]string{"s2", "all"}))))
		z.server.absent.forget(z.wires[1].key)
		Expect(z.server.absent.watchers).To(BeEmpty())
	})

	It("leave the ledger bounded, and a debt its causes", func() {
		z := newSite(1, 2)
		z.write(backendAt(0, 2))
		z.wires[0].stepIfWoken()
		for revision := z.server.catalog.revision + 1; revision < 3*keptWrites; revision++ {
			z.server.record(update{since: revision, through: revision}, []write{{topics: z.wires[0].topics[0]}})
		}
		Expect(len(z.server.ledger.causes)).To(BeNumerically("<=", 2*keptWrites))
		Expect(z.server.ledger.byTopic).To(HaveEach(HaveLen(len(z.server.ledger.causes))))
		Expect(z.server.Explain().Behind).To(ConsistOf(WithTransform(owedBy, Equal([]string{"s0"}))))
	})
})

var _ = Describe("what is kept of a proxy", func() {
	It("does not include the list of its extensions", func() {
		first := messageOf(&discoveryv3.DeltaDiscoveryRequest{Node: &corev3.Node{Id: "default.web", Extensions: []*corev3.Extension{{}}}})
		Expect(first.node.GetId()).To(Equal("default.web"))
		Expect(first.node.GetExtensions()).To(BeEmpty())
	})

	It("is read back from the archive", func(ctx SpecContext) {
		z := newSite(1, 3)
		w := z.wires[0]
		Expect(z.server.archive.flush(ctx)).To(Succeed())
		Expect(differ(w.target, newArchive(z.server.config, envoy.NewEncoder()).get(w.key, "").good)).To(BeFalse())
	})
})
