package reconcile

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Delta takes a peer from one state to another.
type Delta struct {
	Items   []*Item
	Removed []ItemID
	Ties    []Tie
	// Cursor is the sender's state that the delta leads to.
	Cursor store.Cursor
	// Digest, if set, is of the versions that the receiver should then hold. A
	// receiver that gets another result stores nothing and lists its versions.
	Digest string
}

// IsEmpty reports whether the delta changes nothing.
func (d Delta) IsEmpty() bool { return len(d.Items) == 0 && len(d.Removed) == 0 }

// byID maps each written item to itself, and each removed one to nil.
func (d Delta) byID() map[ItemID]*Item {
	all := make(map[ItemID]*Item, len(d.Items)+len(d.Removed))
	for _, id := range d.Removed {
		all[id] = nil
	}
	for _, item := range d.Items {
		all[item.ID] = item
	}
	return all
}

// Tie is a transaction that both wrote and deleted. Its removals wait while one
// of its writes is rejected: they may have been replaced by it.
type Tie struct {
	Written []ItemID `json:"written"`
	Removed []ItemID `json:"removed"`
}

func (t Tie) touches(ids map[ItemID]*Item) bool {
	return slices.ContainsFunc(slices.Concat(t.Written, t.Removed), func(id ItemID) bool {
		_, found := ids[id]
		return found
	})
}

// Batch is a delta as its receiver sees it.
type Batch struct {
	Delta
	Peer Peer
	// Types are those that the batch answers for: all insights, or none.
	Types []api.Type
	// First marks the answer to a subscription, which may differ from what is
	// held in any way. Later batches follow changes.
	First bool
	// Partial marks a first batch that answers for only some of Types.
	Partial bool
	// InLineage is the sender's word, in a first batch, that it was once at the
	// cursor that the receiver presented.
	InLineage bool
	// Adopted is the global's word, in a first batch, that its operator accepts
	// what the zone holds back.
	Adopted bool
}

// Versions maps the items that a peer holds to their versions.
type Versions map[ItemID]string

// Digest sums up the versions, whatever their order.
func (v Versions) Digest() string {
	var sum digest
	for id, version := range v {
		sum.add(fingerprint(id, version))
	}
	return sum.String()
}

type digest [16]byte

func fingerprint(id ItemID, version string) digest {
	hash := sha256.Sum256([]byte(string(id.Type) + "\x00" + id.Name + "\x00" + version))
	return digest(hash[:16])
}

func (d *digest) add(term digest) { subtle.XORBytes(d[:], d[:], term[:]) }

func (d *digest) String() string { return hex.EncodeToString(d[:]) }
