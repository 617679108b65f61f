package engine

import (
	"errors"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// ErrNotEmpty refuses a restore.
var ErrNotEmpty = errors.New("it holds data, which a restore never overwrites")

// Image is all of a store, as a backend would load it.
type Image struct {
	Resources, Status *Commit
}

// ImageOf returns the newest durable state of a store. It delays no writer.
func ImageOf(s store.Store) (Image, error) {
	resources, isOwn := s.Snapshot().(*snapshot)
	status, isOwnToo := s.Status().Snapshot().(*snapshot)
	if !isOwn || !isOwnToo {
		return Image{}, errors.New("the store is not one of kds")
	}
	return Image{resources.whole(), status.whole()}, nil
}

func (s *state) whole() *Commit {
	whole := NewCommit()
	whole.Head = s.head
	s.byKey.Scan(func(change store.Change) bool {
		whole.Entries[change.Resource.Key] = &change
		return true
	})
	s.records.Scan(func(r record) bool {
		whole.Records[r.name] = r.value
		return true
	})
	return whole
}

// Open returns a store in memory that goes on from the image, in a new epoch.
func (i Image) Open(types *api.Types) (*Engine, error) {
	return Open(types, unkept{i.Resources}, unkept{i.Status})
}
