package rollout

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// PauseAll pauses the rollouts that would go on by themselves, and returns their revisions.
func PauseAll(tx store.Tx, by string) (paused []api.Revision) {
	for _, r := range slices.Collect(all(tx, activePrefix)) {
		if !r.Paused && !r.Halted {
			pause(tx, r, by)
			paused = append(paused, r.Revision)
		}
	}
	return paused
}
