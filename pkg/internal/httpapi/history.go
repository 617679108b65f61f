package httpapi

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/masked"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
)

// listedPerChange bounds the resources of each change in a list.
const listedPerChange = 20

// ChangeInput is what any write may say of itself.
type ChangeInput struct {
	Message string `doc:"Why, for the history"       maxLength:"1000" query:"message"`
	Commit  string `doc:"A commit id, for the history" maxLength:"100"  query:"commit"`
	Rollout string `doc:"The RolloutPlan to stage the change under, or none" maxLength:"253" query:"rollout"`
	Retry   bool   `doc:"Take content whose rollout was aborted" query:"retry"`
}

func (s *server) changeOptions(ctx context.Context, in ChangeInput) writes.Options {
	options := s.options(ctx)
	options.Note = history.Note{Author: callerOf(ctx).actor.Name, Message: in.Message, Commit: in.Commit}
	options.Rollout = rollout.Request{Plan: in.Rollout, Retry: in.Retry}
	return options
}

// ResourceQuery narrows a list to one resource.
type ResourceQuery struct {
	Type string `doc:"With name: only this resource" query:"type"`
	Mesh string `doc:"Its mesh; default if absent"   query:"mesh"`
	Name string `query:"name"`
}

// keyOf is zero if no resource is named.
func (s *server) keyOf(in ResourceQuery) (api.Key, error) {
	d := s.types.Find(in.Type)
	switch {
	case in.Type == "" && in.Name == "":
		return api.Key{}, nil
	case d == nil || in.Name == "":
		return api.Key{}, failure(http.StatusBadRequest, "a resource needs a known type and a name")
	case d.MeshScoped:
		return api.Key{Type: d.Type, Mesh: cmp.Or(in.Mesh, api.DefaultMesh), Name: in.Name}, nil
	default:
		return api.Key{Type: d.Type, Name: in.Name}, nil
	}
}

type historyInput struct {
	ResourceQuery
	Before uint64 `doc:"Only earlier revisions" query:"before"`
	Size   int    `default:"50" maximum:"1000" minimum:"1" query:"size"`
	Diff   bool   `query:"diff"`
}

type changeInput struct {
	Revision uint64 `path:"revision"`
}

type undoInput struct {
	ChangeInput
	AllowUnenforced bool `doc:"Take security settings that only Kuma zones enforce" query:"allowUnenforced"`
	Body            rest.Undo
}

func (s *server) addHistoryRoutes() {
	register(s, route{method: http.MethodGet, path: "/_history", summary: "Who changed what and when, newest first", access: reader}, s.history)
	register(s, route{method: http.MethodGet, path: "/_history/{revision}", summary: "All that one revision wrote, with diffs", access: reader}, s.change)
	register(s, route{method: http.MethodPost, path: "/_undo", summary: "Write earlier versions as a new revision", access: writer}, s.undo)
}

func (s *server) history(ctx context.Context, in *historyInput) (*body[rest.History], error) {
	key, err := s.keyOf(in.ResourceQuery)
	if err != nil {
		return nil, err
	}
	state, page := s.Store.Snapshot(), rest.History{Items: []rest.Change{}}
	for change, entries := range changesOf(state, key, api.Revision(in.Before)) {
		if len(page.Items) == in.Size {
			page.Next = page.Items[in.Size-1].Revision
			break
		}
		page.Items = append(page.Items, describeChange(ctx, state, change, entries, in.Diff))
	}
	return &body[rest.History]{page}, nil
}

func changesOf(state store.Reader, key api.Key, before api.Revision) iter.Seq2[history.Change, []history.Entry] {
	return func(yield func(history.Change, []history.Entry) bool) {
		if key.Type != "" {
			for entry := range history.Of(state, key, before) {
				if change, _ := history.Get(state, entry.Revision); !yield(change, []history.Entry{entry}) {
					return
				}
			}
			return
		}
		for change := range history.Changes(state, before) {
			var entries []history.Entry
			for entry := range history.Written(state, change.Revision) {
				if entries = append(entries, entry); len(entries) == listedPerChange {
					break
				}
			}
			if !yield(change, entries) {
				return
			}
		}
	}
}

func findChange(state store.Reader, revision api.Revision) (history.Change, error) {
	change, found := history.Get(state, revision)
	if !found {
		return change, failure(http.StatusNotFound, "the history has no revision %d: no user wrote it here, or it is too old", revision)
	}
	return change, nil
}

func (s *server) change(ctx context.Context, in *changeInput) (*body[rest.Change], error) {
	state := s.Store.Snapshot()
	change, err := findChange(state, api.Revision(in.Revision))
	if err != nil {
		return nil, err
	}
	return &body[rest.Change]{describeChange(ctx, state, change, slices.Collect(history.Written(state, change.Revision)), true)}, nil
}

func describeChange(ctx context.Context, state store.Reader, change history.Change, entries []history.Entry, withDiffs bool) rest.Change {
	described := rest.Change{Revision: change.Revision, Time: change.Time, Author: change.Author, Message: change.Message,
		Commit: change.Commit, Plan: change.Plan, Count: change.Count}
	for _, entry := range entries {
		changed := rest.Changed{Key: entry.Key, Outcome: string(entry.Outcome)}
		if withDiffs {
			changed.Diff, changed.Withheld = diffOf(ctx, state, entry)
		}
		described.Resources = append(described.Resources, changed)
	}
	return described
}

func diffOf(ctx context.Context, state store.Reader, entry history.Entry) (diff, withheld string) {
	before, beforeErr := entry.Before(state)
	after, afterErr := entry.After(state)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return "", err.Error()
	}
	if before != nil && !mayRead(ctx, before) || after != nil && !mayRead(ctx, after) {
		return "", "it holds a secret, so its diff takes an admin"
	}
	diff, err := masked.Diff(state.Types(), before, after)
	if err != nil {
		return "", err.Error()
	}
	return diff, ""
}

func (s *server) undo(ctx context.Context, in *undoInput) (*body[rest.Applied], error) {
	undo := in.Body
	if (undo.Resource == nil) == (undo.Revision == 0) || undo.Resource == nil && undo.ToRevision != 0 {
		return nil, failure(http.StatusBadRequest, "name either a resource, with toRevision if need be, or a revision")
	}
	if _, err := findChange(s.Store.Snapshot(), undo.Revision); undo.Resource == nil && err != nil {
		return nil, err
	}
	options := s.changeOptions(ctx, in.ChangeInput)
	options.AllowUnenforced = in.AllowUnenforced
	revision, results, err := s.Writer.Undo(ctx, undo, options)
	if err := s.record(ctx, http.MethodPost, revision, results, err); err != nil {
		return nil, err
	}
	return s.answerWith(revision, results), nil
}
