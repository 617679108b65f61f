package writes

import (
	"context"
	"errors"

	"github.com/kds-mesh/kds/api"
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
