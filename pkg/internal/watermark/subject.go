package watermark

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

// NotFoundError means that a query names a revision, resource or zone that is not known.
type NotFoundError struct {
	what string
}

func (e *NotFoundError) Error() string { return e.what }

func notFound(format string, args ...any) error { return &NotFoundError{fmt.Sprintf(format, args...)} }

// subject is the change that a query asks about.
type subject struct {
	revision api.Revision
	stored   time.Time
	keys     []api.Key
	// supersededBy overwrote some of the keys, at supersededAt. Those are not in items.
	supersededBy api.Revision
	supersededAt time.Time

	items []item
	// gate must be live for the items to be. It is past revision if the process has written to them since.
	gate api.Revision
	// isEverything is set if it is not known what the revision wrote, or what follows from that.
	isEverything bool
	causes       map[rest.Cause]bool
	// meshes holds "" for a resource that concerns all.
	meshes map[string]bool
	// derived are the types that a zone may write because of the items.
	derived map[api.Type]bool
	// shared are the items that a zone has written, and that the global passes on to other zones.
	shared []api.Key
	// rollout is one under way that has some of the items.
	rollout api.Revision
}

// item is one resource of a subject. Of a deleted one only the key, and perhaps the labels, are left.
type item struct {
	*api.Resource
	isDeleted bool
	// isNew is set if no zone can have held an earlier version.
	isNew bool
	// written is the revision in which a user, or else the process, last wrote it.
	written api.Revision
}

// derivedFrom returns the types that a zone's controllers may write because a resource of a type has changed.
func derivedFrom(typ api.Type) []api.Type {
	doors := []api.Type{api.ZoneIngressType, api.ZoneEgressType}
	switch typ {
	case api.MeshType, api.SecretType, api.MeshPhaseType:
		return append(doors, api.MeshServiceType, api.MeshPhaseType)
	case api.DataplaneType, api.ZoneIngressType:
		return append(doors, api.MeshServiceType)
	case api.MeshServiceType, api.MeshMultiZoneServiceType, api.MeshExternalServiceType, api.MeshHTTPRouteType, api.MeshTCPRouteType:
		return doors
	default:
		return nil
	}
}

func newSubject(revision api.Revision) *subject {
	return &subject{revision: revision, causes: map[rest.Cause]bool{}, meshes: map[string]bool{}, derived: map[api.Type]bool{}}
}

// resolve finds what a query means. Here is this zone's name, or "" on the global.
func resolve(state store.Snapshot, here string, revision api.Revision, keys []api.Key) (*subject, error) {
	if head := state.Cursor().Revision; revision > head {
		return nil, notFound("there is no revision %d: the newest here is %d", revision, head)
	}
	s := newSubject(revision)
	if s.keys = withDeletedCopies(state, keys); len(keys) == 0 {
		s.revision = cmp.Or(revision, state.Cursor().Revision)
		for entry := range history.Written(state, revision) {
			s.keys = append(s.keys, entry.Key)
		}
		change, _ := history.Get(state, revision)
		s.gate, s.isEverything = s.revision, len(s.keys) == 0 || len(s.keys) < change.Count
	}
	var lastWrite api.Revision
	for _, key := range s.keys {
		found, isKnown := find(state, key)
		if !isKnown {
			return nil, notFound("%.600s not found", key)
		}
		if later := overwrittenBy(state, key, revision); later != 0 {
			s.supersededBy = min(cmp.Or(s.supersededBy, later), later)
			continue
		}
		s.add(found, here)
		lastWrite = max(lastWrite, found.written)
	}
	// An apply that changed nothing names a revision that is another's.
	if len(keys) > 0 && s.supersededBy == 0 {
		s.revision = min(cmp.Or(revision, lastWrite), lastWrite)
	}
	if change, found := history.Get(state, s.revision); found {
		s.stored = change.Time
	}
	if change, found := history.Get(state, s.supersededBy); found {
		s.supersededAt = change.Time
	}
	return s, nil
}

func (s *subject) add(found item, here string) {
	s.items, s.gate = append(s.items, found), max(s.gate, found.Version)
	s.causes[progress.CauseOf(found.Resource, here)] = true
	if found.Type == api.MeshType {
		s.meshes[found.Name] = true
	} else {
		s.meshes[found.Mesh] = true
	}
	for _, typ := range derivedFrom(found.Type) {
		s.derived[typ] = true
	}
	// A Zone's labels decide what it is sent.
	s.isEverything = s.isEverything || found.Type == api.ZoneType
}

// withDeletedCopies replaces a key that is not known by those of the deleted copies that were written under its name.
func withDeletedCopies(state store.Snapshot, keys []api.Key) (stored []api.Key) {
	for _, key := range keys {
		if _, hasHistory := history.Latest(state, key); hasHistory || state.Get(key) != nil {
			stored = append(stored, key)
			continue
		}
		before := len(stored)
		changes, _ := state.Changes(0)
		for change := range changes {
			if r := change.Resource; change.Deleted && r.Type == key.Type && r.Mesh == key.Mesh && slices.Contains([]string{r.Name, r.WrittenName(), r.DisplayName()}, key.Name) {
				stored = append(stored, r.Key)
			}
		}
		if len(stored) == before {
			return append(stored, key) // the query fails at this one
		}
	}
	return stored
}

func find(state store.Snapshot, key api.Key) (item, bool) {
	latest, hasHistory := history.Latest(state, key)
	if r := state.Get(key); r != nil {
		// The history of a copy has only its pins.
		if !hasHistory || latest.Outcome == history.Deleted || r.Source.Peer != "" && r.Version > latest.Revision {
			latest.Revision = r.Version
		}
		isNew := r.Created.Equal(r.Modified)
		for range history.Of(state, key, latest.Revision) {
			isNew = false // it was deleted and written again
			break
		}
		return item{Resource: r, isNew: isNew, written: latest.Revision}, true
	}
	tombstones, _ := state.Changes(max(latest.Revision, 1) - 1)
	for change := range tombstones {
		if change.Resource.Key == key {
			return item{Resource: change.Resource, isDeleted: true, written: change.Resource.Version}, true
		}
	}
	return item{Resource: &api.Resource{Key: key, Version: latest.Revision}, isDeleted: true, written: latest.Revision}, hasHistory
}

// overwrittenBy returns the first revision after the given one, unless that is 0, in which a user wrote a resource.
func overwrittenBy(state store.Reader, key api.Key, revision api.Revision) (first api.Revision) {
	for entry := range history.Of(state, key, 0) {
		if revision == 0 || entry.Revision <= revision {
			break
		}
		first = entry.Revision
	}
	return first
}

func (s *subject) isIn(mesh string) bool {
	return s.isEverything || mesh == "" || s.meshes[""] || s.meshes[mesh]
}

func (s *subject) derives(typ api.Type) bool { return s.isEverything || s.derived[typ] }

// isGone reports whether all of it has been overwritten.
func (s *subject) isGone() bool { return len(s.items) == 0 && !s.isEverything }

// isBlockedBy reports whether an exception lacks the subject, or what follows from it. Lacks
// says whether it lacks the subject's revision, given the last one that it is known to have.
func (s *subject) isBlockedBy(e mux.Exception, lacks func(through api.Revision) bool) bool {
	mesh := e.Mesh
	if e.Type == api.MeshType {
		mesh = e.Name
	}
	if !e.IsTraced {
		return s.isIn(mesh) && lacks(e.Through)
	}
	return s.isIn(mesh) && slices.ContainsFunc(e.Owed, func(owed mux.Owed) bool {
		return s.causes[owed.Cause] || s.derives(owed.Type) && lacks(owed.Through)
	})
}
