package mux_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/internal/faultproxy"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

type (
	request  = discoveryv3.DeltaDiscoveryRequest
	response = discoveryv3.DeltaDiscoveryResponse
)

// A timer of this length never fires in a spec, and one that is short is meant to.
const (
	never = time.Hour
	short = 20 * time.Millisecond
	// deadline is short too, but leaves a loaded machine time for a handshake.
	deadline = 2 * time.Second
)

func TestMux(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultEventuallyPollingInterval(2 * time.Millisecond)
	RunSpecs(t, "mux")
}

// Every spec ends with the goroutines that it began with.
var _ = BeforeEach(func() {
	DeferCleanup(expectNoLeak, goleak.IgnoreCurrent())
})

func expectNoLeak(before goleak.Option) {
	Eventually(func() error {
		return goleak.Find(before, goleak.IgnoreAnyFunction("github.com/onsi/ginkgo/v2/internal.(*Suite).runNode"))
	}).Should(Succeed())
}

func parse(text string) *api.Resource {
	GinkgoHelper()
	reader := manifest.NewReader(api.NewTypes(), manifest.Options{})
	Expect(reader.Read("spec", strings.NewReader(text))).To(Succeed())
	Expect(reader.Documents()).To(HaveLen(1), "%v", reader.Diagnostics())
	return reader.Documents()[0].Resource.Clone()
}

func timeout(name string, seconds int) *api.Resource {
	return parse(fmt.Sprintf(`{type: MeshTimeout, name: %s, spec: {targetRef: {kind: Mesh},
		to: [{targetRef: {kind: MeshService, name: web}, default: {idleTimeout: %ds}}]}}`, name, seconds))
}

func timeouts(prefix string, count int) []*api.Resource {
	template, all := timeout(prefix, 1), make([]*api.Resource, count)
	for i := range all {
		all[i] = template.Clone()
		all[i].Name = fmt.Sprint(prefix, "-", i)
	}
	return all
}

func service(name string) *api.Resource {
	return parse(`{type: MeshService, name: ` + name + `, spec: {ports: [{port: 80}]}}`)
}

// invalid can be stored, but no receiver takes it.
func invalid(r *api.Resource) *api.Resource {
	r.Labels["bad label"] = "x"
	return r
}

func supportedBut(missing ...string) features.Features {
	set := features.Supported()
	for _, name := range missing {
		delete(set, name)
	}
	return set
}

// side is what a global and a zone have in common. Its Config may be changed before the start.
type side struct {
	mux.Config
	metrics *prometheus.Registry
}

func newSide(filter reconcile.ResourceFilter, mapper reconcile.ResourceMapper, callback func(store.Store) reconcile.SyncCallback) side {
	s, metrics := memory.New(api.NewTypes()), prometheus.NewRegistry()
	return side{metrics: metrics, Config: mux.Config{
		Store: s, Generator: reconcile.NewSnapshotGenerator(s, filter, mapper), Callback: callback(s), Registerer: metrics,
		Limits: mux.Limits{NackBackoff: never, ReconnectBackoff: short, MaxBackoff: 5 * short}, Logger: slog.New(slog.NewTextHandler(GinkgoWriter, nil)),
	}}
}

func (s *side) change(deleted []*api.Resource, written ...*api.Resource) {
	GinkgoHelper()
	Expect(s.Store.Update(context.Background(), func(tx store.Tx) error {
		for _, r := range deleted {
			tx.Delete(r.Key)
		}
		for _, r := range written {
			if _, err := tx.Put(r); err != nil {
				return err
			}
		}
		return nil
	})).Error().NotTo(HaveOccurred())
}

func (s *side) put(resources ...*api.Resource)    { s.change(nil, resources...) }
func (s *side) remove(resources ...*api.Resource) { s.change(resources) }
func (s *side) revision() api.Revision            { return s.Store.Snapshot().Cursor().Revision }

// copies returns the resources that came from a peer.
func (s *side) copies(peer string) []*api.Resource {
	return slices.Collect(s.Store.Snapshot().From(peer))
}

func (s *side) namesFrom(peer string) func() []string {
	return func() (names []string) {
		for _, r := range s.copies(peer) {
			names = append(names, r.DisplayName())
		}
		return names
	}
}

// metric sums a counter or gauge over its labels.
func (s *side) metric(name string) func() float64 {
	return func() (sum float64) {
		families, err := s.metrics.Gather()
		Expect(err).NotTo(HaveOccurred())
		for _, family := range families {
			for _, sample := range family.GetMetric() {
				if family.GetName() == name {
					sum += sample.GetCounter().GetValue() + sample.GetGauge().GetValue()
				}
			}
		}
		return sum
	}
}

// background runs a task until the spec ends or the returned function is called.
func background(task func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- task(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		Eventually(done).Should(Receive(BeNil()))
	})
	DeferCleanup(stop)
	return stop
}

func listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	return listener
}

type global struct {
	side
	*mux.Server
	// hooks has the settings beyond Config.
	hooks   mux.ServerConfig
	address string
}

func newGlobal() *global {
	g := &global{side: newSide(reconcile.GlobalProvidedFilter, reconcile.GlobalResourceMapper(api.NewTypes()), reconcile.GlobalSyncCallback)}
	g.Generator.ShareVerdicts(audience.IsAlikeForZones)
	return g
}

func (g *global) start() *global {
	listener := listen()
	g.hooks.Config = g.Config
	g.Server, g.address = mux.NewServer(g.hooks), listener.Addr().String()
	background(func(ctx context.Context) error { return g.Serve(ctx, listener) })
	return g
}

func (g *global) east() mux.Status {
	status, _ := g.Zone("east")
	return status
}

func (g *global) proxy() *faultproxy.Proxy {
	proxy, err := faultproxy.Start(g.address)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(proxy.Close)
	return proxy
}

type zone struct {
	side
	*mux.Client
	name  string
	admin mux.AdminHandler
	track mux.Tracker
	wire  wire
	stop  func()
}

func newZone(name string) *zone {
	return &zone{name: name, side: newSide(reconcile.ZoneProvidedFilter, reconcile.ZoneResourceMapper(name), reconcile.ZoneSyncCallback)}
}

func (z *zone) start(address string) *zone {
	z.metrics = prometheus.NewRegistry()
	z.Registerer = z.metrics
	z.Client = mux.NewClient(mux.ClientConfig{Config: z.Config, Zone: z.name, Admin: z.admin, Track: z.track, Dial: func(options ...grpc.DialOption) (*grpc.ClientConn, error) {
		return dial(address, append(options, grpc.WithStreamInterceptor(z.wire.intercept))...)
	}})
	z.stop = background(z.Run)
	return z
}

func dial(address string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
}

// settle waits until each end has answered all that the other has.
func settle(g *global, z *zone) {
	GinkgoHelper()
	Eventually(func(expect Gomega) {
		atGlobal, _ := g.Zone(z.name)
		for end, status := range map[*side]mux.Status{&g.side: atGlobal, &z.side: z.Status()} {
			expect.Expect(status).To(And(HaveField("Connected", true), HaveField("Synced", true), HaveField("Received", true),
				HaveField("Acknowledged", end.revision())))
		}
	}).Should(Succeed())
}

// wire counts what passes a zone's streams, in either direction.
type wire struct {
	mu sync.Mutex
	traffic
}

type traffic struct {
	Listed, Items, Removals int
}

// take returns the traffic since the last call.
func (w *wire) take() (t traffic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t, w.traffic = w.traffic, traffic{}
	return t
}

func (w *wire) count(message any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch m := message.(type) {
	case *request:
		w.Listed += len(m.GetInitialResourceVersions())
	case *response:
		w.Items, w.Removals = w.Items+len(m.GetResources()), w.Removals+len(m.GetRemovedResources())
	}
}

func (w *wire) intercept(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	return tappedStream{stream, w}, err
}

type tappedStream struct {
	grpc.ClientStream
	wire *wire
}

func (s tappedStream) SendMsg(message any) error {
	s.wire.count(message)
	return s.ClientStream.SendMsg(message)
}

func (s tappedStream) RecvMsg(message any) error {
	defer s.wire.count(message)
	return s.ClientStream.RecvMsg(message)
}
