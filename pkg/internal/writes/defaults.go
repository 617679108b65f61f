package writes

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/initial"
)

// DefaultPolicyKeys names the policies that a new mesh gets for its sidecars.
func DefaultPolicyKeys(mesh string) []api.Key {
	var keys []api.Key
	for _, policy := range initial.Policies(&api.Resource{Key: api.Key{Type: api.MeshType, Name: mesh}}) {
		if !isForGateways(policy) {
			keys = append(keys, policy.Key)
		}
	}
	return keys
}

func isForGateways(policy *api.Resource) bool {
	return slices.Equal(policy.Spec.(api.Policy).Target().OrMesh().ProxyTypes, []string{"Gateway"})
}

// meshWide is an entry of a policy that names no particular destination or client.
type meshWide struct {
	field    string
	inbound  bool
	settings reflect.Value
}

func meshWideEntries(policy *api.Resource) []meshWide {
	if policy.Spec.(api.Policy).Target().OrMesh().Kind != api.KindMesh {
		return nil
	}
	var entries []meshWide
	for _, name := range []string{"To", "From", "Rules"} {
		list := reflect.ValueOf(policy.Spec).Elem().FieldByName(name)
		for i := 0; list.IsValid() && i < list.Len(); i++ {
			item := list.Index(i)
			target, matches := item.FieldByName("TargetRef"), item.FieldByName("Matches")
			if target.IsValid() && target.Interface().(api.TargetRef).Kind != api.KindMesh || matches.IsValid() && matches.Len() > 0 {
				continue
			}
			entries = append(entries, meshWide{fmt.Sprintf("spec.%s[%d].default", strings.ToLower(name), i), name != "To", item.FieldByName("Default")})
		}
	}
	return entries
}

// warnOfDefaultPolicy catches the commonest surprise in Kuma's precedence:
// between two mesh-wide policies the earlier name wins, even if it is the default's.
func (a *admission) warnOfDefaultPolicy() {
	r := a.resource
	keys := DefaultPolicyKeys(r.Mesh)
	i := slices.IndexFunc(keys, func(key api.Key) bool { return key.Type == r.Type })
	if i < 0 {
		return
	}
	defaults := a.tx.Get(keys[i])
	hasRole := r.Labels[api.PolicyRoleLabel] != "" && r.Labels[api.PolicyRoleLabel] != api.RoleSystem
	if defaults == nil || defaults.Source.Peer != "" || defaults.Name >= r.DisplayName() || isForGateways(r) || hasRole {
		return
	}
	for _, entry := range meshWideEntries(r) {
		for _, winner := range meshWideEntries(defaults) {
			if lost := setInBoth("", entry.settings, winner.settings); entry.inbound == winner.inbound && len(lost) > 0 {
				a.warn(entry.field, "%s has no effect: the default policy %s sets it too, and its name sorts first; "+
					"edit that policy, or give this one targetRef: {kind: Dataplane}", strings.Join(lost, ", "), defaults.Name)
			}
		}
	}
}

// setInBoth returns the paths of the settings to which a and b give different values.
func setInBoth(path string, a, b reflect.Value) []string {
	if a.IsZero() || b.IsZero() {
		return nil
	}
	a, b = reflect.Indirect(a), reflect.Indirect(b)
	if a.Kind() != reflect.Struct || a.Type() == reflect.TypeFor[api.IntOrString]() {
		length, isDuration := reflect.TypeAssert[api.Duration](a)
		if reflect.DeepEqual(a.Interface(), b.Interface()) || isDuration && length.Or(0) == api.Duration(b.String()).Or(0) {
			return nil
		}
		return []string{path}
	}
	var paths []string
	for i := range a.NumField() {
		name, _, _ := strings.Cut(a.Type().Field(i).Tag.Get("json"), ",")
		paths = append(paths, setInBoth(strings.Trim(path+"."+name, "."), a.Field(i), b.Field(i))...)
	}
	return paths
}
