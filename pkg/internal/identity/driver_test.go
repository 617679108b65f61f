package identity_test

import (
	"context"
	"log/slog"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

// gate has laggards that are behind every revision.
type gate struct {
	mu       sync.Mutex
	laggards []rest.Laggard
	changed  broadcast.Signal
}

func (g *gate) set(laggards ...rest.Laggard) {
	defer g.changed.Notify()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.laggards = laggards
}

func (g *gate) Behind(api.Revision, string) []rest.Laggard {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.laggards
}

func (g *gate) Changed() <-chan struct{}             { return g.changed.Next() }
func (*gate) IsUnattended(store.Reader, string) bool { return false }

// plane is a global, or a zone, without its network.
type plane struct {
	writes.Writer
	gate
	stop func()
}

func startPlane(zone string, documents ...string) *plane {
	p := &plane{Writer: writes.Writer{Store: memory.New(api.NewTypes()), Zone: zone, Alone: zone != ""}}
	p.start()
	if len(documents) > 0 {
		p.apply(documents...)
	}
	return p
}

func (p *plane) start() {
	p.Phases = identity.NewDriver(identity.Config{Store: p.Store, Zone: p.Zone, Gate: &p.gate, Logger: slog.New(slog.NewTextHandler(GinkgoWriter, nil))})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = p.Phases.Run(ctx) })
	p.stop = func() { cancel(); running.Wait() }
	DeferCleanup(p.stop)
}

func (p *plane) apply(documents ...string) {
	GinkgoHelper()
	Expect(apply(&p.Writer, documents...)).Error().NotTo(HaveOccurred())
	p.catchUp()
}

func (p *plane) catchUp() {
	GinkgoHelper()
	Expect(progress.Controllers{&p.Phases.Progress}.Await(context.Background(), p.Store.Snapshot().Cursor().Revision)).Error().NotTo(HaveOccurred())
}

func (p *plane) status() rest.MutualTLS {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return p.Phases.Wait(ctx, api.DefaultMesh)
}

func (p *plane) terms() identity.Terms { return identity.InEffect(p.Store.Snapshot(), api.DefaultMesh) }

func beAt(state rest.State, phase, mode string) OmegaMatcher {
	return And(HaveField("State", state), HaveField("Phase", phase), HaveField("InEffect.Mode", mode))
}

func provided(ca identity.Authority) []string {
	return []string{fromSecrets, secret("cert", ca.Cert), secret("key", ca.Key)}
}

func offline(zone, proxy string) rest.Laggard {
	return rest.Laggard{Zone: zone, Name: proxy, State: rest.Offline}
}

// kumaZone holds what a peer without phases is sent.
type kumaZone struct {
	reconciler *reconcile.Reconciler
	held       map[api.Key]*api.Resource
}

func kumaZoneOf(global *plane) *kumaZone {
	mapper := identity.FormerTLSMapper(global.Store)
	z := &kumaZone{held: map[api.Key]*api.Resource{}}
	generator := reconcile.NewSnapshotGenerator(global.Store, reconcile.GlobalProvidedFilter, func(has features.Features, r *api.Resource) (*api.Resource, error) {
		mapped, err := mapper(has, r)
		z.held[r.Key] = mapped
		return mapped, err
	})
	z.reconciler = reconcile.NewReconciler(generator, reconcile.Peer{Name: "legacy"}, []api.Type{api.MeshType, api.SecretType, api.MeshPhaseType})
	z.reconciler.Start(nil)
	return z
}

func (z *kumaZone) get(key api.Key) *api.Resource {
	z.reconciler.Next()
	return z.held[key]
}

func (z *kumaZone) backend() string {
	return z.get(api.Key{Type: api.MeshType, Name: api.DefaultMesh}).Spec.(*meshpb.Mesh).GetMtls().GetEnabledBackend()
}

func (z *kumaZone) cert() []byte {
	return z.get(secretKey("cert")).Spec.(*systempb.Secret).GetData().GetValue()
}

var _ = Describe("the driver", func() {
	for _, zone := range []string{"", "east"} {
		Context(map[string]string{"": "of the global", "east": "of a zone"}[zone], func() {
			It("starts a new mesh in its final state, whoever is behind", func() {
				p := startPlane(zone)
				p.set(offline("east", "web"))
				p.apply(provided(rootCA())...)
				Expect(p.status()).To(beAt(rest.Synced, "", "strict"))
			})

			It("halts by name, outlives a restart, and goes on when the laggard is back", func() {
				p := startPlane(zone, plainMesh)
				p.set(offline("east", "web"))
				p.apply(provided(rootCA())...)
				p.stop()
				p.start()
				p.catchUp()
				Expect(p.status()).To(And(beAt(rest.Halted, "prepare", "accepting"), HaveField("WaitingFor", ConsistOf(offline("east", "web")))))
				p.set()
				Eventually(p.status).Should(beAt(rest.Synced, "", "strict"))
			})

			It("goes on without a laggard for one phase or one change, and for no longer", func(ctx SpecContext) {
				p := startPlane(zone, plainMesh)
				p.set(offline("east", "web"))
				Expect(p.Phases.Proceed(ctx, api.DefaultMesh, rest.Proceed{})).Error().To(MatchError(ContainSubstring("no change")))
				p.apply(provided(rootCA())...)
				Expect(p.Phases.Proceed(ctx, api.DefaultMesh, rest.Proceed{Without: []string{"east/wbe"}})).Error().To(MatchError(HaveSuffix("east, east/web")))
				Expect(p.Phases.Proceed(ctx, api.DefaultMesh, rest.Proceed{OnePhase: true})).To(ConsistOf("east/web"))
				Eventually(p.status).Should(beAt(rest.Halted, "switch", "originating"))
				Expect(p.Phases.Proceed(ctx, api.DefaultMesh, rest.Proceed{Without: []string{"east/web"}})).To(ConsistOf("east/web"))
				Eventually(p.status).Should(beAt(rest.Synced, "", "strict"))
				p.apply(plainMesh)
				Expect(p.status()).To(beAt(rest.Halted, "prepare", "originating"))
			})

			It("rotates a CA whose Secrets are replaced one after the other", func() {
				old, replacement := rootCA(), rootCA()
				p := startPlane(zone, provided(old)...)
				p.set(offline("east", "web"))
				p.apply(secret("cert", replacement.Cert))
				Expect(p.status()).To(And(beAt(rest.Rejected, "", "strict"), HaveField("InEffect.Issuer", old.String())))
				p.apply(secret("key", replacement.Key))
				Expect(p.status().InEffect).To(And(HaveField("Issuer", old.String()), HaveField("Trusted", ConsistOf(old.String(), replacement.String()))))
				p.set()
				Eventually(p.status).Should(And(beAt(rest.Synced, "", "strict"), HaveField("InEffect.Trusted", ConsistOf(replacement.String()))))
			})
		})
	}

	It("tells a zone's proxies nothing new until it has taken the step itself", func() {
		p := startPlane("east", plainMesh)
		p.stop()
		Expect(apply(&p.Writer, provided(rootCA())...)).Error().NotTo(HaveOccurred())
		Expect(p.terms()).To(And(HaveField("Stage", identity.Off), HaveField("WasOn", false)))
		p.start()
		Eventually(p.terms).Should(HaveField("Stage", identity.Enforced))
		p.apply(plainMesh)
		Eventually(p.terms).Should(And(HaveField("Stage", identity.Off), HaveField("WasOn", true)))
	})

	It("waits for the Secrets that a Kuma global sends after their Mesh", func() {
		fromGlobal := func(mesh string) string { return mesh[:len(mesh)-1] + ", labels: {kuma.io/origin: global}}" }
		p, ca := startPlane("east"), rootCA()
		for _, mesh := range []string{plainMesh, fromSecrets} {
			fixture.Put(p.Store, fromGlobal(mesh))
			p.catchUp()
		}
		Expect(p.terms()).To(And(HaveField("Stage", identity.Off), HaveField("Problem", "")))
		fixture.Put(p.Store, secret("cert", ca.Cert), secret("key", ca.Key))
		Eventually(p.terms).Should(And(HaveField("Stage", identity.Enforced), HaveField("Issuer", ca)))
	})

	It("shows a Kuma zone the former mtls and Secrets until the others switch, and never a phase", func(ctx SpecContext) {
		old, replacement := rootCA(), rootCA()
		global := startPlane("", plainMesh)
		legacy := kumaZoneOf(global)
		global.set(offline("legacy", ""))
		global.apply(provided(old)...)
		Expect(legacy.backend()).To(BeEmpty())
		Expect(global.Phases.Proceed(ctx, api.DefaultMesh, rest.Proceed{})).To(ConsistOf("legacy"))
		Eventually(global.status).Should(HaveField("State", rest.Synced))
		Expect(legacy.backend()).To(Equal("ca"))

		global.apply(provided(replacement)...)
		Expect(legacy.cert()).To(Equal(old.Cert))
		Expect(global.Phases.Proceed(ctx, api.DefaultMesh, rest.Proceed{OnePhase: true})).To(ConsistOf("legacy"))
		Eventually(global.status).Should(beAt(rest.Halted, "switch", "strict"))
		Expect(legacy.cert()).To(Equal(replacement.Cert))
		Expect(legacy.held).NotTo(HaveKey(HaveField("Type", api.MeshPhaseType)))
	})

	It("keeps a phase from users, and from zones that are not to get the CA's key", func(ctx SpecContext) {
		ca := rootCA()
		limited := secret("key", ca.Key)
		global := startPlane("", fromSecrets, secret("cert", ca.Cert), limited[:len(limited)-1]+`, labels: {to-zone.kds/east: "true"}}`)
		state := global.Store.Snapshot()
		phase := state.Get(api.Key{Type: api.MeshPhaseType, Mesh: api.DefaultMesh, Name: api.GlobalPhaseName})
		for zone, gets := range map[string]bool{"east": true, "west": false} {
			Expect(reconcile.GlobalProvidedFilter(state, reconcile.Peer{Name: zone, Features: features.Supported()}, phase)).To(Equal(gets))
		}
		_, _, err := global.Apply(ctx, []*api.Resource{phase}, writes.Options{})
		Expect(err).To(MatchError(ContainSubstring("only control planes")))
		Expect(global.Delete(ctx, phase.Key, writes.Options{})).Error().To(MatchError(ContainSubstring("only control planes")))
	})
})
