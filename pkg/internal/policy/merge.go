package policy

import (
	"reflect"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
)

// outboundEntries returns what the policies of type P say of calls to a service.
// For the requests that a MeshHTTPRoute matches, route is that policy, and otherwise nil.
func outboundEntries[P api.Policy, C any](b *builder, s service, route *api.Resource, to func(P) []api.Entry[C]) []entry[C] {
	var entries []entry[C]
	for _, policy := range b.policiesTo(s) {
		spec, ok := policy.Spec.(P)
		if !ok {
			continue
		}
		isRoute := func(ref api.TargetRef) bool {
			return ref.Kind == api.KindMeshHTTPRoute && route != nil && isNamedBy(ref, policy, route)
		}
		if target := spec.Target().OrMesh(); target.Kind == api.KindMeshHTTPRoute && !isRoute(target) {
			continue
		}
		for _, e := range to(spec) {
			if s.isMeantBy(e.TargetRef, policy) || isRoute(e.TargetRef) {
				entries = append(entries, entry[C]{policy, e.TargetRef, e.Default})
			}
		}
	}
	sortWeakestFirst(entries)
	witnessOutbound(b, s, route, entries)
	return entries
}

// inboundEntries returns what the policies of type P say of an inbound or, for nil, of the whole proxy.
func inboundEntries[P api.Policy, C any](b *builder, inbound *meshpb.Inbound, settings func(P) []C) []entry[C] {
	var entries []entry[C]
	for _, policy := range b.general {
		if spec, ok := policy.Spec.(P); ok && (inbound == nil || b.selectsListener(policy, inbound)) {
			for _, conf := range settings(spec) {
				entries = append(entries, entry[C]{policy: policy, conf: conf})
			}
		}
	}
	sortWeakestFirst(entries)
	witnessInbound(b, inbound, entries)
	return entries
}

// defaultsOf is for a policy that reads "from" as "rules".
func defaultsOf[C any](from []api.Entry[C], rules []api.Rule[C]) []C {
	var settings []C
	for _, e := range from {
		settings = append(settings, e.Default)
	}
	for _, r := range rules {
		settings = append(settings, r.Default)
	}
	return settings
}

// merged lays each entry over those before it, as a JSON merge patch does: objects
// merge by key and lists are replaced, except those whose name starts with "append".
// The result shares memory with the policies, and must not be changed.
func merged[C any](entries []entry[C]) C {
	var result C
	for _, e := range entries {
		overlay(reflect.ValueOf(&result).Elem(), reflect.ValueOf(e.conf))
	}
	return result
}

func overlay(base, patch reflect.Value) {
	switch {
	case patch.IsZero():
	case base.IsZero(), patch.Type() == reflect.TypeFor[api.IntOrString](), patch.Type() == reflect.TypeFor[*api.IntOrString]():
		base.Set(patch)
	case patch.Kind() == reflect.Struct:
		for i := range patch.NumField() {
			if strings.HasPrefix(patch.Type().Field(i).Name, "Append") && patch.Field(i).Kind() == reflect.Slice {
				own := base.Field(i)
				own.Set(reflect.AppendSlice(own.Slice3(0, own.Len(), own.Len()), patch.Field(i)))
			} else {
				overlay(base.Field(i), patch.Field(i))
			}
		}
	case patch.Kind() == reflect.Pointer && patch.Elem().Kind() == reflect.Struct:
		own := reflect.New(patch.Type().Elem())
		own.Elem().Set(base.Elem())
		overlay(own.Elem(), patch.Elem())
		base.Set(own)
	case patch.Kind() == reflect.Map:
		own := reflect.MakeMap(patch.Type())
		for _, source := range []reflect.Value{base, patch} {
			for key, value := range source.Seq2() {
				own.SetMapIndex(key, value)
			}
		}
		base.Set(own)
	default:
		base.Set(patch)
	}
}
