// Package store defines where resources are kept and how their changes are followed.
//
// Every transaction that changes something gets the next revision. Reads come
// from immutable snapshots in memory and never block or delay a writer. A reader
// follows the change feed by holding a snapshot, waiting on [Snapshot.Next], and
// asking the newer one what changed.
//
// Packages memory, bolt and postgres implement the interfaces. They may gain methods, so
// other code should wrap a Store rather than implement one.
package store

import (
	"context"
	"errors"
	"iter"

	"github.com/kds-mesh/kds/api"
)

// ErrConflict means that a resource is no longer at the version that a writer read.
var ErrConflict = errors.New("the resource was changed by someone else")

// ErrClosed means that the store has been closed.
var ErrClosed = errors.New("the store is closed")

// Store holds resources. It is safe for concurrent use.
type Store interface {
	// Snapshot returns the newest durable state.
	Snapshot() Snapshot
	// Update runs change as one transaction and returns the revision that holds
	// its result, once that is durable. If it fails, except with ErrInDoubt, nothing is
	// written. Transactions run one at a time, so change must not block.
	Update(ctx context.Context, change func(Tx) error) (api.Revision, error)
	// InLineage reports whether this store once was in the state that the cursor
	// names. A restored backup fails this for the revisions that it lost, even
	// after its counter has passed them.
	InLineage(cursor Cursor) bool
	// Status returns the companion store for insights. Its writes make no
	// revision here and reach the disk about a second later. Its own Status is nil.
	Status() Store
	// Close writes pending status and releases the store.
	Close() error
}

// Cursor names one state of one store.
type Cursor struct {
	// Identity is drawn when the store is created.
	Identity string `json:"identity"`
	// Epoch was drawn at the start of the process that wrote Revision.
	Epoch    string       `json:"epoch"`
	Revision api.Revision `json:"revision"`
}

// Reader reads one consistent state. What it returns must not be changed.
type Reader interface {
	// Types is the table that the store was opened with.
	Types() *api.Types
	// Get returns a resource, or nil.
	Get(key api.Key) *api.Resource
	// List yields the resources of a type by mesh and name. An empty mesh means all.
	List(typ api.Type, mesh string) iter.Seq[*api.Resource]
	// From yields the copies that were synced from a peer.
	From(peer string) iter.Seq[*api.Resource]
	// Copy returns the resource that a peer sent under a name on the wire, or nil.
	Copy(peer string, typ api.Type, wireName string) *api.Resource
	// Record returns what Tx.SetRecord stored under name, or nil.
	Record(name string) []byte
	// Records yields, in order, the records whose names have a prefix, starting at prefix+from.
	// A transaction must not set records while it ranges.
	Records(prefix, from string) iter.Seq2[string, []byte]
}

// Snapshot is the state at one revision. It stays valid for as long as it is held.
type Snapshot interface {
	Reader
	// Cursor names this state.
	Cursor() Cursor
	// Changes yields the latest change of each key that changed after since,
	// oldest first. If deletions of that age are forgotten, complete is false
	// and the reader must list again.
	Changes(since api.Revision) (changes iter.Seq[Change], complete bool)
	// Next is closed when a later revision is durable.
	Next() <-chan struct{}
}

// Change is the latest write to one key.
type Change struct {
	// Resource is the new state; its Version is the revision of the change. Of a
	// deleted resource, the key, labels and source remain, with an empty spec.
	Resource *api.Resource
	Deleted  bool
}

// Outcome says what a write did.
type Outcome string

// The outcomes, in kubectl's words.
const (
	Created    Outcome = "created"
	Configured Outcome = "configured"
	Unchanged  Outcome = "unchanged"
)

// Tx reads its own writes. It is valid only within the function that it was passed to.
type Tx interface {
	Reader
	// Revision is the one that the transaction makes, if it changes anything.
	Revision() api.Revision
	// Advance makes that revision for a transaction that sets only records, so that readers wake up to them.
	Advance()
	// Put creates or replaces a resource, and takes over its labels and spec. A
	// Version other than 0 must be the stored one, or the error is ErrConflict.
	Put(resource *api.Resource) (Outcome, error)
	// Touch gives a resource a new Version and changes nothing else, so that readers of the feed look at it again.
	Touch(key api.Key)
	// Delete removes a resource and reports whether it was there.
	Delete(key api.Key) bool
	// SetRecord stores a small value of the process itself, such as a peer's
	// cursor. Nil removes it. Records commit with the transaction, but make no
	// revision and are not in the change feed.
	SetRecord(name string, value []byte)
}
