package httpapi

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"iter"
	"net/http"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/store"
)

type watchInput struct {
	Type    string `doc:"Absent means all but insights, without their specs"      query:"type"`
	Mesh    string `doc:"Absent means all"                                        query:"mesh"`
	Cursor  string `doc:"From the answer before. Absent gives all that there is"  query:"cursor"`
	Timeout string `doc:"How long to wait for a change, up to 5m; 0s if absent"   query:"timeout"`
}

// watch is one request. It holds a revision and no queue, so a slow caller costs nothing.
type watch struct {
	// of is nil for all types.
	of          *api.Descriptor
	mesh        string
	seesSecrets bool
	// isFirst is set for a caller that knows nothing, and so needs no deletions.
	isFirst bool
}

func (s *server) watch(ctx context.Context, in *watchInput) (*body[rest.Events], error) {
	timeout, err := s.checkWait(0, in.Timeout)
	if err != nil {
		return nil, err
	}
	w, source := watch{of: s.types.Find(in.Type), mesh: in.Mesh, seesSecrets: callerOf(ctx).has(admin), isFirst: in.Cursor == ""}, s.Store
	switch {
	case in.Type == "":
	case w.of == nil || !isServed(w.of):
		return nil, failure(http.StatusBadRequest, "there is no type %.100q to watch", in.Type)
	case w.of.Sensitive && !w.seesSecrets:
		return nil, s.deny(ctx, http.MethodGet, failure(http.StatusForbidden, "watching the type %s takes an admin", w.of.Type))
	case w.of.Insight:
		source = s.Store.Status()
	}
	var since store.Cursor
	if text, err := base64.RawURLEncoding.DecodeString(in.Cursor); !w.isFirst && (err != nil || json.Unmarshal(text, &since) != nil) {
		return nil, failure(http.StatusBadRequest, "cursor must be that of an earlier answer")
	}
	if !w.isFirst && !source.InLineage(since) {
		return nil, failure(http.StatusGone, "the cursor is of another store, or of revisions that this one has lost; start again without it")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	events, err := w.await(ctx, source, since.Revision)
	return &body[rest.Events]{events}, err
}

func (w watch) await(ctx context.Context, source store.Store, since api.Revision) (rest.Events, error) {
	for {
		state := source.Snapshot()
		changes, complete := state.Changes(since)
		if !complete && !w.isFirst {
			return rest.Events{}, failure(http.StatusGone, "deletions of the cursor's age are forgotten; start again without it")
		}
		items, err := w.events(changes)
		if err != nil {
			return rest.Events{}, err
		}
		if len(items) > 0 || w.isFirst || ctx.Err() != nil {
			cursor, err := json.Marshal(state.Cursor())
			return rest.Events{Items: items, Cursor: base64.RawURLEncoding.EncodeToString(cursor)}, err
		}
		since = state.Cursor().Revision
		select {
		case <-state.Next():
		case <-ctx.Done():
		}
	}
}

func (w watch) wants(r *api.Resource) bool {
	return (w.of == nil || r.Type == w.of.Type) && (w.mesh == "" || r.Mesh == w.mesh) && r.Type != api.MeshPhaseType && (w.seesSecrets || !r.HoldsSecret())
}

func (w watch) events(changes iter.Seq[store.Change]) (items []rest.Event, err error) {
	items = []rest.Event{}
	for change := range changes {
		r := change.Resource
		if !w.wants(r) || change.Deleted && w.isFirst {
			continue
		}
		event := rest.Event{Key: r.Key, Revision: r.Version, Deleted: change.Deleted, Labels: r.Labels}
		if w.of != nil && !change.Deleted && !r.HoldsSecret() {
			if event.Resource, err = w.of.Marshal(r); err != nil {
				return nil, err
			}
		}
		items = append(items, event)
	}
	return items, nil
}
