// Package memory is a store that keeps nothing past its process, for tests and trials.
package memory

import (
	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/engine"
)

// New returns an empty store with an identity of its own.
func New(types *api.Types) store.Store {
	opened, err := engine.Image{Resources: engine.NewCommit(), Status: engine.NewCommit()}.Open(types)
	if err != nil {
		panic(err) // only a backend can fail, and this one does not
	}
	return opened
}
