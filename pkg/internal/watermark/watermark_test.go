package watermark_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/pin"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/pkg/internal/watermark"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestWatermark(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultEventuallyPollingInterval(2 * time.Millisecond)
	RunSpecs(t, "watermark")
}

const everything = api.Revision(1 << 40)

// proxies stands as a spec says.
type proxies struct {
	mu       sync.Mutex
	standing xds.Standing
	changed  broadcast.Signal
}

func (p *proxies) stand(through api.Revision, behind ...xds.Laggard) {
	defer p.changed.Notify()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.standing = xds.Standing{Through: through, Behind: behind}
}

func (p *proxies) Standing() xds.Standing {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.standing
}

func (p *proxies) Explain() xds.Standing                   { return p.Standing() }
func (*proxies) Tally(_, _ api.Revision) (xds.Tally, bool) { return xds.Tally{Proxies: 5}, true }
func (*proxies) Proxy(api.Key) (xds.ProxyStatus, bool)     { return xds.ProxyStatus{}, true }
func (p *proxies) Changed() <-chan struct{}                { return p.changed.Next() }
func (*proxies) Serves(string) bool                        { return true }

func laggard(mesh, name string, since api.Revision, state rest.State) xds.Laggard {
	return xds.Laggard{Key: api.Key{Type: api.DataplaneType, Mesh: mesh, Name: name}, Since: since, State: state}
}

func background(task func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = task(ctx) })
	stop = func() { cancel(); running.Wait() }
	DeferCleanup(stop)
	return stop
}

func put(s store.Store, r *api.Resource) api.Revision {
	GinkgoHelper()
	revision, err := s.Update(context.Background(), func(tx store.Tx) error { _, err := tx.Put(r); return err })
	Expect(err).NotTo(HaveOccurred())
	return revision
}

func secret(name, labels string) *api.Resource {
	return fixture.Parse(fmt.Sprintf("{type: Secret, name: %s, data: YQ==, labels: {%s}}", name, labels))[0]
}

// expired makes a query answer at once.
func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func head(s store.Store) api.Revision { return s.Snapshot().Cursor().Revision }

func zoneIs(state rest.State) OmegaMatcher {
	return ConsistOf(And(HaveField("Name", ""), HaveField("State", state)))
}

var _ = Describe("the watermark", func() {
	var (
		global     *watermark.Global
		east       *watermark.Zone
		fleet      *proxies
		controller *progress.Mark
		metrics    *prometheus.Registry
		connect    func()
		disconnect func()
	)
	behind := func(revision api.Revision, mesh string) func() []rest.Laggard {
		return func() []rest.Laggard { return global.Behind(revision, mesh) }
	}
	// write returns once the zone has stored a new resource.
	write := func(r *api.Resource) api.Revision {
		GinkgoHelper()
		revision := put(global.Store, r)
		Eventually(func() api.Revision { status, _ := global.Links.Zone("east"); return status.Acknowledged }).Should(Equal(revision))
		return revision
	}
	reports := func() float64 {
		families, err := metrics.Gather()
		Expect(err).NotTo(HaveOccurred())
		for _, family := range families {
			if family.GetName() == "kds_watermarks_total" {
				return family.GetMetric()[0].GetCounter().GetValue()
			}
		}
		return -1
	}

	BeforeEach(func() {
		up, down, log := memory.New(api.NewTypes()), memory.New(api.NewTypes()), slog.New(slog.NewTextHandler(GinkgoWriter, nil))
		metrics = prometheus.NewRegistry()
		put(up, &api.Resource{Key: api.Key{Type: api.ZoneType, Name: "east"}, Spec: &systempb.Zone{}})
		server := mux.NewServer(mux.ServerConfig{Config: mux.Config{
			Store: up, Generator: reconcile.NewSnapshotGenerator(up, reconcile.GlobalProvidedFilter, nil), Callback: reconcile.GlobalSyncCallback(up),
			Logger: log, Registerer: metrics, Limits: mux.Limits{NackBackoff: 10 * time.Millisecond, MaxBackoff: 20 * time.Millisecond},
		}})
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		background(func(ctx context.Context) error { return server.Serve(ctx, listener) })
		fleet, controller = &proxies{}, &progress.Mark{}
		fleet.stand(everything)
		global = &watermark.Global{Store: up, Links: server}
		east = &watermark.Zone{Name: "east", Store: down, Proxies: fleet}
		connect = func() {
			disconnect = background(mux.NewClient(mux.ClientConfig{
				Config: mux.Config{
					Store: pin.Synced(down), Generator: reconcile.NewSnapshotGenerator(down, func(store.Reader, reconcile.Peer, *api.Resource) bool { return false }, nil),
					Callback: reconcile.ZoneSyncCallback(pin.Synced(down)), Logger: log,
				},
				Zone: "east", Track: east.Track,
				Dial: func(options ...grpc.DialOption) (*grpc.ClientConn, error) {
					return grpc.NewClient(listener.Addr().String(), append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
				},
			}).Run)
		}
	})

	It("costs one report per change, and none for a revision that does not concern the zone", func(ctx SpecContext) {
		Expect(global.Behind(1, "")).To(zoneIs(rest.Offline))
		connect()
		Expect(global.Wait(ctx, 1, "")).To(BeEmpty())
		before := reports()
		Expect(global.Wait(ctx, write(secret("here", "")), "")).To(BeEmpty())
		Expect(global.Wait(ctx, write(secret("elsewhere", `to-zone.kds/west: "true"`)), "")).To(BeEmpty())
		Consistently(reports).Should(Equal(before + 1))
	}, SpecTimeout(time.Minute))

	It("waits until the zone has worked out whom a change concerns", func() {
		connect()
		fleet.stand(head(east.Store))
		revision := write(secret("a", ""))
		Consistently(behind(revision, "")).Should(zoneIs(rest.Pending))
		fleet.stand(everything)
		Eventually(behind(revision, "")).Should(BeEmpty())
	})

	It("waits for what a controller derives, and for the proxies that that concerns", func() {
		east.Controllers = progress.Controllers{controller}
		connect()
		revision := write(secret("a", ""))
		Consistently(behind(revision, "")).Should(zoneIs(rest.Pending))
		derived := put(east.Store, secret("derived", ""))
		fleet.stand(everything, laggard("default", "web", derived, rest.Pending))
		controller.Advance(derived, derived)
		Eventually(behind(revision, "")).Should(ConsistOf(HaveField("Name", "web")))
	})

	It("holds an exception only against later revisions and its own mesh", func(ctx SpecContext) {
		connect()
		write(secret("a", ""))
		first := write(secret("elsewhere", `to-zone.kds/west: "true"`))
		Eventually(behind(first, "")).Should(BeEmpty())
		fleet.stand(everything, laggard("shop", "web", head(east.Store)+1, rest.Rejected))
		second := write(secret("b", ""))
		Expect(global.Wait(ctx, second, "")).To(ConsistOf(rest.Laggard{Zone: "east", Type: api.DataplaneType, Mesh: "shop", Name: "web", State: rest.Rejected}))
		Expect(global.Behind(first, "")).To(BeEmpty())
		Expect(global.Behind(second, "default")).To(BeEmpty())
	}, SpecTimeout(time.Minute))

	It("is bounded, and folds the exceptions that it cannot name", func() {
		many := []xds.Laggard{laggard("default", "slow", 1, rest.Pending)}
		for i := range mux.MaxExceptions {
			many = append(many, laggard("shop", fmt.Sprint("web-", i), 1, rest.Offline))
		}
		fleet.stand(everything, many...)
		connect()
		revision := write(secret("a", ""))
		Eventually(behind(revision, "shop")).Should(And(HaveLen(81), ContainElement(HaveField("Reason", "20 more of its proxies"))))
		Expect(global.Behind(revision, "default")).To(ConsistOf(HaveField("Reason", HavePrefix("1 more"))))
		Expect(global.Behind(revision, "other")).To(BeEmpty())
	})

	It("is lowered for exceptions that do not fit even then", func() {
		var many []xds.Laggard
		for i := range mux.MaxExceptions + 1 {
			many = append(many, laggard(fmt.Sprint("mesh-", i), "web", 1, rest.Offline))
		}
		fleet.stand(everything, many...)
		connect()
		Eventually(behind(write(secret("a", "")), "other")).Should(ConsistOf(HaveField("Reason", HavePrefix("1 more"))))
	})

	Describe("of a resource", func() {
		progressOf := func(name string, skipOffline bool) func() (rest.Progress, error) {
			return func() (rest.Progress, error) {
				return global.Progress(expired(), rest.ProgressQuery{Resources: []api.Key{secret(name, "").Key}, SkipOffline: skipOffline})
			}
		}
		isDone := HaveField("State", BeElementOf(rest.Synced, rest.Unaffected))

		It("is held only by the exceptions that name it, however many they are", func() {
			var many []xds.Laggard
			for i := range 3 * mux.MaxExceptions {
				rejecting := laggard("default", fmt.Sprint("web-", i), 1, rest.Rejected)
				rejecting.Arrears = xds.Arrears{IsTraced: true, Owed: []xds.Owed{{Cause: rest.Cause{Key: secret("bad", "").Key}, Since: 1}}}
				many = append(many, rejecting)
			}
			fleet.stand(everything, many...)
			connect()
			write(secret("bad", ""))
			write(secret("good", ""))
			Eventually(progressOf("good", false)).Should(isDone)
			Expect(progressOf("bad", false)()).To(And(HaveField("State", rest.Rejected), HaveField("Final", true)))
			Expect(global.Matrix(expired(), watermark.MatrixQuery{Type: api.SecretType, Limit: 5})).To(HaveField("Rows", HaveExactElements(
				HaveField("Cells", ConsistOf(rest.MatrixCell{Zone: "east", State: rest.Rejected, Behind: len(many)})),
				And(HaveField("Done", 1), HaveField("Cells", BeEmpty())))))
		})

		It("does not hold an earlier rejection against the write that may mend it", func() {
			rejecting := laggard("default", "web", 1, rest.Rejected)
			rejecting.Arrears = xds.Arrears{IsTraced: true, Owed: []xds.Owed{{Cause: rest.Cause{Key: secret("bad", "").Key}, Since: 1}}}
			fleet.stand(everything, rejecting)
			connect()
			write(secret("bad", ""))
			Eventually(progressOf("bad", false)).Should(HaveField("State", rest.Rejected))
			fleet.stand(head(east.Store), rejecting)
			write(secret("bad", "mended: maybe"))
			Consistently(progressOf("bad", false)).Should(HaveField("State", rest.Pending))
		})

		It("is not live while it is pinned, nor after the release until the proxies have it", func(ctx SpecContext) {
			timeout := fixture.Parse("{type: MeshTimeout, name: slow, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}]}}")[0]
			request := pin.Request{Writer: &writes.Writer{Store: east.Store, Zone: "east"}}
			connect()
			write(timeout)
			revision := write(secret("a", ""))
			Expect(request.Absent(ctx, timeout.Key)).Error().NotTo(HaveOccurred())
			fleet.stand(everything)
			Eventually(func() []rest.Laggard { return global.Wait(ctx, revision, "") }).Should(zoneIs(rest.Pinned))
			Expect(global.Behind(revision, "")).To(BeEmpty(), "a pinned policy holds up no change of mTLS")

			Expect(request.Absent(ctx, secret("a", "").Key)).Error().NotTo(HaveOccurred())
			fleet.stand(head(east.Store))
			Eventually(progressOf("a", false)).Should(And(HaveField("State", rest.Pinned), HaveField("Final", true)))
			Expect(global.Behind(revision, "")).To(zoneIs(rest.Pinned))

			released, err := request.Release(ctx, secret("a", "").Key)
			Expect(err).NotTo(HaveOccurred())
			fleet.stand(released.Revision - 1)
			Eventually(progressOf("a", false)).Should(HaveField("State", rest.Pending))
			fleet.stand(everything, laggard("default", "web", released.Revision, rest.Rejected))
			Eventually(progressOf("a", false)).Should(HaveField("State", rest.Rejected))
			fleet.stand(everything)
			Eventually(progressOf("a", false)).Should(isDone)
		})

		It("is held by a proxy that may lack anything", func() {
			fleet.stand(everything, laggard("default", "web", 1, rest.Offline))
			connect()
			write(secret("a", ""))
			Eventually(progressOf("a", false)).Should(HaveField("State", rest.Offline))
			Expect(progressOf("a", true)()).To(isDone)
		})

		It("is rejected only if the zone has refused that very resource", func() {
			taken := fixture.Parse("{type: MeshTimeout, name: slow, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}]}}")[0]
			put(east.Store, taken)
			connect()
			write(taken)
			write(secret("free", ""))
			Eventually(progressOf("free", false)).Should(isDone)
			Expect(global.Progress(expired(), rest.ProgressQuery{Resources: []api.Key{taken.Key}})).To(HaveField("State", rest.Rejected))
		})

		It("does not wait for a zone that it is not sent to, and skips an offline one only once that has had time to connect", func() {
			connect()
			put(global.Store, &api.Resource{Key: api.Key{Type: api.ZoneType, Name: "west"}, Spec: &systempb.Zone{}})
			write(secret("east-only", `to-zone.kds/east: "true"`))
			write(secret("all", ""))
			Eventually(progressOf("east-only", false)).Should(isDone)
			Eventually(progressOf("all", true)).Should(isDone)
			Expect(progressOf("all", false)()).To(HaveField("State", rest.Offline))
			global.ReconnectedBy = time.Now().Add(time.Hour)
			Expect(progressOf("all", true)()).To(And(HaveField("State", rest.Offline), HaveField("Final", false)))
		})
	})

	It("does not outlive its link", func() {
		connect()
		revision := write(secret("a", ""))
		Eventually(behind(revision, "")).Should(BeEmpty())
		disconnect()
		Eventually(behind(revision, "")).Should(zoneIs(rest.Offline))
		fleet.stand(0)
		connect()
		Eventually(behind(revision, "")).Should(zoneIs(rest.Pending))
		Consistently(behind(revision, "")).Should(zoneIs(rest.Pending))
	})

	It("does not count a rejected item as live, nor one that is taken at last before the proxies have it", func(ctx SpecContext) {
		timeout := fixture.Parse("{type: MeshTimeout, name: slow, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}]}}")[0]
		put(east.Store, timeout) // takes the name
		connect()
		revision := write(timeout)
		Expect(global.Wait(ctx, revision, "")).To(zoneIs(rest.Rejected))
		Eventually(behind(revision, "shop")).Should(BeEmpty())
		fleet.stand(head(east.Store) + 1)
		fixture.Delete(east.Store, api.MeshTimeoutType, "slow")
		Eventually(behind(revision, "")).Should(zoneIs(rest.Pending))
		Consistently(behind(revision, "")).Should(zoneIs(rest.Pending))
		fleet.stand(everything)
		Eventually(behind(revision, "")).Should(BeEmpty())
	}, SpecTimeout(time.Minute))
})
