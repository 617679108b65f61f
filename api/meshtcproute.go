package api

// MeshTCPRouteType is the type of [MeshTCPRoute].
const MeshTCPRouteType Type = "MeshTCPRoute"

// MeshTCPRoute shares the connections to a service among backends.
type MeshTCPRoute struct {
	TargetRef *TargetRef      `json:"targetRef,omitempty"`
	To        []TCPRouteEntry `json:"to,omitzero" nonempty:"true"`
}

// TCPRouteEntry holds the rule for one destination.
type TCPRouteEntry struct {
	TargetRef TargetRef         `json:"targetRef"`
	Rules     []Rule[TCPAction] `json:"rules"`
}

// TCPAction is where a rule sends connections.
type TCPAction struct {
	BackendRefs []BackendRef `json:"backendRefs,omitzero"`
}

// IsSpec implements [Spec].
func (*MeshTCPRoute) IsSpec() {}

// Target implements [Policy].
func (p *MeshTCPRoute) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshTCPRoute) Destinations() []TargetRef {
	refs := make([]TargetRef, len(p.To))
	for i, to := range p.To {
		refs[i] = to.TargetRef
	}
	return refs
}

func meshTCPRouteDescriptor() *Descriptor {
	return policyDescriptor(MeshTCPRouteType, "meshtcproutes", "mtcpr", func() Spec { return &MeshTCPRoute{} }, checkMeshTCPRoute).
		applied("they apply it to sidecars")
}

func checkMeshTCPRoute(root field, r *Resource) {
	policy := r.Spec.(*MeshTCPRoute)
	checkTarget(root, r, false, ifSystem(r, KindMeshGateway)...)
	destinations := []Kind{KindMeshService, KindMeshExternalService, KindMeshMultiZoneService}
	if policy.TargetRef.OrMesh().Kind == KindMeshGateway {
		destinations = []Kind{KindMesh}
	}
	for i, to := range policy.To {
		f := root.at("spec").at("to").index(i)
		checkRef(f.at("targetRef"), to.TargetRef, destinations...)
		if len(to.Rules) > 1 {
			f.at("rules").invalidf("may hold only one rule")
		}
		for j, rule := range to.Rules {
			action := f.at("rules").index(j).at("default")
			checkAnySet(action, "backendRefs", len(rule.Default.BackendRefs) > 0)
			for k, backend := range rule.Default.BackendRefs {
				checkBackendRef(action.at("backendRefs").index(k), backend)
			}
		}
	}
}
