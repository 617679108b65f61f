// Package bolt is the default store: one bbolt file in a directory, with no set-up.
//
// The file has the bucket "meta", with the format version, and the buckets
// "resources" and "status". Each of those two holds its head as JSON and the
// buckets "entries" and "records".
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

	formatVersion = "1"

	// tryOnce makes bbolt try the lock once; no timeout would wait for ever.
	tryOnce = time.Nanosecond
	// minFileSize is the four pages with which bbolt starts a file.
	minFileSize = 4 * 4096
)

// Open opens the store in dir, creating both if need be. If another process has
// it open, Open fails at once and names that process.
func Open(dir string, types *api.Types) (store.Store, error) {
	return OpenWithProgress(dir, types, func(int, int) {})
}

// OpenWithProgress is Open that tells, after every 10,000 resources, how far the loading is.
func OpenWithProgress(dir string, types *api.Types, progress func(loaded, total int)) (store.Store, error) {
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
	opened, err := load(db, dir, types, progress)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return opened, nil
}

func openFile(path string) (*bbolt.DB, error) {
	if err := checkLength(path); err != nil {
		return nil, err
	}
	return bbolt.Open(path, 0o600, &bbolt.Options{Timeout: tryOnce, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
}

// checkLength refuses a truncated file. To open one for writing, bbolt walks all
// its pages, and crashes at the first that is missing.
func checkLength(path string) error {
	file, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	// An empty file is harmless only if no start has got as far as naming an owner.
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), ownerFile)); err != nil && file.Size() == 0 {
		return nil
	}
	if file.Size() < minFileSize {
		return truncated(file.Size(), minFileSize)
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: tryOnce, ReadOnly: true})
	if err != nil {
		return err
	}
	return errors.Join(db.View(func(tx *bbolt.Tx) error {
		// Another process may have grown the file before the lock was taken.
		file, err := os.Stat(path)
		if err == nil && file.Size() < tx.Size() {
			return truncated(file.Size(), tx.Size())
		}
		return err
	}), db.Close())
}

func truncated(size, needed int64) error {
	return fmt.Errorf("it is truncated: it has %d bytes and needs at least %d; restore a backup, or move it away to start with an empty store", size, needed)
}

func load(db *bbolt.DB, dir string, types *api.Types, progress func(loaded, total int)) (store.Store, error) {
	if err := db.Update(checkFormat); err != nil {
		return nil, err
	}
	if err := errors.Join(writeOwner(dir), syncDirectory(dir)); err != nil {
		return nil, err
	}
	return engine.Open(types,
		&backend{db: db, types: types, root: []byte("resources"), ownsDB: true, progress: progress},
		engine.Deferred(&backend{db: db, types: types, root: []byte("status")}))
}

func checkFormat(tx *bbolt.Tx) error {
	if meta := tx.Bucket([]byte("meta")); meta != nil {
		if found := string(meta.Get([]byte("format"))); found != formatVersion {
			return fmt.Errorf("it has format version %q and this release reads version %q; run the release that wrote it, or a later one", found, formatVersion)
		}
		return nil
	}
	if name, _ := tx.Cursor().First(); name != nil {
		return errors.New("it was not written by kds")
	}
	meta, err := tx.CreateBucket([]byte("meta"))
	if err != nil {
		return err
	}
	return meta.Put([]byte("format"), []byte(formatVersion))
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
