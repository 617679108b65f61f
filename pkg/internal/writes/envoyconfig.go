package writes

import (
	"fmt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/rawconfig"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
)

// warnOfEnvoyConfigs tells what only the other resources show, once all are written. It refuses
// none of it: a later write may mend it, and until then the proxies keep what they have.
func (w *Writer) warnOfEnvoyConfigs(tx store.Tx, written []Result) {
	meshes := map[string]*neighbours{}
	for i, result := range written {
		if result.Key.Type != api.EnvoyConfigType {
			continue
		}
		if meshes[result.Key.Mesh] == nil {
			meshes[result.Key.Mesh] = neighboursIn(tx, result.Key.Mesh)
		}
		a := &admission{Writer: w, tx: tx, resource: tx.Get(result.Key), warnings: result.Warnings}
		a.warnOfEnvoyConfig(meshes[result.Key.Mesh])
		written[i].Warnings = a.warnings
	}
}

func (a *admission) warnOfEnvoyConfig(inMesh *neighbours) {
	r := a.resource
	config := inMesh.compile(r)
	if config == nil {
		return
	}
	for _, use := range config.SecretUses {
		if err := policy.CheckSecretForProxies(use.Name, a.tx.Get(api.Key{Type: api.SecretType, Mesh: r.Mesh, Name: use.Name})); err != nil {
			a.warn("spec."+use.Field, "%v; until then the proxies keep the configuration that they have", err)
		}
	}
	for i, cluster := range r.Spec.(*api.EnvoyConfig).Clusters {
		ref := cluster.Backend()
		if a.here() == api.OriginGlobal && ref != nil && ref.Kind == api.KindMeshService && ref.Name != "" && (ref.Port != nil || ref.SectionName != "") {
			a.warn(fmt.Sprintf("spec.clusters[%d].backendRef.name", i),
				"gets no endpoints: from the global, a name with a port does not reach a zone's MeshService; "+useLabels, ref.Name)
		}
	}
	for _, other := range inMesh.alike(r) {
		if theirs := inMesh.compile(other); theirs != nil {
			a.warnOfClashes(config, other, theirs)
		}
	}
}

func (a *admission) warnOfClashes(config *rawconfig.Config, other *api.Resource, theirs *rawconfig.Config) {
	var claims rawconfig.Claims
	claims.Add("envoyconfig/"+other.DisplayName(), theirs)
	for _, clash := range claims.Add("", config) {
		a.warn("spec."+clash.Field, "%s; a proxy that gets both keeps the configuration that it has", clash.Reason)
	}
}
