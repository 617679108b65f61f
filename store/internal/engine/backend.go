package engine

import (
	"crypto/rand"
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Backend makes writes durable. The engine calls it from one goroutine at a time.
type Backend interface {
	// Load returns all that was committed, as one Commit. For a new store it is empty.
	Load() (*Commit, error)
	// Commit writes all of commit or none of it. If it may have been all, the error is store.ErrInDoubt.
	Commit(commit *Commit) error
	Close() error
}

// unkept is a Backend that starts with some content, and keeps nothing.
type unkept struct{ content *Commit }

func (u unkept) Load() (*Commit, error) { return u.content, nil }
func (unkept) Commit(*Commit) error     { return nil }
func (unkept) Close() error             { return nil }

// Commit is the net effect of one or more transactions.
type Commit struct {
	Head Head
	// Entries maps to nil where a tombstone is forgotten.
	Entries map[api.Key]*store.Change
	// Records maps to nil where a record is removed.
	Records map[string][]byte
}

// NewCommit returns an empty Commit.
func NewCommit() *Commit {
	return &Commit{Entries: map[api.Key]*store.Change{}, Records: map[string][]byte{}}
}

// IsEmpty is true also of a store that has been opened, and never written to.
func (c *Commit) IsEmpty() bool { return len(c.Entries) == 0 && len(c.Records) == 0 }

func (c *Commit) absorb(later *Commit) {
	c.Head = later.Head
	maps.Copy(c.Entries, later.Entries)
	maps.Copy(c.Records, later.Records)
}

// MaxEpochs bounds the head, which every commit writes. A cursor of an older epoch is no longer known to be in the lineage.
const MaxEpochs = 1000

// Head is what a store knows of itself.
type Head struct {
	Identity string       `json:"identity"`
	Revision api.Revision `json:"revision"`
	// Floor is the newest revision of which a deletion is forgotten.
	Floor  api.Revision `json:"floor"`
	Epochs []Epoch      `json:"epochs"`
}

// Epoch is one run of a process. It wrote the revisions from First up to the next epoch's.
type Epoch struct {
	ID    string       `json:"id"`
	First api.Revision `json:"first"`
}

// started returns the head for a new run.
func (h Head) started() Head {
	if h.Identity == "" {
		h.Identity = rand.Text()
	}
	// No cursor names an epoch that wrote nothing, so restarts alone leave no trace.
	h.Epochs = slices.DeleteFunc(slices.Clone(h.Epochs), func(e Epoch) bool { return e.First > h.Revision })
	h.Epochs = append(h.Epochs, Epoch{ID: rand.Text()[:13], First: h.Revision + 1})
	h.Epochs = h.Epochs[max(len(h.Epochs)-MaxEpochs, 0):]
	return h
}

func (h Head) holds(cursor store.Cursor) bool {
	return cursor.Revision <= h.Revision && h.cursorAt(cursor.Revision) == cursor
}

func (h Head) cursorAt(revision api.Revision) store.Cursor {
	cursor := store.Cursor{Identity: h.Identity, Revision: revision}
	for _, epoch := range slices.Backward(h.Epochs) {
		if epoch.First <= revision {
			cursor.Epoch = epoch.ID
			break
		}
	}
	return cursor
}
