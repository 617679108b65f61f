// Package history keeps who changed what and when, in records of the store that
// commit with the write. A write costs what it changes, whatever the store holds.
//
// The functions that read take any state of the store, and never block.
package history

import (
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// The bounds of history.
const (
	// PerResource is how many changes are kept of each resource.
	PerResource = 10
	// MaxDeleted is how many deleted resources keep their history.
	MaxDeleted = 1000
)

// Deleted is the outcome of a deletion.
const Deleted store.Outcome = "deleted"

// Note is what is said of a change besides its content.
type Note struct {
	Author  string `json:"author"`
	Message string `json:"message,omitempty"`
	Commit  string `json:"commit,omitempty"`
	// Plan is the RolloutPlan that it was staged under.
	Plan string `json:"plan,omitempty"`
}

// Change is one revision.
type Change struct {
	Note
	Revision api.Revision `json:"revision"`
	Time     time.Time    `json:"time"`
	// Count is how many resources it wrote, some of which may have been dropped since.
	Count int `json:"count"`
}

// Entry is what one revision did to one resource.
type Entry struct {
	Key      api.Key       `json:"key"`
	Revision api.Revision  `json:"revision"`
	Outcome  store.Outcome `json:"outcome"`
}

// The names of the records. Revisions count down in them, so that the newest comes first.
const (
	changePrefix = "history/change/"
	// An entry is found by revision and by resource. Its content is apart, so that lists decode none.
	entryPrefix    = "history/entry/"
	resourcePrefix = "history/resource/"
	contentPrefix  = "history/content/"
	deletedPrefix  = "history/deleted/"
	deletedCount   = "history/deleted-count"
)

// Descending spells a revision so that names sort newest first.
func Descending(revision api.Revision) string {
	return fmt.Sprintf("%016x", math.MaxUint64-uint64(revision))
}

// Path spells a key as part of a record's name.
func Path(key api.Key) string { return string(key.Type) + "/" + key.Mesh + "/" + key.Name }

func entriesName(revision api.Revision) string { return entryPrefix + Descending(revision) + "/" }
func resourceName(key api.Key) string          { return resourcePrefix + Path(key) + "/" }

func (e Entry) byRevision() string { return entriesName(e.Revision) + Path(e.Key) }
func (e Entry) byResource() string { return resourceName(e.Key) + Descending(e.Revision) }
func (e Entry) content(side string) string {
	return strings.Join([]string{contentPrefix + Descending(e.Revision), Path(e.Key), side}, "/")
}

// asDeleted sorts oldest first.
func (e Entry) asDeleted() string {
	return fmt.Sprintf("%s%016x/%s", deletedPrefix, uint64(e.Revision), Path(e.Key))
}

func decodeAll[T Change | Entry](state store.Reader, prefix, from string) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, value := range state.Records(prefix, from) {
			var decoded T
			if json.Unmarshal(value, &decoded) == nil && !yield(decoded) {
				return
			}
		}
	}
}

func encode[T Change | Entry](value T) []byte {
	encoded, _ := json.Marshal(value) //nolint:errchkjson // texts, numbers and the present time always encode
	return encoded
}

// below turns "before" into the place to start from. Before 0, which is no limit, it wraps to the start.
func below(before api.Revision) string { return Descending(before - 1) }

// Changes yields the changes before a revision, or all if that is 0, newest first.
func Changes(state store.Reader, before api.Revision) iter.Seq[Change] {
	return decodeAll[Change](state, changePrefix, below(before))
}

// Get returns the change that made a revision. It finds none if no user made it, or if all its entries have been dropped.
func Get(state store.Reader, revision api.Revision) (change Change, found bool) {
	found = json.Unmarshal(state.Record(changePrefix+Descending(revision)), &change) == nil
	return change, found
}

// Written yields what is kept of the resources that a revision wrote.
func Written(state store.Reader, revision api.Revision) iter.Seq[Entry] {
	return decodeAll[Entry](state, entriesName(revision), "")
}

// Of yields a resource's entries before a revision, or all if that is 0, newest first.
func Of(state store.Reader, key api.Key, before api.Revision) iter.Seq[Entry] {
	return decodeAll[Entry](state, resourceName(key), below(before))
}

// Latest returns a resource's newest entry.
func Latest(state store.Reader, key api.Key) (Entry, bool) { return first(Of(state, key, 0)) }

func first(entries iter.Seq[Entry]) (Entry, bool) {
	for entry := range entries {
		return entry, true
	}
	return Entry{}, false
}

func countDeleted(state store.Reader) int {
	count, _ := strconv.Atoi(string(state.Record(deletedCount))) // absent is 0
	return count
}
