package api

import "slices"

// Entry is an element of "to" or "from": settings for one destination, or for some clients.
type Entry[Settings any] struct {
	TargetRef TargetRef `json:"targetRef"`
	Default   Settings  `json:"default,omitzero"`
}

// Rule is an element of "rules" that applies to all clients of an inbound.
type Rule[Settings any] struct {
	Default Settings `json:"default,omitzero"`
}

// ClientRule is an element of "rules" that applies to the clients that meet any
// of its matches, or to all if it has none.
type ClientRule[Settings any] struct {
	Matches []ClientMatch `json:"matches,omitzero"`
	Default Settings      `json:"default"`
}

func targetsOf[Settings any](entries []Entry[Settings]) []TargetRef {
	refs := make([]TargetRef, len(entries))
	for i, entry := range entries {
		refs[i] = entry.TargetRef
	}
	return refs
}

// checkEntries checks a "to" or "from" whose targets may be of the given kinds.
func checkEntries[Settings any](f field, entries []Entry[Settings], kinds ...Kind) {
	for i, entry := range entries {
		checkRef(f.index(i).at("targetRef"), entry.TargetRef, kinds...)
	}
}

// checkClientEntries is for "from" in a policy that tells clients apart by the tags in their certificates.
func checkClientEntries[Settings any](f field, entries []Entry[Settings]) {
	checkEntries(f, entries, clientKinds()...)
	for i, entry := range entries {
		ref, at := entry.TargetRef, f.index(i).at("targetRef")
		switch {
		case ref.Kind != KindMeshService:
		case len(ref.Labels) > 0:
			at.at("labels").warnf("match no caller, and a Deny with them denies every caller: here a MeshService is a service tag; use name, or kind MeshSubset")
		case ref.Namespace != "" || ref.SectionName != "":
			at.warnf("namespace and sectionName narrow nothing: here a MeshService is a service tag; use kind MeshServiceSubset")
		}
	}
}

// checkDefaults checks the settings of each entry. A selfChecking type would
// miss those that were left out.
func checkDefaults[Settings any](f field, entries []Entry[Settings], check func(field, Settings)) {
	for i, entry := range entries {
		check(f.index(i).at("default"), entry.Default)
	}
}

// checkRulesAlone refuses rules beside the older lists that they replace.
func checkRulesAlone(spec field, rules, entries int, lists string) {
	if rules > 0 && entries > 0 {
		spec.at("rules").invalidf("must not be set together with %s", lists)
	}
}

// checkAnySet refuses an object that has none of the named fields.
func checkAnySet(f field, names string, isSet ...bool) {
	if !slices.Contains(isSet, true) {
		f.invalidf("needs %s", names)
	}
}

// meshAndServices are the kinds that most policies take under "to".
func meshAndServices(more ...Kind) []Kind {
	return append([]Kind{KindMesh, KindMeshService, KindMeshExternalService, KindMeshMultiZoneService}, more...)
}

// clientKinds are the kinds under "from" of a policy that tells clients apart by tag.
func clientKinds() []Kind {
	return []Kind{KindMesh, KindMeshSubset, KindMeshService, KindMeshServiceSubset}
}

// ifSystem returns the kinds, unless the policy belongs to a namespace's users.
func ifSystem(r *Resource, kinds ...Kind) []Kind {
	if role := r.Labels[PolicyRoleLabel]; role != "" && role != RoleSystem {
		return nil
	}
	return kinds
}

// checkWholeProxyTarget is checkTarget for a policy that cannot single out a gateway's listeners.
func checkWholeProxyTarget(root field, r *Resource) {
	checkTarget(root, r, false, ifSystem(r, KindMeshGateway)...)
	if target := r.Spec.(Policy).Target().OrMesh(); target.Kind == KindMeshGateway && len(target.Tags) > 0 {
		root.at("spec").at("targetRef").at("tags").invalidf("must not be set: a %s applies to a whole gateway", r.Type)
	}
}

func (t *TargetRef) maySelectGateways() bool {
	switch ref := t.OrMesh(); ref.Kind {
	case KindMesh, KindMeshSubset:
		return len(ref.ProxyTypes) == 0 || slices.Contains(ref.ProxyTypes, "Gateway")
	default:
		return ref.Kind == KindMeshGateway || ref.Kind == KindMeshHTTPRoute
	}
}

// checkListsByProxyType is for policies whose "to" configures gateways and whose "from" configures sidecars.
func checkListsByProxyType(spec field, target *TargetRef, to, from int) {
	switch gateways := target.maySelectGateways(); {
	case gateways && from > 0:
		spec.at("from").invalidf(sidecarsOnly)
	case !gateways && to > 0:
		spec.at("to").invalidf("configures gateways, and this policy selects none; use rules for sidecars")
	case to > 0:
		spec.at("to").ignored("it configures built-in gateways, and they serve none; use rules for sidecars")
	}
}

const sidecarsOnly = "configures sidecars, and this policy may select gateways; target kind Dataplane, or set proxyTypes to Sidecar"
