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
	"github.com/kds-mesh/kds/pkg/internal/rollout"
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
	// untried is set if one of the versions to go back to never got through its rollout.
	untried error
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
	// An undo is often urgent, so no selector stages it. That must not give all zones what a wave has stopped.
	if options.Rollout.Plan == "" && r.untried != nil {
		return 0, nil, r.untried
	}
	options.Rollout.Plan = cmp.Or(options.Rollout.Plan, rest.NoPlan)
	options.Delete, options.read = r.remove, r.read
	return w.Apply(ctx, r.put, options)
}

func (r *reversal) ofResource(key api.Key, to api.Revision) error {
	entries := slices.Collect(history.Of(r.state, key, 0))
	if len(entries) == 0 {
		return refuse(key, NotFound, "it has no history here")
	}
	version, replaced := entries[0].Before, entries[0].Revision
	r.message = fmt.Sprintf("undo revision %d", entries[0].Revision)
	if to != 0 {
		i := slices.IndexFunc(entries, func(e history.Entry) bool { return e.Revision == to })
		if i < 0 {
			return refuse(key, NotFound, "its history, from revision %d to %d, has no revision %d", entries[len(entries)-1].Revision, entries[0].Revision, to)
		}
		version, r.message = entries[i].After, fmt.Sprintf("go back to revision %d", to)
		if replaced = 0; i > 0 {
			replaced = entries[i-1].Revision
		}
	}
	wanted, err := version(r.state)
	if err != nil {
		return refuse(key, Invalid, "%v; apply it again", err)
	}
	r.restore(key, wanted, replaced)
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
			r.restore(key, wanted, revision)
		case !force:
			return refuse(key, Invalid, "%v; --force undoes the rest", err)
		}
	}
	return nil
}

// restore takes the revision that replaced the wanted version, or 0 if none has.
func (r *reversal) restore(key api.Key, wanted *api.Resource, replaced api.Revision) {
	if replaced != 0 && r.untried == nil {
		r.untried = checkTried(r.state, key, replaced)
	}
	r.read[key] = r.state.Get(key)
	if wanted != nil {
		r.put = append(r.put, wanted)
	} else if r.read[key] != nil {
		r.remove = append(r.remove, key)
	}
}

func checkTried(state store.Reader, key api.Key, replaced api.Revision) error {
	earlier := slices.Collect(history.Of(state, key, replaced))
	if len(earlier) == 0 || !rollout.WasCutShort(state, key, earlier[0].Revision, replaced) {
		return nil
	}
	instead := "`kdsctl rollout history` shows earlier versions for --to-revision"
	if holding := rollout.Holding(state, key); holding != 0 {
		instead = fmt.Sprintf("`kdsctl rollout abort --revision %d` goes back to the stable version", holding)
	}
	return refuse(key, Invalid, "it would go back to revision %d, which never got through its rollout; if that is meant, pass --rollout PLAN or --rollout none; %s", earlier[0].Revision, instead)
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
