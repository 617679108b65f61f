package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/store"
)

// ErrNotFound means that a revision was not staged, or so long ago that it is forgotten.
var ErrNotFound = errors.New("there is no such rollout")

// Operator is who steers a rollout.
type Operator struct {
	Name string
	// Authorize returns why they may not write a resource. They must be able to write all of the rollout's.
	Authorize func(*api.Resource) error
}

// Steer pauses, resumes, promotes or aborts a rollout.
func (d *Driver) Steer(ctx context.Context, revision api.Revision, action rest.RolloutAction, by Operator) error {
	_, err := d.config.Store.Update(ctx, func(tx store.Tx) error {
		r := load(tx, revision)
		switch {
		case r == nil:
			return ErrNotFound
		case r.Outcome != "":
			return refusef(api.Key{}, "rollout %d is over: it was %s", revision, r.Outcome)
		}
		if err := authorize(tx, r, by); err != nil {
			return err
		}
		switch action {
		case rest.Pause:
			pause(tx, r, by.Name)
		case rest.Resume:
			return resume(tx, r, by.Name)
		case rest.Promote, rest.PromoteFull:
			promote(tx, r, by.Name, action == rest.PromoteFull)
		case rest.Abort:
			return abort(tx, r, by.Name, cmp.Or(r.Reason, "by "+by.Name))
		default:
			return refusef(api.Key{}, "%.80q is not an action", action)
		}
		return nil
	})
	return err
}

func authorize(state store.Reader, r *rollout, by Operator) error {
	versions, err := stableOf(state, r)
	for key, stable := range versions {
		for _, version := range []*api.Resource{stable, state.Get(key)} {
			if version != nil && by.Authorize != nil && !identity.ComesWithMesh(key) {
				err = cmp.Or(err, by.Authorize(version))
			}
		}
	}
	return err
}

func pause(tx store.Tx, r *rollout, by string) {
	if !r.Paused && !r.Halted {
		r.Paused = true
		r.log(rest.RolloutEvent{Event: string(rest.RolloutPaused), By: by})
		save(tx, r)
	}
}

// resume gives the wave a new timeout, and after a halt a new soak.
func resume(tx store.Tx, r *rollout, by string) error {
	switch {
	case r.state() == rest.RolloutWaiting:
		return refusef(api.Key{}, "rollout %d is not paused: wave %s waits for `kdsctl rollout promote`", r.Revision, r.Waves[r.Released].Name)
	case r.isMoving():
		return nil
	case r.Halted && r.current() != nil:
		r.current().Live = time.Time{}
	}
	r.Paused, r.Halted, r.Reason, r.Since = false, false, "", time.Now().UTC()
	r.log(rest.RolloutEvent{Event: "resumed", By: by})
	save(tx, r)
	return nil
}

// promote starts the next wave, whatever the state of those before.
func promote(tx store.Tx, r *rollout, by string, full bool) {
	for i := range r.Waves[:r.Released] {
		w := &r.Waves[i]
		if w.Waived = w.Waived || r.Halted || w.Live.IsZero(); w.Ended.IsZero() {
			w.Ended = time.Now().UTC()
		}
	}
	r.Paused, r.Halted, r.Reason = false, false, ""
	r.log(rest.RolloutEvent{Event: "promoted", By: by})
	switch {
	case full:
		for r.Released < len(r.Waves) {
			r.release(tx.Revision())
		}
		complete(tx, r, by)
	case isAtEnd(tx, r):
		complete(tx, r, by)
	default:
		r.release(tx.Revision())
		save(tx, r)
	}
}

// abort writes the stable versions back, and remembers what it has replaced.
func abort(tx store.Tx, r *rollout, by, reason string) error {
	stable, err := stableOf(tx, r)
	if err != nil {
		return err
	}
	makeRoomForAbort(tx)
	recorder := history.NewRecorder(tx)
	for _, key := range r.Keys {
		if !identity.ComesWithMesh(key) {
			tx.SetRecord(abortedName(key), encode(aborted{r.Revision, digestOf(tx.Get(key))}))
		}
	}
	for _, key := range restorable(tx, r.Keys, stable) {
		if version := stable[key]; version == nil {
			recorder.Delete(key)
		} else {
			version.Version = 0
			_, putErr := recorder.Put(version)
			err = cmp.Or(err, putErr)
		}
	}
	r.end(rest.RolloutAborted, tx.Revision(), by, reason)
	save(tx, r)
	return cmp.Or(err, recorder.Finish(history.Note{Author: cmp.Or(by, ownAuthor), Message: fmt.Sprintf("abort rollout %d", r.Revision)}))
}

// restorable leaves out a new mesh that has been given other contents since, and the contents of a mesh that has been deleted.
func restorable(state store.Reader, keys []api.Key, stable map[api.Key]*api.Resource) []api.Key {
	staying := map[string]bool{}
	for key, version := range stable {
		if key.Type == api.MeshType && version == nil {
			staying[key.Name] = hasOtherContents(state, key.Name, stable)
		}
	}
	var found []api.Key
	for _, key := range keys {
		switch mesh := meshKey(key.Mesh); {
		case key.Type == api.MeshType && staying[key.Name], identity.ComesWithMesh(key) && staying[key.Mesh]:
		case key.Mesh != "" && state.Get(mesh) == nil && stable[mesh] == nil:
		default:
			found = append(found, key)
		}
	}
	return found
}

func hasOtherContents(state store.Reader, mesh string, known map[api.Key]*api.Resource) bool {
	for _, d := range state.Types().All() {
		for content := range state.List(d.Type, mesh) {
			if _, isKnown := known[content.Key]; !isKnown {
				return true
			}
		}
	}
	return false
}
