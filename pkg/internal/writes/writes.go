// Package writes is the one way in for what users write. It decides what this
// process may own, fills in the labels that it is responsible for, and stores all
// the resources of a request in one transaction, or none.
package writes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/initial"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/store"
)

// Deleted is the outcome of a deletion.
const Deleted = history.Deleted

// Cause sorts refusals as the API reports them.
type Cause int

// The causes, in rising order of precedence.
const (
	Invalid Cause = iota
	NotFound
	// NotOwned: it must be written to another process.
	NotOwned
	Forbidden
)

// Finding is a problem with one resource of a request.
type Finding struct {
	Resource api.Key
	api.Problem
	Cause Cause
}

// RefusedError is all that is wrong with a request. Nothing of it was written.
type RefusedError struct {
	Findings []Finding
}

func (e *RefusedError) Error() string {
	return e.Findings[0].Resource.String() + ": " + e.Findings[0].String()
}

// Cause is the weightiest cause among the findings.
func (e *RefusedError) Cause() Cause {
	return slices.MaxFunc(e.Findings, func(a, b Finding) int { return int(a.Cause - b.Cause) }).Cause
}

func refuse(key api.Key, cause Cause, format string, args ...any) error {
	return &RefusedError{[]Finding{{key, api.Problem{Reason: fmt.Sprintf(format, args...), Severity: api.Invalid}, cause}}}
}

// Result is what happened to one resource.
type Result struct {
	Key      api.Key
	Outcome  store.Outcome
	Warnings api.Problems
}

// Writer writes to the store of one process. It is safe for concurrent use.
type Writer struct {
	Store store.Store
	// Zone is the zone's name, or "" on the global.
	Zone string
	// Alone is set for a zone without a global, which owns everything.
	Alone bool
	// HasCluster is set if Kubernetes is a source of resources.
	HasCluster bool
	// AllowUnenforced takes, from every request, security settings that kds zones do not enforce.
	AllowUnenforced bool
	// IsConnected reports on the global whether a zone has a link.
	IsConnected func(zone string) bool
	// IsStranded reports in a zone whether a copy's type no longer syncs, so that it may be deleted here. It may be nil.
	IsStranded func(copied *api.Resource) bool
	// Rollouts is set on the global, which stages changes.
	Rollouts *rollout.Driver
	// Phases, BeforeApply and OnDeleted may be nil.
	Phases      *identity.Driver
	BeforeApply func(ctx context.Context)
	OnDeleted   func(ctx context.Context, key api.Key)
}

// Options belong to one request.
type Options struct {
	AllowUnenforced bool
	// FromCluster is set for the writes of Kubernetes, which may take over any resource of this process.
	FromCluster bool
	// Authorize returns why the caller may not write a resource. Nil allows all.
	Authorize func(*api.Resource) error
	// Note goes into the history.
	Note    history.Note
	Rollout rollout.Request
	// Delete is what Apply deletes in the same transaction, after its writes.
	Delete []api.Key
	Prune  Prune

	// read holds versions that must still be the stored ones.
	read map[api.Key]*api.Resource
	// seeding puts off the mesh's signing key, which would delay the first start.
	seeding bool
	// rehearsal, if set, gets what the transaction did, which is then dropped.
	rehearsal *Rehearsal
}

// Apply creates or replaces resources that have passed Descriptor.Validate. The
// results follow their order; the default policies and the keys of a mesh come after.
func (w *Writer) Apply(ctx context.Context, resources []*api.Resource, options Options) (api.Revision, []Result, error) {
	if w.BeforeApply != nil {
		w.BeforeApply(ctx)
	}
	supplies, before := w.stock(resources, options), w.Store.Snapshot()
	var results []Result
	revision, err := w.update(ctx, options, func(tx store.Tx) error {
		results = make([]Result, len(resources))
		refused := &RefusedError{}
		// Meshes go first, so that a file may hold a mesh and its contents in any order.
		for _, meshes := range []bool{true, false} {
			for i, resource := range resources {
				if (resource.Type == api.MeshType) != meshes {
					continue
				}
				a := &admission{Writer: w, tx: tx, options: options, resource: resource.Clone()}
				results[i] = a.run()
				refused.Findings = append(refused.Findings, a.refusals...)
			}
		}
		if len(refused.Findings) > 0 {
			return refused
		}
		w.warnOfEnvoyConfigs(tx, results)
		defaults, err := w.addDefaults(tx, results)
		if err != nil {
			return err
		}
		secrets, err := w.secure(tx, before, results, supplies, options)
		if err != nil {
			return err
		}
		deleted, err := w.deleteAll(tx, options)
		if results = slices.Concat(results, defaults, secrets, deleted); err != nil {
			return err
		}
		pruned, err := w.prune(tx, results, len(resources), options)
		results = append(results, pruned...)
		return err
	})
	if err == nil {
		w.warnOfHalts(results)
		w.tellOfDeletions(ctx, slices.Concat(options.Delete, prunedKeys(results))...)
	}
	return revision, results, err
}

func (w *Writer) addDefaults(tx store.Tx, written []Result) ([]Result, error) {
	var results []Result
	for _, result := range written {
		if result.Key.Type != api.MeshType || result.Outcome != store.Created {
			continue
		}
		missing := slices.DeleteFunc(initial.Policies(tx.Get(result.Key)), func(policy *api.Resource) bool { return tx.Get(policy.Key) != nil })
		added, err := w.add(tx, missing)
		if err != nil {
			return nil, err
		}
		results = append(results, added...)
	}
	return results, nil
}

// Seed gives a new store the default mesh. One that was deleted later stays deleted.
func (w *Writer) Seed(ctx context.Context) error {
	state := w.Store.Snapshot()
	if state.Cursor().Revision > 0 {
		return nil
	}
	mesh := &api.Resource{Key: api.Key{Type: api.MeshType, Name: api.DefaultMesh}, Spec: state.Types().Get(api.MeshType).NewSpec()}
	_, _, err := w.Apply(ctx, []*api.Resource{mesh}, Options{seeding: true})
	return err
}

func (w *Writer) here() api.Origin {
	if w.Zone == "" {
		return api.OriginGlobal
	}
	return api.OriginZone
}

// CheckOwnership returns why this process may not write or delete a key, or nil.
func (w *Writer) CheckOwnership(state store.Reader, key api.Key) error {
	d, existing := state.Types().Get(key.Type), state.Get(key)
	switch {
	case d.Insight:
		return fmt.Errorf("a %s is status, which only control planes write", d.Type)
	case d.Type == api.MeshPhaseType:
		return fmt.Errorf("only control planes write a %s; edit the mtls of the Mesh", d.Type)
	case w.Alone && d.Type != api.ZoneType && d.Type != api.RolloutPlanType:
		return nil
	case existing != nil && existing.Source.Peer != "":
		return fmt.Errorf("it is a copy of %q, which is owned by %s; change it there", existing.DisplayName(), ownerOf(existing))
	case d.WrittenOn(w.here()), existing != nil: // what a zone wrote while it ran alone stays its own
		return nil
	case w.here() == api.OriginGlobal:
		return fmt.Errorf("a %s is written to its zone, not to the global", d.Type)
	default:
		return errors.New("a " + string(d.Type) + " is written to the global, not to a zone")
	}
}

func ownerOf(synced *api.Resource) string {
	if synced.Zone() != "" {
		return "zone " + synced.Zone()
	}
	return "the global"
}
