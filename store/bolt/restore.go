package bolt

import (
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/engine"
)

// Restore gives a directory that holds no data all of another store, with its identity, in one transaction.
func Restore(dir string, from store.Store) error {
	image, err := engine.ImageOf(from)
	if err != nil {
		return err
	}
	db, err := openDirectory(dir)
	if err != nil {
		return err
	}
	resources, status := backendsOf(db, from.Snapshot().Types())
	held, err := resources.Load()
	if err == nil && !held.IsEmpty() {
		err = engine.ErrNotEmpty
	}
	if err == nil {
		err = prepare(db, dir)
	}
	if err == nil {
		err = db.Update(func(tx *bbolt.Tx) error {
			return errors.Join(resources.write(tx, image.Resources), status.write(tx, image.Status))
		})
	}
	if err = errors.Join(err, db.Close()); err != nil {
		return fmt.Errorf("restore into %s: %w", dir, err)
	}
	return nil
}
