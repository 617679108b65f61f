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
	"github.com/kds-mesh/kds/store/internal/engine"
	"github.com/kds-mesh/kds/store/internal/recordpb"
)

const (
	headKey       = "head"
	entriesBucket = "entries"
	recordsBucket = "records"

	entriesPerProgress = 10_000
)

// backend keeps one engine's data under one bucket.
type backend struct {
	db     *bbolt.DB
	types  *api.Types
	root   []byte
	ownsDB bool
	// progress may be nil.
	progress func(loaded, total int)
}

func (b *backend) Load() (*engine.Commit, error) {
	loaded := engine.NewCommit()
	return loaded, b.db.View(func(tx *bbolt.Tx) error {
		root := tx.Bucket(b.root)
		if root == nil {
			return nil
		}
		if err := json.Unmarshal(root.Get([]byte(headKey)), &loaded.Head); err != nil {
			return fmt.Errorf("read the head: %w", err)
		}
		for name, value := range all(root.Bucket([]byte(recordsBucket))) {
			loaded.Records[string(name)] = bytes.Clone(value)
		}
		entries := root.Bucket([]byte(entriesBucket))
		total := sync.OnceValue(func() int { return entries.Stats().KeyN })
		for key, value := range all(entries) {
			change, err := recordpb.Decode(b.types, value)
			if err != nil {
				return fmt.Errorf("read %q: %w", key, err)
			}
			if loaded.Entries[change.Resource.Key] = &change; b.progress != nil && len(loaded.Entries)%entriesPerProgress == 0 {
				b.progress(len(loaded.Entries), total())
			}
		}
		return nil
	})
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
	head, err := json.Marshal(commit.Head)
	if err != nil {
		return err
	}
	entries := make(map[string][]byte, len(commit.Entries))
	for key, change := range commit.Entries {
		var value []byte
		if change != nil {
			if value, err = recordpb.Encode(*change); err != nil {
				return err
			}
		}
		entries[string(key.Type)+"/"+key.Mesh+"/"+key.Name] = value
	}
	return b.db.Update(func(tx *bbolt.Tx) error {
		root, err := tx.CreateBucketIfNotExists(b.root)
		if err != nil {
			return err
		}
		if err := write(root, entriesBucket, entries); err != nil {
			return err
		}
		if err := write(root, recordsBucket, commit.Records); err != nil {
			return err
		}
		return root.Put([]byte(headKey), head)
	})
}

// write stores values, and deletes the keys whose value is nil.
func write(root *bbolt.Bucket, name string, values map[string][]byte) error {
	bucket, err := root.CreateBucketIfNotExists([]byte(name))
	if err != nil {
		return err
	}
	// bbolt splits nodes only at commit, so unordered inserts would take quadratic time.
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if values[key] == nil {
			err = bucket.Delete([]byte(key))
		} else {
			err = bucket.Put([]byte(key), values[key])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) Close() error {
	if b.ownsDB {
		return b.db.Close()
	}
	return nil
}
