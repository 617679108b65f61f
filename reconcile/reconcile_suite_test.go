package reconcile_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/internal/peerrecord"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestReconcile(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "reconcile")
}

// must serves the examples and the property too, which run outside Gomega.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newStore() store.Store { return memory.New(api.NewTypes()) }

func parse(text string) *api.Resource {
	reader := manifest.NewReader(api.NewTypes(), manifest.Options{})
	if err := reader.Read("spec", strings.NewReader(text)); err != nil || len(reader.Documents()) != 1 {
		panic(fmt.Sprint(text, err, reader.Diagnostics()))
	}
	return reader.Documents()[0].Resource.Clone()
}

// with adds labels, given as key, value, key, value.
func with(r *api.Resource, labels ...string) *api.Resource {
	r = r.Clone()
	for pair := range slices.Chunk(labels, 2) {
		r.Labels[pair[0]] = pair[1]
	}
	return r
}

func timeout(name string, seconds int) *api.Resource {
	return parse(fmt.Sprintf(`{type: MeshTimeout, name: %s, spec: {targetRef: {kind: Mesh},
		to: [{targetRef: {kind: MeshService, name: web}, default: {idleTimeout: %ds}}]}}`, name, seconds))
}

func service(name string) *api.Resource {
	return parse(`{type: MeshService, name: ` + name + `, spec: {ports: [{port: 80}]}}`)
}

// invalid can be stored, but no receiver takes it.
func invalid(r *api.Resource) *api.Resource { return with(r, "bad label", "x") }

// change deletes and writes in one transaction.
func change(s store.Store, deleted []*api.Resource, written ...*api.Resource) {
	must(s.Update(context.Background(), func(tx store.Tx) error {
		for _, r := range deleted {
			tx.Delete(r.Key)
		}
		for _, r := range written {
			must(tx.Put(r))
		}
		return nil
	}))
}

func put(s store.Store, resources ...*api.Resource)    { change(s, nil, resources...) }
func remove(s store.Store, resources ...*api.Resource) { change(s, resources) }

func namesIn(s store.Store, typ api.Type) []string {
	var names []string
	for r := range s.Snapshot().List(typ, "") {
		names = append(names, r.DisplayName())
	}
	slices.Sort(names)
	return names
}

func typesOf(flow api.Flow) []api.Type {
	var types []api.Type
	for _, d := range api.NewTypes().All() {
		if d.Flow.Has(flow) && !d.Insight {
			types = append(types, d.Type)
		}
	}
	return types
}

func supportedBut(missing ...string) features.Features {
	set := features.Supported()
	for _, name := range missing {
		delete(set, name)
	}
	return set
}

// pipe carries one direction as package mux does, without a network.
type pipe struct {
	*reconcile.Reconciler
	from, to         store.Store
	sender, receiver reconcile.Peer
	types            []api.Type
	generator        *reconcile.SnapshotGenerator
	callback         reconcile.SyncCallback
	// anonymous hides the sender's cursor, as Kuma has none. claimsAdoption is passed in the first batch.
	anonymous, claimsAdoption bool
}

func down(global, zone store.Store, name string, missing ...string) *pipe {
	generator := reconcile.NewSnapshotGenerator(global, reconcile.GlobalProvidedFilter, reconcile.GlobalResourceMapper(api.NewTypes()))
	generator.ShareVerdicts(audience.IsAlikeForZones)
	return &pipe{
		from: global, to: zone, types: typesOf(api.FlowDown | api.FlowAcross), callback: reconcile.ZoneSyncCallback(zone),
		sender: reconcile.Peer{Name: reconcile.GlobalPeer, Features: supportedBut(missing...)}, receiver: reconcile.Peer{Name: name, Features: supportedBut(missing...)},
		generator: generator,
	}
}

func up(zone, global store.Store, name string, missing ...string) *pipe {
	return &pipe{
		from: zone, to: global, types: typesOf(api.FlowUp), callback: reconcile.GlobalSyncCallback(global),
		sender: reconcile.Peer{Name: name, Features: supportedBut(missing...)}, receiver: reconcile.Peer{Name: reconcile.GlobalPeer, Features: supportedBut(missing...)},
		generator: reconcile.NewSnapshotGenerator(zone, reconcile.ZoneProvidedFilter, reconcile.ZoneResourceMapper(name)),
	}
}

func (p *pipe) held() reconcile.Versions { return reconcile.Held(p.to, p.sender.Name, p.types) }

// connect resumes from the cursor if it can, and lists versions if not.
func (p *pipe) connect() *pipe {
	p.Reconciler = reconcile.NewReconciler(p.generator, p.receiver, p.types)
	cursor := peerrecord.CursorOf(p.to.Snapshot(), p.sender.Name)
	first := reconcile.Batch{First: true, InLineage: p.from.InLineage(cursor), Adopted: p.claimsAdoption}
	var resumed bool
	if first.Delta, resumed = p.Resume(cursor, p.held().Digest()); !resumed || errors.Is(p.deliver(first), reconcile.ErrOutOfStep) {
		first.Delta = p.Start(p.held())
		_ = p.deliver(first) // it has no digest
	}
	return p
}

func (p *pipe) deliver(batch reconcile.Batch) error {
	batch.Peer, batch.Types = p.sender, p.types
	if p.anonymous {
		batch.Cursor = store.Cursor{}
	}
	err := p.callback(context.Background(), batch)
	switch nack, rejected := errors.AsType[*reconcile.NackError](err); {
	case rejected:
		p.Settle(batch.Delta, nack.Rejections)
	case err == nil:
		p.Settle(batch.Delta, nil)
	case !errors.Is(err, reconcile.ErrOutOfStep):
		panic(err)
	}
	return err
}

func (p *pipe) send(delta reconcile.Delta) reconcile.Delta {
	if !delta.IsEmpty() {
		_ = p.deliver(reconcile.Batch{Delta: delta}) // Rejections has the verdicts
	}
	return delta
}

func (p *pipe) flush() reconcile.Delta { return p.send(p.Next()) }

func adopt(s store.Store, peer string) {
	must(s.Update(context.Background(), func(tx store.Tx) error { peerrecord.Adopt(tx, peer); return nil }))
}

func reason(parts ...string) OmegaMatcher {
	var matchers []OmegaMatcher
	for _, part := range parts {
		matchers = append(matchers, ContainSubstring(part))
	}
	return HaveField("Reason", And(matchers...))
}
