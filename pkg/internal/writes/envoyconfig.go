package writes

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/labelset"
	"github.com/kds-mesh/kds/internal/rawconfig"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
)

// warnOfEnvoyConfigs tells what only the other resources show, once all are written. It refuses
// none of it: a later write may mend it, and until then the proxies keep what they have.
func (w *Writer) warnOfEnvoyConfigs(tx store.Tx, written []Result) {
	for i, result := range written {
		if result.Key.Type == api.EnvoyConfigType {
			a := &admission{Writer: w, tx: tx, resource: tx.Get(result.Key), warnings: result.Warnings}
			a.warnOfEnvoyConfig()
			written[i].Warnings = a.warnings
		}
	}
}

func (a *admission) warnOfEnvoyConfig() {
	r := a.resource
	config := compile(r)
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
	for other := range a.tx.List(api.EnvoyConfigType, r.Mesh) {
		if other.Key != r.Key && selectAlike(r, other) {
			a.warnOfClashes(config, other)
		}
	}
}

func compile(r *api.Resource) *rawconfig.Config {
	spec, _ := api.MarshalSpec(r.Spec) // it has been validated
	config, _ := rawconfig.Compile(spec)
	return config
}

// selectAlike reports whether one of two policies selects all the proxies of the other.
func selectAlike(a, b *api.Resource) bool {
	covers := func(wide, narrow api.TargetRef) bool {
		if wide.Kind == api.KindMesh && len(wide.ProxyTypes) == 0 {
			return true
		}
		if labelset.HasAll(narrow.Labels, wide.Labels) {
			narrow.Labels = maps.Clone(wide.Labels)
		}
		return reflect.DeepEqual(wide, narrow)
	}
	x, y := a.Spec.(*api.EnvoyConfig).TargetRef, b.Spec.(*api.EnvoyConfig).TargetRef
	return covers(x, y) || covers(y, x)
}

func (a *admission) warnOfClashes(config *rawconfig.Config, other *api.Resource) {
	theirs := compile(other)
	if theirs == nil {
		return
	}
	var claims rawconfig.Claims
	claims.Add("envoyconfig/"+other.DisplayName(), theirs)
	for _, clash := range claims.Add("", config) {
		a.warn("spec."+clash.Field, "%s; a proxy that gets both keeps the configuration that it has", clash.Reason)
	}
}
