package identity

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

const (
	retryDelay = time.Second
	// secretGrace is how long a zone waits for a CA before it fails closed. Kuma sends a Mesh and its Secrets apart.
	secretGrace = 10 * time.Second
	// unknownSoak is the time that a zone without phases gets to switch.
	unknownSoak = 5 * time.Second
)

// Gate knows who has confirmed what. The global's asks the zones, and a zone's its proxies.
type Gate interface {
	// Behind returns those on whom a revision is not live in a mesh.
	Behind(revision api.Revision, mesh string) []rest.Laggard
	// Changed returns a channel that is closed when that may have changed.
	Changed() <-chan struct{}
	// IsUnattended reports whether there is nobody to wait for. The global's must not block.
	IsUnattended(state store.Reader, mesh string) bool
}

// Config sets up a Driver.
type Config struct {
	Store store.Store
	// Zone is the zone's name, or "" on the global.
	Zone string
	Gate Gate
	// IsReplica is set in a zone whose store is shared.
	IsReplica bool
	// Others may derive writes from a phase, which must be live too before the next.
	Others progress.Controllers
	// Soak is how long a zone stays in a phase after the last ACK. An ACK says only
	// that Envoy has queued the change, and requests are still in flight.
	Soak   time.Duration
	Logger *slog.Logger
	// Registerer may be nil.
	Registerer prometheus.Registerer
}

// Driver takes meshes through their phases. It is safe for concurrent use.
type Driver struct {
	// Progress is how far Run has come.
	Progress progress.Mark

	config Config
	wake   chan struct{}

	mu sync.Mutex
	// dirty meshes may have another target.
	dirty map[string]bool

	// Only Run touches these.
	state   store.Snapshot
	waiting map[string]*wait
}

// wait is a mesh whose next step depends on the gate or on time.
type wait struct {
	// version is the phase's, and revision holds what follows from it.
	version, revision api.Revision
	// due is zero until the gate has opened.
	due time.Time
	// haltedBy is what was last logged.
	haltedBy string
}

// NewDriver returns a driver that is not yet running.
func NewDriver(config Config) *Driver {
	d := &Driver{config: config, wake: make(chan struct{}, 1), dirty: map[string]bool{}, waiting: map[string]*wait{}}
	promauto.With(config.Registerer).NewGaugeFunc(prometheus.GaugeOpts{Name: "kds_mtls_halted_meshes", Help: "Meshes whose change of mTLS is halted."}, d.countHalted)
	return d
}

func (d *Driver) isGlobal() bool { return d.config.Zone == "" }

func (d *Driver) phaseName() string {
	if d.isGlobal() {
		return api.GlobalPhaseName
	}
	return api.ZonePhaseName
}

func (d *Driver) target(state store.Reader, mesh string, files Files) api.TLSTerms {
	if d.isGlobal() {
		return asWritten(state, mesh, files)
	}
	return zoneTarget(state, mesh, files)
}

// Begin belongs in each transaction that writes a Mesh or its CA. The global takes
// the first step there, so that no zone sees the edit without its phase.
func (d *Driver) Begin(tx store.Tx, mesh string, isNew bool, files Files) error {
	if !d.isGlobal() {
		d.markDirty(mesh) // a CA's file may have changed although nothing in the store has
		if d.config.IsReplica && len(files) > 0 {
			tx.Touch(meshKey(mesh)) // the driver that runs may be another replica's
		}
		return nil
	}
	now := situation{unattended: d.config.Gate.IsUnattended(tx, mesh), revision: d.config.Store.Snapshot().Cursor().Revision + 1}
	return planGlobal(tx, mesh, asWritten(tx, mesh, files), now, isNew).write(tx)
}

func (d *Driver) markDirty(mesh string) {
	d.mu.Lock()
	d.dirty[mesh] = true
	d.mu.Unlock()
	loop.Wake(d.wake)
}

// Run follows the store until ctx ends.
func (d *Driver) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		changed, began := d.config.Gate.Changed(), time.Now()
		// After a conflict, the write that caused it wakes the next pass.
		if err := d.pass(ctx); err != nil && !errors.Is(err, store.ErrConflict) && ctx.Err() == nil {
			d.config.Logger.Error("cannot store a phase of mTLS; will try again", "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(retryDelay):
			}
			continue
		}
		if len(d.waiting) == 0 {
			changed = nil
		}
		took := time.Since(began)
		select {
		case <-ctx.Done():
		case <-d.state.Next():
		case <-d.wake:
		case <-d.nextDue():
		case <-changed:
			progress.Pace(ctx, took)
		}
	}
	return nil
}

func (d *Driver) nextDue() <-chan time.Time {
	var first time.Time
	for _, w := range d.waiting {
		if !w.due.IsZero() && (first.IsZero() || w.due.Before(first)) {
			first = w.due
		}
	}
	if first.IsZero() {
		return nil
	}
	return time.After(time.Until(first))
}

// pass looks at the meshes that have changed or that wait.
func (d *Driver) pass(ctx context.Context) error {
	d.mu.Lock()
	meshes := d.dirty
	d.dirty = map[string]bool{}
	d.mu.Unlock()
	state := d.config.Store.Snapshot()
	for old, current := range store.Diff(d.state, state, Types()...) {
		meshes[meshOf(cmp.Or(current, old))] = true
	}
	d.state = state
	for mesh, w := range d.waiting {
		if d.isOver(mesh, w) {
			meshes[mesh] = true
		}
	}
	for mesh := range meshes {
		wrote, err := d.visit(ctx, mesh)
		if err != nil {
			d.mu.Lock()
			maps.Copy(d.dirty, meshes)
			d.mu.Unlock()
			return err
		}
		d.Progress.Advance(0, wrote)
	}
	d.Progress.Advance(state.Cursor().Revision, 0)
	return nil
}

// isOver never closes a gate that has opened: a proxy that connects later gets the current phase at once.
func (d *Driver) isOver(mesh string, w *wait) bool {
	if w.due.IsZero() {
		awaited, waived := d.laggards(d.state, mesh, w.revision)
		if haltedBy := describeHalts(awaited); haltedBy != w.haltedBy {
			if w.haltedBy = haltedBy; haltedBy != "" {
				d.config.Logger.Warn("a change of mTLS is halted", "mesh", mesh, "by", haltedBy)
			}
		}
		if len(awaited) > 0 {
			return false
		}
		w.due = time.Now().Add(d.soak(mesh, waived))
	}
	return !time.Now().Before(w.due)
}

// soak is short on the global, since a zone confirms a phase only after its own.
func (d *Driver) soak(mesh string, waived []rest.Laggard) time.Duration {
	switch phase := phaseOf(d.state, mesh, d.phaseName()); {
	case !d.isGlobal() && phase != nil && phase.Before != nil && sendsTLS(phase.Terms) && !sendsTLS(*phase.Before):
		return d.config.Soak + InspectionTimeout // the last plaintext connections may be held for that long before they are judged
	case !d.isGlobal():
		return d.config.Soak
	case phase != nil && phase.Phase == switching && slices.ContainsFunc(waived, func(l rest.Laggard) bool { return l.State == rest.Unknown }):
		return unknownSoak
	default:
		return 0
	}
}

// laggards returns who has not confirmed a revision, less and besides those that the operator has waived.
func (d *Driver) laggards(state store.Reader, mesh string, revision api.Revision) (awaited, waived []rest.Laggard) {
	waivers := d.waivers(state, mesh)
	for _, laggard := range d.config.Gate.Behind(revision, mesh) {
		// A zone that the global does not wait for still waits for its own proxies.
		if slices.Contains(waivers, laggard.ID()) && (d.isGlobal() || laggard.Name != "") || d.isGlobal() && slices.Contains(waivers, laggard.Zone) {
			waived = append(waived, laggard)
		} else {
			awaited = append(awaited, laggard)
		}
	}
	return awaited, waived
}

func (d *Driver) waivers(state store.Reader, mesh string) []string {
	var names []string
	for stored := range state.List(api.MeshPhaseType, mesh) {
		phase := stored.Spec.(*api.MeshPhase)
		names = slices.Concat(names, phase.Waived, phase.WaivedOnce)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// visit takes a mesh's next step, if there is one, and returns the revision that it wrote, or 0.
func (d *Driver) visit(ctx context.Context, mesh string) (api.Revision, error) {
	target := d.target(d.state, mesh, Files{})
	if d.awaitsSecrets(mesh, target) {
		return 0, nil
	}
	confirmed, err := d.isConfirmed(ctx, mesh)
	if err != nil {
		return 0, err
	}
	key := phaseKey(mesh, d.phaseName())
	now := situation{confirmed: confirmed, unattended: d.config.Gate.IsUnattended(d.state, mesh), revision: d.state.Cursor().Revision}
	var planned plan
	if d.isGlobal() {
		planned = planGlobal(d.state, mesh, target, now, true)
	} else {
		planned = planZone(d.state, mesh, target, now)
	}
	if !planned.changes(d.state) {
		return 0, nil
	}
	revision, err := d.config.Store.Update(ctx, func(tx store.Tx) error {
		if tx.Get(key) != d.state.Get(key) || tx.Get(meshKey(mesh)) != d.state.Get(meshKey(mesh)) {
			return store.ErrConflict
		}
		return planned.write(tx)
	})
	if err == nil && planned.phase != nil {
		phase := planned.phase.Spec.(*api.MeshPhase)
		d.config.Logger.Info("mTLS", "mesh", mesh, "phase", cmp.Or(phase.Phase, "done"), "mode", summaryOf(phase.Terms).Mode, "issuer", issuerOf(phase.Terms).String())
	}
	return revision, err
}

// awaitsSecrets keeps a mesh in plaintext for a while if its CA may be on the way from the global.
func (d *Driver) awaitsSecrets(mesh string, target api.TLSTerms) bool {
	written, own := d.state.Get(meshKey(mesh)), phaseOf(d.state, mesh, api.ZonePhaseName)
	if target.Problem == "" || written.Source.Peer == "" || !isKnown(d.state, mesh) || followed(d.state, mesh) != nil ||
		own != nil && (isOn(own.Terms) || own.Phase != "") {
		return false
	}
	if w := d.waiting[mesh]; w == nil || w.version != 0 {
		d.waiting[mesh] = &wait{due: time.Now().Add(secretGrace)}
	}
	return time.Now().Before(d.waiting[mesh].due)
}

// isConfirmed starts the wait for a phase that it sees for the first time.
func (d *Driver) isConfirmed(ctx context.Context, mesh string) (bool, error) {
	stored := d.state.Get(phaseKey(mesh, d.phaseName()))
	if stored == nil || stored.Spec.(*api.MeshPhase).Phase == "" {
		delete(d.waiting, mesh)
		return true, nil
	}
	if w := d.waiting[mesh]; w == nil || w.version != stored.Version {
		revision, err := d.config.Others.Await(ctx, stored.Version)
		if err != nil {
			return false, err
		}
		d.waiting[mesh] = &wait{version: stored.Version, revision: revision}
	}
	return d.isOver(mesh, d.waiting[mesh]), nil
}
