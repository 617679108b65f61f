package api

// MeshTrafficPermissionType is the type of [MeshTrafficPermission].
const MeshTrafficPermissionType Type = "MeshTrafficPermission"

// MeshTrafficPermission says which clients may call a proxy's inbounds.
type MeshTrafficPermission struct {
	TargetRef *TargetRef          `json:"targetRef,omitempty"`
	From      []Entry[Permission] `json:"from,omitzero"`
	Rules     []Rule[AccessLists] `json:"rules,omitzero"`
}

// Permission is the verdict on the clients that an entry selects by tag.
type Permission struct {
	Action string `json:"action,omitempty" enum:"Allow,Deny,AllowWithShadowDeny"`
}

// AccessLists sort clients by identity. Deny wins over the others.
type AccessLists struct {
	Deny []ClientMatch `json:"deny,omitzero"`
	// AllowWithShadowDeny lets clients in, and counts them as if they were denied.
	AllowWithShadowDeny []ClientMatch `json:"allowWithShadowDeny,omitzero"`
	Allow               []ClientMatch `json:"allow,omitzero"`
}

// IsSpec implements [Spec].
func (*MeshTrafficPermission) IsSpec() {}

// Target implements [Policy].
func (p *MeshTrafficPermission) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (*MeshTrafficPermission) Destinations() []TargetRef { return nil }

func meshTrafficPermissionDescriptor() *Descriptor {
	return policyDescriptor(MeshTrafficPermissionType, "meshtrafficpermissions", "mtp",
		func() Spec { return &MeshTrafficPermission{} }, checkMeshTrafficPermission).
		applied("they enforce it on the inbounds of sidecars, in a mesh with mTLS")
}

func checkMeshTrafficPermission(root field, r *Resource) {
	policy, spec := r.Spec.(*MeshTrafficPermission), root.at("spec")
	checkTarget(root, r, true)
	checkAnySet(spec, "from or rules", len(policy.From)+len(policy.Rules) > 0)
	checkRulesAlone(spec, len(policy.Rules), len(policy.From), "from")
	checkClientEntries(spec.at("from"), policy.From)
	checkDefaults(spec.at("from"), policy.From, func(f field, permission Permission) {
		checkRequired(f.at("action"), permission.Action)
	})
	for i, rule := range policy.Rules {
		f, lists := spec.at("rules").index(i).at("default"), rule.Default
		checkAnySet(f, "a client in allow, allowWithShadowDeny or deny", len(lists.Allow)+len(lists.AllowWithShadowDeny)+len(lists.Deny) > 0)
		checkClientsNamed(f.at("allow").leniently(), lists.Allow)
		checkClientsNamed(f.at("allowWithShadowDeny").leniently(), lists.AllowWithShadowDeny)
		checkClientsNamed(f.at("deny").leniently(), lists.Deny)
	}
}
