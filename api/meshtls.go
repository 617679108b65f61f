package api

// MeshTLSType is the type of [MeshTLS].
const MeshTLSType Type = "MeshTLS"

// MeshTLS sets the terms on which a proxy's inbounds take mesh TLS.
type MeshTLS struct {
	TargetRef *TargetRef          `json:"targetRef,omitempty"`
	From      []Entry[InboundTLS] `json:"from,omitzero"`
	Rules     []Rule[InboundTLS]  `json:"rules,omitzero"`
}

// InboundTLS is the settings of a MeshTLS.
type InboundTLS struct {
	Versions *TLSVersions `json:"tlsVersion,omitempty"`
	Ciphers  []string     `json:"tlsCiphers,omitzero" enum:"ECDHE-ECDSA-AES128-GCM-SHA256,ECDHE-ECDSA-AES256-GCM-SHA384,ECDHE-ECDSA-CHACHA20-POLY1305,ECDHE-RSA-AES128-GCM-SHA256,ECDHE-RSA-AES256-GCM-SHA384,ECDHE-RSA-CHACHA20-POLY1305"`
	// Mode Permissive also lets in traffic without mesh TLS.
	Mode string `json:"mode,omitempty" enum:"Permissive,Strict"`
}

// IsSpec implements [Spec].
func (*MeshTLS) IsSpec() {}

// Target implements [Policy].
func (p *MeshTLS) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (*MeshTLS) Destinations() []TargetRef { return nil }

func meshTLSDescriptor() *Descriptor {
	return policyDescriptor(MeshTLSType, "meshtlses", "mtls", func() Spec { return &MeshTLS{} }, checkMeshTLS).
		applied("they apply it to the inbounds of sidecars, in a mesh with mTLS")
}

func checkMeshTLS(root field, r *Resource) {
	policy, spec := r.Spec.(*MeshTLS), root.at("spec")
	checkTargetOf(root, r, len(policy.From)+len(policy.Rules) > 0, KindMesh, KindDataplane, KindMeshSubset)
	checkRulesAlone(spec, len(policy.Rules), len(policy.From), "from")
	checkSettings := func(f field, settings InboundTLS) {
		checkTLSVersions(f.at("tlsVersion"), settings.Versions)
		if policy.TargetRef.OrMesh().Kind != KindMesh && (settings.Versions != nil || len(settings.Ciphers) > 0) {
			f.invalidf("may set tlsVersion and tlsCiphers only when the policy targets the Mesh, since both ends must agree")
		}
	}
	checkEntries(spec.at("from"), policy.From, KindMesh)
	checkDefaults(spec.at("from"), policy.From, checkSettings)
	for i, rule := range policy.Rules {
		checkSettings(spec.at("rules").index(i).at("default"), rule.Default)
	}
}
