// Package bolt is the default store: one bbolt file in a directory, with no set-up.
//
// The file has the bucket "meta", with the format version, and the buckets
// "resources" and "status". Each of those two holds its head as JSON, with a
// checksum, and the buckets "entries" and "records".
package bolt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/engine"
)

const (
	dataFile  = "kds.db"
	ownerFile = "owner"

	formatKey     = "format"
	formatVersion = "1"

	// tryOnce makes bbolt try the lock once; no timeout would wait for ever.
	tryOnce = time.Nanosecond
)

// Open opens the store in dir, creating both if need be. If another process has it open, Open fails
// at once and names that process. A file that is damaged or of another format is refused, and left as it is.
func Open(dir string, types *api.Types) (store.Store, error) {
	return OpenWithProgress(dir, types, func(int, int) {})
}

// OpenWithProgress is Open that tells, after every 10,000 resources, how far the loading is.
func OpenWithProgress(dir string, types *api.Types, progress func(loaded, total int)) (store.Store, error) {
	db, err := openDirectory(dir)
	if err != nil {
		return nil, err
	}
	opened, err := load(db, dir, types, progress)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", db.Path(), err), db.Close())
	}
	return opened, nil
}

func openDirectory(dir string) (*bbolt.DB, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	path := filepath.Join(dir, dataFile)
	db, err := openFile(path)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("the data directory %s is in use by %s", dir, readOwner(dir))
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

func openFile(path string) (*bbolt.DB, error) {
	isNew, err := checkFile(path)
	if err != nil {
		return nil, err
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: tryOnce, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
	// What a full disk has left of the first pages would pass for a truncated store.
	if isNew && err != nil && !errors.Is(err, bolterrors.ErrTimeout) {
		if file, statErr := os.Stat(path); statErr == nil && file.Size() < int64(4*os.Getpagesize()) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return db, err
}

func load(db *bbolt.DB, dir string, types *api.Types, progress func(loaded, total int)) (store.Store, error) {
	if err := prepare(db, dir); err != nil {
		return nil, err
	}
	resources, status := backendsOf(db, types)
	resources.progress = progress
	// The status store would write a second after it has loaded, so the resources must prove readable first.
	loaded, err := resources.Load()
	if err != nil {
		return nil, err
	}
	return engine.Open(types, &loadedBackend{resources, loaded}, engine.Deferred(status))
}

// loadedBackend hands over once what has been loaded ahead.
type loadedBackend struct {
	*backend
	loaded *engine.Commit
}

func (b *loadedBackend) Load() (loaded *engine.Commit, err error) {
	loaded, b.loaded = b.loaded, nil
	return loaded, nil
}

// prepare writes nothing to a file that has its format version.
func prepare(db *bbolt.DB, dir string) error {
	var isNew bool
	err := db.View(func(tx *bbolt.Tx) error {
		isNew = tx.Bucket([]byte(metaBucket)) == nil
		return nil
	})
	if err == nil && isNew {
		err = db.Update(func(tx *bbolt.Tx) error {
			meta, err := tx.CreateBucket([]byte(metaBucket))
			if err != nil {
				return err
			}
			return meta.Put([]byte(formatKey), []byte(formatVersion))
		})
	}
	if err != nil {
		return err
	}
	return errors.Join(writeOwner(dir), syncDirectory(dir))
}

// syncDirectory makes the new file's name durable, which bbolt leaves to its caller.
func syncDirectory(dir string) error {
	handle, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}

func writeOwner(dir string) error {
	host, _ := os.Hostname()
	owner := fmt.Sprintf("%s (pid %d on %s)\n", filepath.Base(os.Args[0]), os.Getpid(), host)
	return os.WriteFile(filepath.Join(dir, ownerFile), []byte(owner), 0o600)
}

func readOwner(dir string) string {
	owner, err := os.ReadFile(filepath.Join(dir, ownerFile))
	if err != nil || len(owner) == 0 {
		return "another process"
	}
	return strings.TrimSpace(string(owner))
}
