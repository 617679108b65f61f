package insight

import (
	"context"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// That a proxy has connected is a record, because an insight may be lost in a
// crash, and the zone would then not wait for a proxy that still serves.

func connectedRecord(proxy api.Key) string {
	return "connected/" + string(proxy.Type) + "/" + proxy.Mesh + "/" + proxy.Name
}

// HasConnected reports whether an Envoy has ever run as this proxy.
func HasConnected(state store.Reader, proxy api.Key) bool {
	return state.Record(connectedRecord(proxy)) != nil
}

// NoteConnected waits for the disk only at a proxy's first connection.
func NoteConnected(ctx context.Context, s store.Store, proxy api.Key) error {
	if HasConnected(s.Snapshot(), proxy) {
		return nil
	}
	_, err := s.Update(ctx, func(tx store.Tx) error {
		if tx.Get(proxy) != nil {
			tx.SetRecord(connectedRecord(proxy), []byte{1})
		}
		return nil
	})
	return err
}

// ForgetConnected belongs in the transaction that deletes a proxy.
func ForgetConnected(tx store.Tx, proxy api.Key) { tx.SetRecord(connectedRecord(proxy), nil) }
