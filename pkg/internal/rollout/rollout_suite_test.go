package rollout_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestRollout(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "rollout")
}

// gate says of each zone what a spec has told it to. A zone is pending until then.
type gate struct {
	mu      sync.Mutex
	behind  map[string][]rest.Laggard
	changed broadcast.Signal
}

func (g *gate) Changed() <-chan struct{} { return g.changed.Next() }

func (g *gate) Follow([]api.Key) rollout.BehindIn { return g.behindIn }

func (g *gate) behindIn(zone string, _ api.Revision) []rest.Laggard {
	g.mu.Lock()
	defer g.mu.Unlock()
	if behind, told := g.behind[zone]; told {
		return behind
	}
	return []rest.Laggard{{Zone: zone, State: rest.Pending}}
}

func (g *gate) tell(zone string, behind ...rest.Laggard) {
	g.mu.Lock()
	g.behind[zone] = behind
	g.mu.Unlock()
	g.changed.Notify()
}

// attended lets a change of mTLS begin, and never go on.
type attended struct{ identity.Gate }

func (attended) IsUnattended(store.Reader, string) bool     { return false }
func (attended) Behind(api.Revision, string) []rest.Laggard { return nil }

// world is a global with the zones a, b and c, of which b has the label tier: two.
type world struct {
	*gate
	store     store.Store
	writer    *writes.Writer
	driver    *rollout.Driver
	generator *reconcile.SnapshotGenerator
	peers     map[string]*peer
}

// peer holds what its deltas have brought it.
type peer struct {
	reconciler *reconcile.Reconciler
	items      map[reconcile.ItemID]*reconcile.Item
	cursor     store.Cursor
}

const twoWaves = "waves: [{name: one, zones: [a]}, {name: two, zoneLabels: {tier: two}}]"

func newWorld(plan string) *world {
	w := &world{gate: &gate{behind: map[string][]rest.Laggard{}}, store: memory.New(api.NewTypes()), peers: map[string]*peer{}}
	quiet := slog.New(slog.DiscardHandler)
	var err error
	w.driver, err = rollout.NewDriver(rollout.Config{Store: w.store, Gate: w.gate, Logger: quiet})
	Expect(err).NotTo(HaveOccurred())
	w.writer = &writes.Writer{Store: w.store, Rollouts: w.driver, Phases: identity.NewDriver(identity.Config{Store: w.store, Gate: attended{}, Logger: quiet})}
	w.generator = reconcile.NewSnapshotGenerator(w.store, reconcile.GlobalProvidedFilter, nil)
	w.generator.HoldBack(w.driver.Holds)
	w.apply(rest.NoPlan, "{type: Mesh, name: default, skipCreatingInitialPolicies: ['*']}", timeout("x", 1), "{type: RolloutPlan, name: careful, spec: {"+plan+"}}",
		"{type: Zone, name: a}", "{type: Zone, name: b, labels: {tier: two}}", "{type: Zone, name: c}")
	Expect(w.held()).To(Equal("x1 | x1 | x1"))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- w.driver.Run(ctx) }()
	DeferCleanup(func() error { cancel(); return <-done })
	return w
}

func timeout(name string, seconds int) string {
	return fmt.Sprintf("{type: MeshTimeout, name: %s, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: %ds}}]}}", name, seconds)
}

func timeoutKey(name string) api.Key {
	return api.Key{Type: api.MeshTimeoutType, Mesh: api.DefaultMesh, Name: name}
}

func under(plan string) writes.Options { return writes.Options{Rollout: rollout.Request{Plan: plan}} }

func (w *world) try(options writes.Options, documents ...string) (api.Revision, error) {
	revision, _, err := w.writer.Apply(context.Background(), fixture.Parse(documents...), options)
	return revision, err
}

func (w *world) apply(plan string, documents ...string) api.Revision {
	GinkgoHelper()
	revision, err := w.try(under(plan), documents...)
	Expect(err).NotTo(HaveOccurred())
	return revision
}

func (w *world) steer(revision api.Revision, action rest.RolloutAction) {
	GinkgoHelper()
	Expect(w.driver.Steer(context.Background(), revision, action, rollout.Operator{Name: "ops"})).To(Succeed())
}

func (w *world) shown(revision api.Revision) func() (rest.Rollout, error) {
	over, cancel := context.WithCancel(context.Background())
	cancel()
	return func() (rest.Rollout, error) { return w.driver.Wait(over, revision) }
}

func inState(state rest.RolloutState) OmegaMatcher { return HaveField("State", state) }

func (p *peer) take(delta reconcile.Delta) {
	for _, item := range delta.Items {
		p.items[item.ID] = item
	}
	for _, id := range delta.Removed {
		delete(p.items, id)
	}
	p.cursor = delta.Cursor
	p.reconciler.Settle(delta, nil)
}

func (p *peer) versions() reconcile.Versions {
	versions := reconcile.Versions{}
	for id, item := range p.items {
		versions[id] = item.Version
	}
	return versions
}

// connect opens a zone's link as mux does: by its cursor and digest, and by its versions if that fails.
func (w *world) connect(zone string) {
	if w.peers[zone] == nil {
		w.peers[zone] = &peer{items: map[reconcile.ItemID]*reconcile.Item{}}
	}
	p := w.peers[zone]
	p.reconciler = reconcile.NewReconciler(w.generator, reconcile.Peer{Name: zone, Features: features.Supported()}, []api.Type{api.MeshTimeoutType})
	if delta, ok := p.reconciler.Resume(p.cursor, p.versions().Digest()); ok {
		if p.take(delta); delta.Digest == "" || delta.Digest == p.versions().Digest() {
			return
		}
	}
	p.take(p.reconciler.Start(p.versions()))
}
