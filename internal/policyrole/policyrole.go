// Package policyrole tells from what a policy configures which role it can have.
package policyrole

import (
	"reflect"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/servicetag"
)

// ConfiguresInbounds reports whether a policy has entries under from or rules.
func ConfiguresInbounds(policy api.Policy) bool {
	return slices.ContainsFunc([]string{"From", "Rules"}, func(name string) bool {
		entries := reflect.ValueOf(policy).Elem().FieldByName(name)
		return entries.IsValid() && entries.Len() > 0
	})
}

// IsProducer reports whether a policy does only what a producer may: configure
// calls to services and routes of its own zone and namespace, by name.
func IsProducer(r *api.Resource) bool {
	policy, ok := r.Spec.(api.Policy)
	if !ok || ConfiguresInbounds(policy) || len(policy.Destinations()) == 0 {
		return false
	}
	return !slices.ContainsFunc(policy.Destinations(), func(to api.TargetRef) bool { return !Produces(r, to) })
}

// Produces reports whether a policy's reference names a service or route of its own zone and namespace.
func Produces(r *api.Resource, to api.TargetRef) bool {
	if tag, isTag := servicetag.Parse(to.Name); isTag && tag.Namespace != r.Namespace() {
		return false
	}
	return (to.Kind == api.KindMeshService || to.Kind == api.KindMeshHTTPRoute) && to.Name != "" && (to.Namespace == "" || to.Namespace == r.Namespace())
}
