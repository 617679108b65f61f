package api

import (
	"encoding/pem"
	"slices"
	"strings"
)

// MeshTrustType is the type of [MeshTrust].
const MeshTrustType Type = "MeshTrust"

// MeshTrust holds the roots that proxies trust for one SPIFFE trust domain.
type MeshTrust struct {
	// Origin is the older place of [MeshTrustStatus.Origin].
	Origin      *TrustOrigin  `json:"origin,omitempty"`
	TrustDomain string        `json:"trustDomain" nonempty:"true"`
	CABundles   []TrustBundle `json:"caBundles" nonempty:"true"`
}

// TrustOrigin identifies the MeshIdentity that a MeshTrust was generated from.
type TrustOrigin struct {
	KRI string `json:"kri,omitempty"`
}

// TrustBundle is a set of root certificates.
type TrustBundle struct {
	Type string     `json:"type" enum:"Pem"`
	PEM  *InlinePEM `json:"pem,omitempty"`
}

// MeshTrustStatus says where a MeshTrust came from.
type MeshTrustStatus struct {
	Origin *TrustOrigin `json:"origin,omitempty"`
}

// IsSpec implements [Spec].
func (*MeshTrust) IsSpec() {}

// IsSpec implements [Spec].
func (*MeshTrustStatus) IsSpec() {}

func meshTrustDescriptor() *Descriptor {
	return &Descriptor{
		Type: MeshTrustType, Plural: "meshtrusts", ShortName: "mtrust", MeshScoped: true, Namespaced: true,
		Flow:      FlowDown | FlowUp,
		NewSpec:   func() Spec { return &MeshTrust{} },
		NewStatus: func() Spec { return &MeshTrustStatus{} },
		check:     checkMeshTrust,
		Inert:     Unenforced, Effect: "their proxies verify no certificates",
	}
}

func checkMeshTrust(root field, r *Resource) {
	if length := len(r.Spec.(*MeshTrust).TrustDomain); length > maxNameLength {
		root.at("spec").at("trustDomain").invalidf("is %d bytes long; the limit is %d", length, maxNameLength)
	}
}

func (b TrustBundle) check(f field) {
	checkVariant(f, b.Type, variant{"Pem", "pem", b.PEM != nil})
	if b.PEM == nil {
		return
	}
	switch first, _ := pem.Decode([]byte(b.PEM.Value)); {
	case first == nil || strings.HasSuffix(first.Type, "PRIVATE KEY"):
		f.at("pem").at("value").invalidf("must be certificates in PEM")
	case b.holdsSecret():
		f.at("pem").at("value").warnf("holds a private key after its certificate; remove it")
	}
}

func (b TrustBundle) holdsSecret() bool {
	return b.PEM != nil && privateKeyPattern.MatchString(b.PEM.Value)
}

func (t *MeshTrust) holdsSecret() bool {
	return slices.ContainsFunc(t.CABundles, TrustBundle.holdsSecret)
}
