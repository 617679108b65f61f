package writes

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/meshca"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/store"
)

// Pruned is the outcome for what a Prune deletes.
const Pruned store.Outcome = "pruned"

// Prune makes Apply delete what was written here, has some labels, and is not in the request.
type Prune struct {
	// Labels is empty if nothing is to be pruned.
	Labels map[string]string
	// Mesh spares all that is outside one mesh.
	Mesh string
}

func (p Prune) covers(r *api.Resource) bool {
	return inventory.HasLabels(r, p.Labels) && (p.Mesh == "" || r.Mesh == p.Mesh)
}

// isPrunable is false for what no file stands behind, and for a Zone, whose deletion takes all that it has sent.
func isPrunable(r *api.Resource) bool {
	return r.Source.Peer == "" && !r.IsOwnedByKubernetes() && r.Labels[api.ManagedByLabel] == "" && r.Labels[api.CarriedLabel] == "" &&
		!slices.Contains([]api.Type{api.ZoneType, api.ConfigType, api.MeshPhaseType}, r.Type) &&
		(r.Type != api.SecretType || !meshca.IsKeySecret(r.Name))
}

// prune comes after the writes, whose results it gets. The first of those are the request's own.
func (w *Writer) prune(tx store.Tx, written []Result, requested int, options Options) ([]Result, error) {
	if len(options.Prune.Labels) == 0 {
		return nil, nil
	}
	// A selector that misses all the input is as suspect as no input.
	if !slices.ContainsFunc(written[:requested], func(r Result) bool { return options.Prune.covers(tx.Get(r.Key)) }) {
		return nil, refuse(written[0].Key, Invalid, "neither this nor any other resource of the input is selected for pruning, so all that is selected would be deleted; to do that, use delete -l")
	}
	kept := map[api.Key]bool{}
	for _, result := range written {
		kept[result.Key] = true
	}
	var results []Result
	// What refers to something goes before it.
	for _, d := range slices.Backward(tx.Types().All()) {
		for r := range tx.List(d.Type, "") {
			if kept[r.Key] || !isPrunable(r) || !options.Prune.covers(r) {
				continue
			}
			deleted, err := w.deleteIn(tx, r.Key, options)
			if err != nil {
				return nil, err
			}
			if i := slices.IndexFunc(deleted, func(gone Result) bool { return kept[gone.Key] }); i >= 0 {
				return nil, refuse(deleted[i].Key, Invalid, "%s would be pruned, and take this with it; add it to the input", r.Key)
			}
			deleted[0].Outcome = Pruned
			results = append(results, deleted...)
		}
	}
	return results, nil
}

func prunedKeys(results []Result) []api.Key {
	var keys []api.Key
	for _, result := range results {
		if result.Outcome == Pruned {
			keys = append(keys, result.Key)
		}
	}
	return keys
}
