package reconcile

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/peerrecord"
	"github.com/kds-mesh/kds/store"
)

// Fewer deletions than this are an ordinary edit, however little is held.
const minSuspectDeletions = 3

// trust is how far one batch is believed. Loss needs evidence: a peer that cannot
// show that it is the one that sent what we hold may only add to it.
type trust struct {
	// doubt is empty if the peer may delete and overwrite.
	doubt   string
	adopted bool
}

func judge(state store.Reader, here api.Origin, batch Batch, resources []*api.Resource) trust {
	record := peerrecord.Read(state, batch.Peer.Name)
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
	record := peerrecord.Read(tx, batch.Peer.Name)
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
	record.Write(tx, batch.Peer.Name)
}
