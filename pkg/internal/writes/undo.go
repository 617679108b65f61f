package writes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/store"
)

// reversal is the writes that an undo comes to.
type reversal struct {
	state   store.Reader
	message string
	put     []*api.Resource
	remove  []api.Key
	// read holds the versions that it was worked out from.
	read map[api.Key]*api.Resource
}

// Undo writes earlier versions as a new revision, under the checks of any other
// write. If it names a revision, the history must have that.
func (w *Writer) Undo(ctx context.Context, undo rest.Undo, options Options) (api.Revision, []Result, error) {
	r := &reversal{state: w.Store.Snapshot(), read: map[api.Key]*api.Resource{}}
	var err error
	if undo.Resource != nil {
		err = r.ofResource(*undo.Resource, undo.ToRevision)
	} else {
		err = r.ofRevision(undo.Revision, undo.Force)
	}
	if err = errors.Join(err, r.checkMeshes()); err != nil {
		return 0, nil, err
	}
	if options.Note.Message == "" {
		options.Note.Message = r.message
	}
	// An undo is often urgent, so no selector stages it.
	options.Rollout.Plan = cmp.Or(options.Rollout.Plan, rest.NoPlan)
	options.Delete, options.read = r.remove, r.read
	return w.Apply(ctx, r.put, options)
}

func (r *reversal) ofResource(key api.Key, to api.Revision) error {
	entries := slices.Collect(history.Of(r.state, key, 0))
	if len(entries) == 0 {
		return refuse(key, NotFound, "it has no history here")
	}
	version := entries[0].Before
	r.message = fmt.Sprintf("undo revision %d", entries[0].Revision)
	if to != 0 {
		i := slices.IndexFunc(entries, func(e history.Entry) bool { return e.Revision == to })
		if i < 0 {
			return refuse(key, NotFound, "its history, from revision %d to %d, has no revision %d", entries[len(entries)-1].Revision, entries[0].Revision, to)
		}
		version, r.message = entries[i].After, fmt.Sprintf("go back to revision %d", to)
	}
	wanted, err := version(r.state)
	if err != nil {
		return refuse(key, Invalid, "%v; apply it again", err)
	}
	r.restore(key, wanted)
	return nil
}

func (r *reversal) ofRevision(revision api.Revision, force bool) error {
	r.message = fmt.Sprintf("undo revision %d", revision)
	entries := slices.Collect(history.Written(r.state, revision))
	if change, _ := history.Get(r.state, revision); len(entries) > 0 && len(entries) < change.Count && !force {
		return refuse(entries[0].Key, Invalid, "history has dropped %d of the resources that revision %d wrote with it; --force undoes the others", change.Count-len(entries), revision)
	}
	for _, entry := range entries {
		key := entry.Key
		// A mesh's keys are made for it, and its proxies may still depend on them.
		if identity.ComesWithMesh(key) || entry.Outcome == store.Created && holdsCA(meshOf(r.state, key), key) {
			continue
		}
		if latest, _ := history.Latest(r.state, key); latest.Revision != revision && !force {
			return refuse(key, Invalid, "revision %d has changed it since; --force undoes that too", latest.Revision)
		}
		switch wanted, err := entry.Before(r.state); {
		case err == nil:
			r.restore(key, wanted)
		case !force:
			return refuse(key, Invalid, "%v; --force undoes the rest", err)
		}
	}
	return nil
}

func (r *reversal) restore(key api.Key, wanted *api.Resource) {
	r.read[key] = r.state.Get(key)
	if wanted != nil {
		r.put = append(r.put, wanted)
	} else if r.read[key] != nil {
		r.remove = append(r.remove, key)
	}
}

// checkMeshes keeps the undoing of a mesh's creation from taking along what was written in it since.
func (r *reversal) checkMeshes() error {
	for _, mesh := range r.remove {
		if mesh.Type != api.MeshType {
			continue
		}
		for _, d := range r.state.Types().All() {
			for content := range r.state.List(d.Type, mesh.Name) {
				if _, undone := r.read[content.Key]; !undone && content.Source.Peer == "" && !identity.ComesWithMesh(content.Key) && !holdsCA(r.read[mesh], content.Key) {
					return refuse(mesh, Invalid, "to undo its creation would delete %s too; if that is meant, use `kdsctl delete`", content.Key)
				}
			}
		}
	}
	return nil
}
