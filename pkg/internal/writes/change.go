package writes

import (
	"cmp"
	"context"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/store"
)

// ownAuthor is who writes what nobody asked for, such as the default mesh.
const ownAuthor = "kds"

// update runs a user's transaction, and adds it to the history.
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
		return recorder.Finish(options.Note)
	})
}
