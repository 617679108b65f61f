// Package memory is a store that keeps nothing past its process, for tests and trials.
package memory

import (
	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/engine"
)

// New returns an empty store with an identity of its own.
func New(types *api.Types) store.Store {
	opened, err := engine.Open(types, nowhere{}, nowhere{})
	if err != nil {
		panic(err) // only a backend can fail, and this one does not
	}
	return opened
}

type nowhere struct{}

func (nowhere) Load() (*engine.Commit, error) { return engine.NewCommit(), nil }
func (nowhere) Commit(*engine.Commit) error   { return nil }
func (nowhere) Close() error                  { return nil }
