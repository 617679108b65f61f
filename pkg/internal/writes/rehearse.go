package writes

import (
	"context"
	"errors"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/store"
)

var errRehearsed = errors.New("only a rehearsal")

// Rehearse returns why Apply would refuse a proxy, or nil. It writes nothing.
func (w *Writer) Rehearse(ctx context.Context, proxy *api.Resource, options Options) error {
	_, err := w.Store.Update(ctx, func(tx store.Tx) error {
		a := &admission{Writer: w, tx: tx, options: options, resource: proxy.Clone()}
		if a.run(); len(a.refusals) > 0 {
			return &RefusedError{a.refusals}
		}
		return errRehearsed
	})
	if errors.Is(err, errRehearsed) {
		return nil
	}
	return err
}

// Rehearsal is what an Apply would do.
type Rehearsal struct {
	Results []Result
	Edits   []history.Edit
	// Plan is the RolloutPlan that would stage it, if any.
	Plan string
}

// RehearseApply runs the transaction of Apply, and drops it.
func (w *Writer) RehearseApply(ctx context.Context, resources []*api.Resource, options Options) (Rehearsal, error) {
	options.rehearsal = &Rehearsal{}
	_, results, err := w.Apply(ctx, resources, options)
	if !errors.Is(err, errRehearsed) {
		return Rehearsal{}, err
	}
	options.rehearsal.Results = results
	options.rehearsal.Edits = slices.DeleteFunc(options.rehearsal.Edits, func(e history.Edit) bool { return e.Key.Type == api.MeshPhaseType })
	return *options.rehearsal, nil
}
