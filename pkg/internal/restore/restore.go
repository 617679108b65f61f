// Package restore makes the content of a backup safe to serve, although the world has moved on since it was taken.
//
// A zone of kds guards itself: it sees that the store never was at its cursor, and holds
// what it would lose. This package deals with what that does not cover.
package restore

import (
	"context"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/store"
)

// Precautions says what Prepare has changed.
type Precautions struct {
	// Paused are rollouts, which may have been aborted since.
	Paused []api.Revision
	// Expelled are the zones that were admitted without a token. Those are Kuma's, and delete whatever their global lacks.
	Expelled []string
	// Revoked counts the tokens that the backup lists. Later ones lose their key.
	Revoked int
}

// Prepare edits a store that nobody serves yet.
func Prepare(ctx context.Context, s store.Store, revokeTokens bool) (taken Precautions, err error) {
	_, err = s.Update(ctx, func(tx store.Tx) error {
		taken.Paused = rollout.PauseAll(tx, "restore")
		for zone := range tx.List(api.ZoneType, "") {
			if zone.Labels[api.AdmitLabel] != "true" {
				continue
			}
			expelled := zone.Clone()
			delete(expelled.Labels, api.AdmitLabel)
			if _, err := tx.Put(expelled); err != nil {
				return err
			}
			taken.Expelled = append(taken.Expelled, zone.Name)
		}
		return nil
	})
	if err != nil || !revokeTokens {
		return taken, err
	}
	keyring, err := auth.OpenKeyring(ctx, s)
	if err != nil {
		return taken, err
	}
	rotation, err := keyring.Rotate(ctx, true)
	taken.Revoked = rotation.Revoked
	return taken, err
}
