package reconcile

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Fewer deletions than this are an ordinary edit, however little is held.
const minSuspectDeletions = 3

// peerRecord is what a receiver keeps of a peer. It commits with each batch.
type peerRecord struct {
	// Cursor is zero for a peer without batches.
	Cursor store.Cursor `json:"cursor,omitzero"`
	// Doubt says why deletions and overwrites are held.
	Doubt string `json:"doubt,omitempty"`
	// Seen is the identity of the store that last answered, which is the one
	// that an operator looks at before adopting it.
	Seen    string `json:"seen,omitempty"`
	Adopted bool   `json:"adopted,omitempty"`
}

func peerRecordName(peer string) string { return "peer/" + peer }

func readPeerRecord(state store.Reader, peer string) peerRecord {
	var record peerRecord
	// An absent or unreadable record is a peer of unknown lineage, which is the safe reading.
	_ = json.Unmarshal(state.Record(peerRecordName(peer)), &record)
	return record
}

func (p peerRecord) write(tx store.Tx, peer string) {
	encoded, _ := json.Marshal(p) //nolint:errchkjson // strings and numbers always encode
	tx.SetRecord(peerRecordName(peer), encoded)
}

// CursorOf returns the state of a peer that this store last took whole, or zero.
func CursorOf(state store.Reader, peer string) store.Cursor {
	return readPeerRecord(state, peer).Cursor
}

// CursorCache is [CursorOf] for a caller that asks often. The zero value is ready.
type CursorCache struct {
	record []byte
	cursor store.Cursor
}

// Of decodes the peer's record only if it differs from the last.
func (c *CursorCache) Of(state store.Reader, peer string) store.Cursor {
	if record := state.Record(peerRecordName(peer)); !bytes.Equal(record, c.record) {
		c.record, c.cursor = record, CursorOf(state, peer)
	}
	return c.cursor
}

// HasHeardFrom reports whether this store has ever taken a batch of a peer, even an empty one.
func HasHeardFrom(state store.Reader, peer string) bool {
	return state.Record(peerRecordName(peer)) != nil
}

// UnheardZones returns the enabled zones that the global knows of and has not heard from.
func UnheardZones(state store.Reader) []string {
	var names []string
	for zone := range state.List(api.ZoneType, "") {
		if isEnabled(zone) && !HasHeardFrom(state, zone.Name) {
			names = append(names, zone.Name)
		}
	}
	return names
}

// Adopt accepts, from the peer's next stream on, the deletions and overwrites
// that are held. It holds good only for the store that answered last.
func Adopt(tx store.Tx, peer string) {
	record := readPeerRecord(tx, peer)
	record.Adopted = true
	record.write(tx, peer)
}

// Forget deletes all that a peer sent, and its cursor.
func Forget(tx store.Tx, peer string) {
	for r := range tx.From(peer) {
		tx.Delete(r.Key)
	}
	tx.SetRecord(peerRecordName(peer), nil)
}

// trust is how far one batch is believed. Loss needs evidence: a peer that cannot
// show that it is the one that sent what we hold may only add to it.
type trust struct {
	// doubt is empty if the peer may delete and overwrite.
	doubt   string
	adopted bool
}

func judge(state store.Reader, here api.Origin, batch Batch, resources []*api.Resource) trust {
	record := readPeerRecord(state, batch.Peer.Name)
	hasIdentity := batch.Cursor.Identity != ""
	switch {
	case !batch.First:
		return trust{doubt: record.Doubt}
	case batch.Adopted && here == api.OriginZone, record.Adopted && record.Seen == batch.Cursor.Identity:
		return trust{adopted: true}
	case hasIdentity && batch.InLineage && record.Cursor.Identity == batch.Cursor.Identity:
		return trust{}
	case hasIdentity && record.Cursor.Identity == batch.Cursor.Identity:
		return trust{doubt: "the sender's store has gone back to an older state, as after restoring a backup"}
	case hasIdentity, record.Cursor.Identity != "":
		return trust{doubt: "the sender's store is not the one that sent it"}
	case record.Doubt != "":
		return trust{doubt: record.Doubt}
	default:
		return trust{doubt: doubtWithoutIdentity(state, batch, resources)}
	}
}

// doubtWithoutIdentity judges a Kuma peer, which has no lineage, by its first answer.
func doubtWithoutIdentity(state store.Reader, batch Batch, resources []*api.Resource) string {
	clusterID := api.Key{Type: api.ConfigType, Name: api.ClusterIDName}
	if known := state.Get(clusterID); known != nil && known.Source.Peer == batch.Peer.Name {
		if i := slices.IndexFunc(resources, func(r *api.Resource) bool { return r.Key == clusterID }); i >= 0 && !sameButForSync(known, resources[i]) {
			return "the sender's cluster id is not that of the global that sent it"
		}
	}
	var total, deleted int
	// Proxies come and go in numbers, so they are no evidence.
	for r := range state.From(batch.Peer.Name) {
		if r.Type != api.DataplaneType {
			total++
		}
	}
	for _, id := range batch.Removed {
		if id.Type != api.DataplaneType && state.Copy(batch.Peer.Name, id.Type, id.Name) != nil {
			deleted++
		}
	}
	if deleted >= minSuspectDeletions && 2*deleted > total {
		return "the sender's first answer lacks most of what it sent before"
	}
	return ""
}

// save records the outcome. The cursor stays while anything is held, so that the
// doubt outlives a restart. A first answer that costs nothing needs no adoption.
func (t trust) save(tx store.Tx, batch Batch, heldAny bool) {
	record := readPeerRecord(tx, batch.Peer.Name)
	record.Seen = batch.Cursor.Identity
	if batch.First {
		record.Adopted = false
	}
	// What is held may be of a type that this answer leaves out.
	if batch.First && (!batch.Partial || t.adopted) {
		record.Doubt = ""
	}
	if heldAny {
		record.Doubt = t.doubt
	}
	if record.Doubt == "" {
		record.Cursor = batch.Cursor
	}
	record.write(tx, batch.Peer.Name)
}
