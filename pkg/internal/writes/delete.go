package writes

import (
	"context"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// Delete removes a resource, and what cannot be without it: a mesh's contents, or
// all that a zone has sent. The first result is the resource's own.
func (w *Writer) Delete(ctx context.Context, key api.Key, options Options) (api.Revision, []Result, error) {
	var results []Result
	revision, err := w.Store.Update(ctx, func(tx store.Tx) error {
		doomed, err := w.doomedWith(tx, key)
		if err != nil {
			return err
		}
		results = nil
		for _, resource := range doomed {
			if options.Authorize != nil {
				if err := options.Authorize(resource); err != nil {
					return refuse(resource.Key, Forbidden, "%v", err)
				}
			}
			tx.Delete(resource.Key)
			results = append(results, Result{Key: resource.Key, Outcome: Deleted})
		}
		if key.Type == api.ZoneType {
			reconcile.Forget(tx, key.Name)
		}
		return nil
	})
	if err == nil && w.OnDeleted != nil {
		w.OnDeleted(context.WithoutCancel(ctx), key)
	}
	return revision, results, err
}

func (w *Writer) doomedWith(tx store.Tx, key api.Key) ([]*api.Resource, error) {
	if err := w.CheckOwnership(tx, key); err != nil {
		return nil, refuse(key, NotOwned, "%v", err)
	}
	existing := tx.Get(key)
	if existing == nil {
		return nil, refuse(key, NotFound, "not found")
	}
	doomed := []*api.Resource{existing}
	switch key.Type {
	case api.ZoneType:
		if w.IsConnected(key.Name) {
			return nil, refuse(key, Invalid, "the zone is connected; stop it, or revoke its token, first")
		}
		for sent := range tx.From(key.Name) {
			doomed = append(doomed, sent)
		}
	case api.MeshType:
		for dataplane := range tx.List(api.DataplaneType, key.Name) {
			return nil, refuse(key, Invalid, "the mesh still has Dataplanes, such as %s in %s", dataplane.DisplayName(), ownerOf(dataplane))
		}
		for _, d := range tx.Types().All() {
			for content := range tx.List(d.Type, key.Name) {
				if content.Source.Peer == "" {
					doomed = append(doomed, content)
				}
			}
		}
	}
	return doomed, nil
}
