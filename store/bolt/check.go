package bolt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// minFileSize is the four pages with which bbolt starts a file.
	minFileSize = 4 * 4096
	// formatTransaction is bbolt's number of the one that writes the format version. The next writes the resources.
	formatTransaction = 2

	remedy = "move it away, and then restore a backup or start with an empty store"
)

// checkFile reads a file's structure and format version without opening it for writing.
func checkFile(path string) (isNew bool, err error) {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	// An empty file is harmless only if no start has got as far as naming an owner.
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), ownerFile)); err != nil && info.Size() == 0 {
		return true, nil
	}
	if info.Size() < minFileSize {
		return false, truncated(info.Size(), minFileSize)
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: tryOnce, ReadOnly: true})
	if slices.ContainsFunc([]error{bolterrors.ErrInvalid, bolterrors.ErrChecksum, bolterrors.ErrVersionMismatch}, func(e error) bool { return errors.Is(err, e) }) {
		return false, damaged("its first pages are not those of a store (%v)", err)
	}
	if err != nil {
		return false, err
	}
	return false, errors.Join(checkOpened(db), db.Close())
}

func checkOpened(db *bbolt.DB) error {
	file, err := os.Open(db.Path())
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it is only read
	// Another process may have grown the file before the lock was taken.
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return db.View(func(tx *bbolt.Tx) error {
		if info.Size() < tx.Size() {
			return truncated(info.Size(), tx.Size())
		}
		if err := checkPages(file, db.Info().PageSize); err != nil {
			return err
		}
		return checkBuckets(tx)
	})
}

func truncated(size, needed int64) error {
	return fmt.Errorf("it is truncated: it has %d bytes and needs at least %d; %s", size, needed, remedy)
}

// checkBuckets keeps a file that has lost a bucket from passing for a new one.
func checkBuckets(tx *bbolt.Tx) error {
	meta := tx.Bucket([]byte(metaBucket))
	if meta == nil {
		if tx.ID() < formatTransaction {
			return nil
		}
		return damaged("it has no format version, or was not written by kds")
	}
	if found := string(meta.Get([]byte(formatKey))); found != formatVersion {
		return fmt.Errorf("it has format version %.20q and this release reads version %q; run the release that wrote it, or a later one", found, formatVersion)
	}
	if tx.Bucket([]byte(resourcesBucket)) == nil && tx.ID() > formatTransaction {
		return damaged("its resources are missing")
	}
	return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		if bucket == nil || !slices.Contains([]string{metaBucket, resourcesBucket, statusBucket}, string(name)) {
			return damaged("it has the unknown key %.20q", name)
		}
		return nil
	})
}
