package identity

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

// UnderWay yields the meshes that are between two terms, by the phases of the given name.
func UnderWay(state store.Reader, name string) iter.Seq2[string, *api.MeshPhase] {
	return func(yield func(string, *api.MeshPhase) bool) {
		for stored := range state.List(api.MeshPhaseType, "") {
			if phase := stored.Spec.(*api.MeshPhase); stored.Name == name && phase.Phase != "" && !yield(stored.Mesh, phase) {
				return
			}
		}
	}
}

// ForgetGlobal deletes the global's phases from a zone whose global no longer sends any.
func ForgetGlobal(tx store.Tx) {
	for stored := range tx.List(api.MeshPhaseType, "") {
		if stored.Name == api.GlobalPhaseName {
			tx.Delete(stored.Key)
		}
	}
}

func summaryOf(terms api.TLSTerms) rest.TLSTerms {
	summary := rest.TLSTerms{Mode: "strict", Issuer: issuerOf(terms).String()}
	switch stage := Stage(terms.Stage); {
	case stage != Enforced:
		summary.Mode = map[Stage]string{Off: "off", Accepting: "accepting", Originating: "originating"}[stage]
	case terms.Permissive:
		summary.Mode = "permissive"
	}
	if block, _ := pem.Decode([]byte(terms.Cert)); block != nil {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			summary.Expires = certificate.NotAfter
		}
	}
	for _, root := range terms.Roots {
		summary.Trusted = append(summary.Trusted, Authority{Cert: []byte(root)}.String())
	}
	return summary
}

func (d *Driver) status(state store.Reader, mesh string, target api.TLSTerms) rest.MutualTLS {
	own := cmp.Or(phaseOf(state, mesh, d.phaseName()), &api.MeshPhase{})
	status := rest.MutualTLS{
		Mesh: mesh, State: rest.Pending, Phase: own.Phase, InEffect: summaryOf(own.Terms), Wanted: summaryOf(target), Problem: target.Problem,
	}
	if own.Phase != "" {
		status.Waived = d.waivers(state, mesh)
		status.WaitingFor, _ = d.laggards(state, mesh, state.Get(phaseKey(mesh, d.phaseName())).Version)
	} else if globals := followed(state, mesh); globals != nil && globals.Phase != "" {
		status.Phase = globals.Phase
		status.WaitingFor = []rest.Laggard{{Zone: "global", State: rest.Pending, Reason: "it has not begun the next phase; ask it why"}}
	}
	switch {
	case slices.ContainsFunc(status.WaitingFor, halts):
		status.State = rest.Halted
	case status.Problem != "":
		status.State = rest.Rejected
	case status.Phase == "" && same(own.Terms, target):
		status.State = rest.Synced
	}
	return status
}

func halts(l rest.Laggard) bool { return l.State != rest.Pending }

// HaltedBy names those that will halt a mesh's change of mTLS if they stay as they are. It is empty if there is no change.
func (d *Driver) HaltedBy(mesh string) string {
	state := d.config.Store.Snapshot()
	phase := phaseOf(state, mesh, d.phaseName())
	if phase == nil || phase.Phase == "" {
		return ""
	}
	// Nobody has had time for the newest revision, but an obstacle shows at the one before the change too.
	before, _ := d.laggards(state, mesh, phase.Since-1)
	now, _ := d.laggards(state, mesh, state.Get(phaseKey(mesh, d.phaseName())).Version)
	return describeHalts(append(before, now...))
}

func describeHalts(laggards []rest.Laggard) string {
	const shown = 5
	var names []string
	for _, laggard := range laggards {
		if halts(laggard) {
			names = append(names, fmt.Sprintf("%s (%s)", laggard.ID(), laggard.State))
		}
	}
	if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > shown {
		names = append(names[:shown], fmt.Sprintf("%d more", len(names)-shown))
	}
	return strings.Join(names, ", ")
}

func (d *Driver) countHalted() (count float64) {
	for mesh := range UnderWay(d.config.Store.Snapshot(), d.phaseName()) {
		if d.HaltedBy(mesh) != "" {
			count++
		}
	}
	return count
}

// Wait returns a mesh's status once its change is done or stuck, or ctx has ended.
func (d *Driver) Wait(ctx context.Context, mesh string) rest.MutualTLS {
	var state store.Snapshot
	var target api.TLSTerms
	for {
		changed, began := d.config.Gate.Changed(), time.Now()
		if newest := d.config.Store.Snapshot(); newest != state {
			state, target = newest, d.target(newest, mesh, Files{})
		}
		status := d.status(state, mesh, target)
		if status.IsFinal() || ctx.Err() != nil {
			return status
		}
		progress.Pace(ctx, time.Since(began))
		select {
		case <-ctx.Done():
		case <-state.Next():
		case <-changed:
		}
	}
}

// RefusalError says why a mesh cannot proceed as asked.
type RefusalError struct{ reason string }

func (e *RefusalError) Error() string { return e.reason }

func refusalf(format string, args ...any) error { return &RefusalError{fmt.Sprintf(format, args...)} }

// Proceed lets a mesh's change go on without some that it waits for, and returns their IDs.
func (d *Driver) Proceed(ctx context.Context, mesh string, request rest.Proceed) ([]string, error) {
	state, key := d.config.Store.Snapshot(), phaseKey(mesh, d.phaseName())
	seen := phaseOf(state, mesh, key.Name)
	if seen == nil || seen.Phase == "" {
		return nil, refusalf("mesh %s has no change of mTLS that waits here", mesh)
	}
	awaited, _ := d.laggards(state, mesh, state.Get(key).Version)
	without, err := choose(awaited, request.Without)
	if err != nil {
		return nil, err
	}
	_, err = d.config.Store.Update(ctx, func(tx store.Tx) error {
		if phaseOf(tx, mesh, key.Name) != seen {
			return refusalf("the change has moved on meanwhile; look at its status again")
		}
		waived, phase := tx.Get(key).Clone(), *seen
		if waived.Spec = &phase; request.OnePhase {
			phase.WaivedOnce = slices.Concat(phase.WaivedOnce, without)
		} else {
			phase.Waived = slices.Concat(phase.Waived, without)
		}
		_, err := tx.Put(waived)
		return err
	})
	return without, err
}

// choose takes only names that are awaited, so that a misspelling does not pass for an override.
func choose(awaited []rest.Laggard, names []string) ([]string, error) {
	var all, halting []string
	for _, laggard := range awaited {
		if all = append(all, laggard.ID(), laggard.Zone); halts(laggard) {
			halting = append(halting, laggard.ID())
		}
	}
	all = slices.Compact(slices.Sorted(slices.Values(all)))
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, refusalf("the phase does not wait for %.100q; it waits for: %.1000s", name, cmp.Or(strings.Join(all, ", "), "nobody"))
		}
	}
	if len(names) == 0 {
		if names = halting; len(names) == 0 {
			return nil, refusalf("nothing halts the phase; to go on without one that is only slow, name it")
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}
