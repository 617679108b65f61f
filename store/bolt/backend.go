package bolt

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/engine"
	"github.com/kds-mesh/kds/store/internal/recordpb"
)

const (
	metaBucket      = "meta"
	resourcesBucket = "resources"
	statusBucket    = "status"

	headKey       = "head"
	entriesBucket = "entries"
	recordsBucket = "records"

	entriesPerProgress = 10_000
)

// backend keeps one engine's data under one bucket.
type backend struct {
	db *bbolt.DB
	// update is db.Update, except in tests.
	update func(func(*bbolt.Tx) error) error
	types  *api.Types
	root   []byte
	ownsDB bool
	// progress may be nil.
	progress func(loaded, total int)
}

func backendsOf(db *bbolt.DB, types *api.Types) (resources, status *backend) {
	return &backend{db: db, update: db.Update, types: types, root: []byte(resourcesBucket), ownsDB: true},
		&backend{db: db, update: db.Update, types: types, root: []byte(statusBucket)}
}

func (b *backend) Load() (*engine.Commit, error) {
	loaded := engine.NewCommit()
	return loaded, b.db.View(func(tx *bbolt.Tx) error {
		root := tx.Bucket(b.root)
		if root == nil {
			return nil
		}
		var stored head
		if json.Unmarshal(root.Get([]byte(headKey)), &stored) != nil || root.Bucket([]byte(entriesBucket)) == nil || root.Bucket([]byte(recordsBucket)) == nil {
			return damaged("the head of its %s cannot be read", b.root)
		}
		if stored.Checksum != checksumOfHead(stored.Head)+checksumOfContent(root) {
			return damaged("the checksum of its %s does not match", b.root)
		}
		loaded.Head = stored.Head
		for name, value := range all(root.Bucket([]byte(recordsBucket))) {
			loaded.Records[string(name)] = bytes.Clone(value)
		}
		entries := root.Bucket([]byte(entriesBucket))
		total := sync.OnceValue(func() int { return entries.Stats().KeyN })
		for key, value := range all(entries) {
			change, err := recordpb.Decode(b.types, value)
			if err != nil {
				return fmt.Errorf("read %q: %w; if a later release wrote it, run that one", key, err)
			}
			if loaded.Entries[change.Resource.Key] = &change; b.progress != nil && len(loaded.Entries)%entriesPerProgress == 0 {
				b.progress(len(loaded.Entries), total())
			}
		}
		return nil
	})
}

func checksumOfContent(root *bbolt.Bucket) (sum checksum) {
	for _, name := range []string{entriesBucket, recordsBucket} {
		for key, value := range all(root.Bucket([]byte(name))) {
			sum += checksumOf(key, value)
		}
	}
	return sum
}

func all(bucket *bbolt.Bucket) func(yield func(key, value []byte) bool) {
	return func(yield func(key, value []byte) bool) {
		cursor := bucket.Cursor()
		for key, value := cursor.First(); key != nil && yield(key, value); {
			key, value = cursor.Next()
		}
	}
}

func (b *backend) Commit(commit *engine.Commit) error {
	var written []byte
	err := b.update(func(tx *bbolt.Tx) error {
		err := b.write(tx, commit)
		if err == nil {
			written = b.storedHead(tx)
		}
		return err
	})
	if err == nil {
		return nil
	}
	// If only the last fsync fails, bbolt reports that and yet goes on from the transaction.
	_ = b.db.View(func(tx *bbolt.Tx) error { // a file that cannot be read takes no write either
		if written != nil && bytes.Equal(b.storedHead(tx), written) {
			err = fmt.Errorf("%w: %w", store.ErrInDoubt, err)
		}
		return nil
	})
	return err
}

// storedHead differs after each commit, by its checksum.
func (b *backend) storedHead(tx *bbolt.Tx) []byte {
	if root := tx.Bucket(b.root); root != nil {
		return bytes.Clone(root.Get([]byte(headKey)))
	}
	return nil
}

func (b *backend) write(tx *bbolt.Tx, commit *engine.Commit) error {
	entries, err := encodeEntries(commit)
	if err != nil {
		return err
	}
	root, err := tx.CreateBucketIfNotExists(b.root)
	if err != nil {
		return err
	}
	var before head
	sum := checksumOfHead(commit.Head)
	if json.Unmarshal(root.Get([]byte(headKey)), &before) == nil { // a new store has none
		sum += before.Checksum - checksumOfHead(before.Head)
	}
	for name, values := range map[string]map[string][]byte{entriesBucket: entries, recordsBucket: commit.Records} {
		change, err := write(root, name, values)
		if err != nil {
			return err
		}
		sum += change
	}
	encoded, err := json.Marshal(head{commit.Head, sum})
	if err != nil {
		return err
	}
	return root.Put([]byte(headKey), encoded)
}

func encodeEntries(commit *engine.Commit) (_ map[string][]byte, err error) {
	entries := make(map[string][]byte, len(commit.Entries))
	for key, change := range commit.Entries {
		if entries[recordpb.Key(key)], err = recordpb.Encode(change); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// write stores values, and deletes the keys whose value is nil. It returns what that adds to the checksum.
func write(root *bbolt.Bucket, name string, values map[string][]byte) (change checksum, err error) {
	bucket, err := root.CreateBucketIfNotExists([]byte(name))
	if err != nil {
		return 0, err
	}
	// bbolt splits nodes only at commit, so unordered inserts would take quadratic time.
	for _, name := range slices.Sorted(maps.Keys(values)) {
		key, value := []byte(name), values[name]
		if change += checksumOf(key, value) - checksumOf(key, bucket.Get(key)); value == nil {
			err = bucket.Delete(key)
		} else {
			err = bucket.Put(key, value)
		}
		if err != nil {
			return 0, err
		}
	}
	return change, nil
}

func (b *backend) Close() error {
	if b.ownsDB {
		return b.db.Close()
	}
	return nil
}
