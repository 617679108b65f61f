// Package pin lets a zone's admin set aside the global's version of a resource.
//
// The store holds what the zone serves, so nothing that builds a proxy knows of
// pins. A record beside it holds the newest version of the global, and [Synced]
// shows that one to the link: a pin is neither a rejection nor a difference to repair.
package pin

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

const (
	pinPrefix = "pin/held/"
	// The global's version is apart from its pin, so that a list decodes none.
	latestPrefix = "pin/latest/"
	lastRelease  = "pin/last-release"
	lastSetAside = "pin/last-set-aside"
)

// pin is what the store keeps of one.
type pin struct {
	rest.Pin
	// Key is where the pinned version is stored, or would be.
	Key       api.Key `json:"key"`
	Namespace string  `json:"namespace,omitempty"`
	// Latest is zero if the global has deleted the resource. It has another key if the global has renamed it on the wire.
	Latest       api.Key    `json:"latest,omitzero"`
	LatestSource api.Source `json:"latestSource,omitzero"`

	// decoded gives all readers of a transaction one pointer, as the store does.
	decoded *api.Resource
}

func load(state store.Reader) (pins []*pin) {
	for _, record := range state.Records(pinPrefix, "") {
		if p := new(pin); json.Unmarshal(record, p) == nil {
			pins = append(pins, p)
		}
	}
	return pins
}

// List returns the pins of a zone's store.
func List(state store.Reader) (list []rest.Pin) {
	for _, p := range load(state) {
		list = append(list, p.Pin)
	}
	return list
}

// StoredKey turns the name that a pinned resource was written under into its key in the zone. Any other key stays.
func StoredKey(state store.Reader, key api.Key) api.Key {
	pins := load(state)
	if i := slices.IndexFunc(pins, func(p *pin) bool { return p.Resource.Key == key }); i >= 0 && state.Get(key) == nil {
		return pins[i].Key
	}
	return key
}

// LastRelease returns the zone's revision that last released a pin, or 0.
func LastRelease(state store.Reader) api.Revision { return marked(state, lastRelease) }

// LastSetAside returns the zone's revision in which the global last wrote or deleted a pinned resource, or 0.
func LastSetAside(state store.Reader) api.Revision { return marked(state, lastSetAside) }

func marked(state store.Reader, name string) api.Revision {
	revision, _ := strconv.ParseUint(string(state.Record(name)), 10, 64) // absent is 0
	return api.Revision(revision)
}

func mark(tx store.Tx, name string) {
	tx.SetRecord(name, strconv.AppendUint(nil, uint64(tx.Revision()), 10))
	tx.Advance()
}

// covers goes by the author's name too, which stays when a global gains or loses the hash suffix.
func (p *pin) covers(r *api.Resource) bool {
	return r.Key == p.Key || r.Key == p.Latest || progress.CauseOf(r, "") == p.Resource && r.Namespace() == p.Namespace
}

// latest returns the global's version, or nil. One that cannot be read counts as not held, so the global sends it again.
func (p *pin) latest(state store.Reader) *api.Resource {
	if p.decoded != nil || p.Latest.Name == "" {
		return p.decoded
	}
	if r, err := history.Unpack(state.Types(), p.Key.Type, state.Record(latestPrefix+history.Path(p.Key))); err == nil {
		r.Source, p.decoded = p.LatestSource, r
	}
	return p.decoded
}

// save stores the pin with the global's version, which may be nil.
func (p *pin) save(tx store.Tx, latest *api.Resource) (err error) {
	var packed []byte
	p.Latest, p.LatestSource, p.decoded = api.Key{}, api.Source{}, latest
	if latest != nil {
		if packed, err = history.Pack(latest); err != nil {
			return err
		}
		p.Latest, p.LatestSource = latest.Key, latest.Source
	}
	p.OnRelease = string(outcomeOf(tx.Get(p.Key), latest))
	record, err := json.Marshal(p)
	if err != nil {
		return err
	}
	tx.SetRecord(pinPrefix+history.Path(p.Key), record)
	tx.SetRecord(latestPrefix+history.Path(p.Key), packed)
	tx.Advance()
	return nil
}

func (p *pin) remove(tx store.Tx) {
	tx.SetRecord(pinPrefix+history.Path(p.Key), nil)
	tx.SetRecord(latestPrefix+history.Path(p.Key), nil)
	mark(tx, lastRelease)
}

// outcomeOf says what it is to go from one version to another. Either may be nil.
func outcomeOf(from, to *api.Resource) store.Outcome {
	switch {
	case from == nil && to == nil:
		return store.Unchanged
	case from == nil:
		return store.Created
	case to == nil:
		return history.Deleted
	case from.SameContent(inPlaceOf(from, to)):
		return store.Unchanged
	default:
		return store.Configured
	}
}

// inPlaceOf returns a version ready to be stored over another, or over nil. The status is the zone's own.
func inPlaceOf(stored, version *api.Resource) *api.Resource {
	version = version.Clone()
	if version.Version = 0; stored != nil {
		version.Status = stored.Status
	}
	return version
}
