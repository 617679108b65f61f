// Package peerrecord keeps, beside what a KDS peer sent, how far that peer has come and whether it is believed.
package peerrecord

import (
	"bytes"
	"encoding/json"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/store"
)

// Record is what a receiver keeps of a peer. It commits with each batch.
type Record struct {
	// Cursor is zero for a peer without batches.
	Cursor store.Cursor `json:"cursor,omitzero"`
	// Doubt says why deletions and overwrites are held.
	Doubt string `json:"doubt,omitempty"`
	// Seen is the identity of the store that last answered, which is the one
	// that an operator looks at before adopting it.
	Seen    string `json:"seen,omitempty"`
	Adopted bool   `json:"adopted,omitempty"`
}

func nameOf(peer string) string { return "peer/" + peer }

// Read returns the record of a peer, or zero.
func Read(state store.Reader, peer string) Record {
	var record Record
	// An absent or unreadable record is a peer of unknown lineage, which is the safe reading.
	_ = json.Unmarshal(state.Record(nameOf(peer)), &record)
	return record
}

// Write replaces the record of a peer.
func (p Record) Write(tx store.Tx, peer string) {
	encoded, _ := json.Marshal(p) //nolint:errchkjson // strings and numbers always encode
	tx.SetRecord(nameOf(peer), encoded)
}

// CursorOf returns the state of a peer that this store last took whole, or zero.
func CursorOf(state store.Reader, peer string) store.Cursor {
	return Read(state, peer).Cursor
}

// CursorCache is [CursorOf] for a caller that asks often. The zero value is ready.
type CursorCache struct {
	record []byte
	cursor store.Cursor
}

// Of decodes the peer's record only if it differs from the last.
func (c *CursorCache) Of(state store.Reader, peer string) store.Cursor {
	if record := state.Record(nameOf(peer)); !bytes.Equal(record, c.record) {
		c.record, c.cursor = record, CursorOf(state, peer)
	}
	return c.cursor
}

// HasHeardFrom reports whether this store has ever taken a batch of a peer, even an empty one.
func HasHeardFrom(state store.Reader, peer string) bool {
	return state.Record(nameOf(peer)) != nil
}

// UnheardZones returns the enabled zones that the global knows of and has not heard from.
func UnheardZones(state store.Reader) []string {
	var names []string
	for zone := range state.List(api.ZoneType, "") {
		if audience.IsEnabled(zone) && !HasHeardFrom(state, zone.Name) {
			names = append(names, zone.Name)
		}
	}
	return names
}

// Adopt accepts, from the peer's next stream on, the deletions and overwrites
// that are held. It holds good only for the store that answered last.
func Adopt(tx store.Tx, peer string) {
	record := Read(tx, peer)
	record.Adopted = true
	record.Write(tx, peer)
}

// Forget deletes all that a peer sent, and its cursor.
func Forget(tx store.Tx, peer string) {
	for r := range tx.From(peer) {
		tx.Delete(r.Key)
	}
	tx.SetRecord(nameOf(peer), nil)
}
