package writes

import (
	"cmp"
	"context"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/meshca"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/store"
)

// stock makes keys and reads files before the transaction, which must not block.
func (w *Writer) stock(resources []*api.Resource, options Options) *identity.Supplies {
	supplies, state := identity.NewSupplies(), w.Store.Snapshot()
	for _, r := range resources {
		if r.Type == api.MeshType && !options.seeding && w.CheckOwnership(state, r.Key) == nil && options.refusalOf(r) == nil && options.refusalOfFiles(r) == nil {
			supplies.Stock(state, r, resources)
		}
	}
	return supplies
}

func (o Options) refusalOf(r *api.Resource) error {
	if o.Authorize == nil {
		return nil
	}
	return o.Authorize(r)
}

// refusalOfFiles lets only those who may write secrets have the control plane read its own disk.
func (o Options) refusalOfFiles(mesh *api.Resource) error {
	if !slices.ContainsFunc(identity.Sources(mesh), func(s meshca.Source) bool { return s.File != "" }) {
		return nil
	}
	return o.refusalOf(&api.Resource{Key: api.Key{Type: api.SecretType, Mesh: mesh.Name}, Spec: &systempb.Secret{}})
}

func (a *admission) admitMesh() {
	if err := a.options.refusalOfFiles(a.resource); err != nil {
		a.refuse(Forbidden, "mtls", "a CA from a file counts as a secret: %v", err)
	}
}

func holdsCA(mesh *api.Resource, secret api.Key) bool {
	return secret.Type == api.SecretType && slices.ContainsFunc(identity.Sources(mesh), func(s meshca.Source) bool { return s.Secret == secret.Name })
}

// secure gives the meshes of a request their keys and checks their CAs. It runs
// last, because the request may bring the Secrets. It returns those that it made.
func (w *Writer) secure(tx store.Tx, before store.Reader, written []Result, supplies *identity.Supplies, options Options) ([]Result, error) {
	var made []Result
	for i, result := range written {
		if result.Key.Type != api.MeshType {
			continue
		}
		mesh := tx.Get(result.Key)
		secrets, err := supplies.MissingCA(tx, mesh)
		if err == nil && result.Outcome == store.Created && !options.seeding {
			var key []*api.Resource
			key, err = supplies.MissingSigningKey(tx, mesh.Name)
			secrets = append(secrets, key...)
		}
		if err != nil {
			return nil, err
		}
		added, err := w.add(tx, secrets)
		if err != nil {
			return nil, err
		}
		made = append(made, added...)
		if problem := supplies.Check(tx, mesh); problem != nil && problem.Severity == api.Invalid {
			return nil, &RefusedError{[]Finding{{mesh.Key, *problem, Invalid}}}
		} else if problem != nil {
			written[i].Warnings = append(written[i].Warnings, *problem)
		}
		if identity.Sources(mesh) == nil || identity.Sources(before.Get(mesh.Key)) != nil {
			continue
		}
		written[i].Warnings = append(written[i].Warnings, unproxiedInbounds(tx, mesh.Name)...)
		if !hasPermission(tx, mesh.Name) {
			written[i].Warnings = append(written[i].Warnings, api.Problem{Field: "mtls", Severity: api.Warning,
				Reason: "the mesh has no MeshTrafficPermission, so with mTLS on all traffic between its proxies is denied"})
		}
	}
	warnOfBrokenCAs(tx, written, supplies)
	return made, w.beginPhases(tx, written, supplies)
}

func (w *Writer) beginPhases(tx store.Tx, written []Result, supplies *identity.Supplies) error {
	if w.Phases == nil {
		return nil
	}
	// isNew has an entry for each mesh whose mTLS may have changed.
	isNew := map[string]bool{}
	for _, result := range written {
		if result.Key.Type == api.MeshType {
			isNew[result.Key.Name] = result.Outcome == store.Created
		} else if _, listed := isNew[result.Key.Mesh]; !listed && holdsCA(meshOf(tx, result.Key), result.Key) {
			isNew[result.Key.Mesh] = false
		}
	}
	for mesh := range isNew {
		if err := w.Phases.Begin(tx, mesh, isNew[mesh], supplies.Files); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) warnOfHalts(written []Result) {
	for i, result := range written {
		mesh := cmp.Or(result.Key.Mesh, result.Key.Name)
		if w.Phases == nil || result.Key.Type != api.MeshType && (result.Outcome != store.Configured || !holdsCA(meshOf(w.Store.Snapshot(), result.Key), result.Key)) {
			continue
		}
		if halts := w.Phases.HaltedBy(mesh); halts != "" {
			written[i].Warnings = append(written[i].Warnings, api.Problem{Severity: api.Warning,
				Reason: "the change of mTLS halts for " + halts + "; see `kdsctl mtls status -m " + mesh + "`"})
		}
	}
}

func meshOf(state store.Reader, key api.Key) *api.Resource {
	return state.Get(api.Key{Type: api.MeshType, Name: key.Mesh})
}

// warnOfBrokenCAs does not refuse, so that a certificate and its key can be replaced one after the other.
func warnOfBrokenCAs(state store.Reader, written []Result, supplies *identity.Supplies) {
	for i, result := range written {
		if mesh := meshOf(state, result.Key); holdsCA(mesh, result.Key) {
			if problem := supplies.Check(state, mesh); problem != nil {
				written[i].Warnings = append(written[i].Warnings, api.Problem{Field: "data", Severity: api.Warning,
					Reason: "the mesh keeps its present CA until this is mended: " + problem.String()})
			}
		}
	}
}

func hasPermission(state store.Reader, mesh string) bool {
	for range state.List(api.MeshTrafficPermissionType, mesh) {
		return true
	}
	return false
}

// add stores resources that the process makes on a user's behalf.
func (w *Writer) add(tx store.Tx, resources []*api.Resource) ([]Result, error) {
	var results []Result
	for _, resource := range resources {
		a := &admission{Writer: w, tx: tx, resource: resource.Clone()}
		if results = append(results, a.run()); len(a.refusals) > 0 {
			return nil, &RefusedError{a.refusals}
		}
	}
	return results, nil
}

// AddSigningKey gives a mesh the key for Kuma's dataplane tokens, if it is this
// process's own and has none. Only the mesh that Seed makes starts without one.
func (w *Writer) AddSigningKey(ctx context.Context, mesh string) error {
	supplies := identity.NewSupplies()
	missing := func(state store.Reader) ([]*api.Resource, error) {
		if key := (api.Key{Type: api.MeshType, Name: mesh}); state.Get(key) == nil || state.Get(key).Source.Peer != "" || (w.Zone != "" && !w.Alone) {
			return nil, nil
		}
		return supplies.MissingSigningKey(state, mesh)
	}
	if secrets, err := missing(w.Store.Snapshot()); len(secrets) == 0 {
		return err
	}
	_, err := w.Store.Update(ctx, func(tx store.Tx) error {
		secrets, err := missing(tx)
		if err == nil {
			_, err = w.add(tx, secrets)
		}
		return err
	})
	return err
}
