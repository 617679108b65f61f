package writes

import (
	"cmp"
	"context"
	"errors"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/store"
)

// ownAuthor is who writes what nobody asked for, such as the default mesh.
const ownAuthor = "kds"

// update runs a user's transaction, stages it if that is called for, and adds it to the history.
func (w *Writer) update(ctx context.Context, options Options, change func(store.Tx) error) (api.Revision, error) {
	return w.Store.Update(ctx, func(tx store.Tx) error {
		for key, version := range options.read {
			if tx.Get(key) != version {
				return refuse(key, Invalid, "it was changed meanwhile; look at its history again")
			}
		}
		recorder := history.NewRecorder(tx)
		if err := change(recorder); err != nil {
			return err
		}
		options.Note.Author = cmp.Or(options.Note.Author, ownAuthor)
		plan, err := w.stage(recorder, options)
		if err != nil {
			return err
		}
		if options.rehearsal != nil {
			options.rehearsal.Edits, options.rehearsal.Plan = recorder.Edits(), plan
			return errRehearsed
		}
		options.Note.Plan = plan
		return recorder.Finish(options.Note)
	})
}

func (w *Writer) stage(tx *history.Recorder, options Options) (plan string, err error) {
	if w.Rollouts != nil {
		plan, err = rollout.Stage(tx, options.Rollout, options.Note, options.Authorize)
	} else if name := options.Rollout.Plan; name != "" && name != rest.NoPlan {
		return "", refuse(api.Key{Type: api.RolloutPlanType, Name: name}, NotOwned, "only the global stages changes")
	}
	if refusal, ok := errors.AsType[*rollout.RefusalError](err); ok && refusal.Forbidden {
		return "", refuse(refusal.Resource, Forbidden, "%v", refusal)
	} else if ok {
		return "", errors.Join(refuse(refusal.Resource, Invalid, "%v", refusal), refusal)
	}
	return plan, err
}
