package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/store"
)

// The bounds on rollouts that are under way, on those that are kept when they are over, and on those whose content stays aborted.
const (
	MaxActive  = 100
	MaxEnded   = 200
	MaxAborted = 200
)

const (
	activePrefix  = "rollout/active/"
	endedPrefix   = "rollout/ended/"
	heldPrefix    = "rollout/held/"
	abortedPrefix = "rollout/aborted/"
)

// held is the stable version of a resource. A resource is in at most one rollout.
type held struct {
	Rollout api.Revision `json:"rollout"`
	// Stable is nil for a resource that the rollout creates.
	Stable  []byte       `json:"stable,omitempty"`
	Version api.Revision `json:"version,omitempty"`
	Created time.Time    `json:"created,omitzero"`
}

func heldName(key api.Key) string { return heldPrefix + history.Path(key) }

func heldOf(state store.Reader, key api.Key) *held { return decode[held](state.Record(heldName(key))) }

func newHeld(stable *api.Resource) (held, error) {
	if stable == nil {
		return held{}, nil
	}
	packed, err := history.Pack(stable)
	return held{Stable: packed, Version: stable.Version, Created: stable.Created}, err
}

// stableOf returns the stable versions of a rollout that is under way.
func stableOf(state store.Reader, r *rollout) (map[api.Key]*api.Resource, error) {
	versions := make(map[api.Key]*api.Resource, len(r.Keys))
	for _, key := range r.Keys {
		versions[key] = nil
		if h := heldOf(state, key); h != nil && h.Stable != nil {
			stable, err := history.Unpack(state.Types(), key.Type, h.Stable)
			if err != nil {
				return nil, err
			}
			stable.Version, stable.Created = h.Version, h.Created
			versions[key] = stable
		}
	}
	return versions, nil
}

// aborted is the content of a resource that was last aborted.
type aborted struct {
	Rollout api.Revision `json:"rollout"`
	Digest  string       `json:"digest"`
}

func abortedName(key api.Key) string { return abortedPrefix + history.Path(key) }

// makeRoomForAbort forgets the content of the oldest aborted rollouts. Others do not count, so that a busy global forgets no sooner.
func makeRoomForAbort(tx store.Tx) {
	byRollout := map[api.Revision][]string{}
	for name, record := range tx.Records(abortedPrefix, "") {
		if was := decode[aborted](record); was != nil {
			byRollout[was.Rollout] = append(byRollout[was.Rollout], name)
		}
	}
	for _, oldest := range slices.Sorted(maps.Keys(byRollout))[:max(len(byRollout)-MaxAborted+1, 0)] {
		for _, name := range byRollout[oldest] {
			tx.SetRecord(name, nil)
		}
	}
}

// digestOf is empty for a deletion.
func digestOf(r *api.Resource) string {
	if r == nil {
		return ""
	}
	packed, _ := history.Pack(r) // the store has encoded it before
	sum := sha256.Sum256(packed)
	return hex.EncodeToString(sum[:])
}

// load returns a rollout that is the caller's to change, or nil.
func load(state store.Reader, revision api.Revision) *rollout {
	if r := decode[rollout](state.Record(activePrefix + history.Descending(revision))); r != nil {
		return r
	}
	return decode[rollout](state.Record(endedPrefix + history.Descending(revision)))
}

// all yields the rollouts under a prefix, newest first.
func all(state store.Reader, prefix string) iter.Seq[*rollout] {
	return func(yield func(*rollout) bool) {
		for _, record := range state.Records(prefix, "") {
			if r := decode[rollout](record); r != nil && !yield(r) {
				return
			}
		}
	}
}

func names(state store.Reader, prefix string) []string {
	var found []string
	for name := range state.Records(prefix, "") {
		found = append(found, name)
	}
	return found
}

// save stores a rollout. One that is over lets go of its resources.
func save(tx store.Tx, r *rollout) {
	tx.Advance()
	name := history.Descending(r.Revision)
	if r.Outcome == "" {
		tx.SetRecord(activePrefix+name, encode(r))
		return
	}
	for _, key := range r.Keys {
		if h := heldOf(tx, key); h != nil && h.Rollout == r.Revision {
			tx.SetRecord(heldName(key), nil)
		}
	}
	ended := names(tx, endedPrefix)
	for _, oldest := range ended[min(len(ended), MaxEnded-1):] {
		tx.SetRecord(oldest, nil)
	}
	tx.SetRecord(activePrefix+name, nil)
	tx.SetRecord(endedPrefix+name, encode(r))
}

// complete gives the change to all zones.
func complete(tx store.Tx, r *rollout, by string) {
	r.end(rest.RolloutCompleted, tx.Revision(), by, "")
	save(tx, r)
}
