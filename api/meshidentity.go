package api

import "encoding/json"

// MeshIdentityType is the type of [MeshIdentity].
const MeshIdentityType Type = "MeshIdentity"

// MeshIdentity says which SPIFFE IDs proxies get, and who signs their certificates.
type MeshIdentity struct {
	Selector *IdentitySelector `json:"selector,omitempty"`
	SpiffeID *SpiffeIDTemplate `json:"spiffeID,omitempty"`
	Provider *IdentityProvider `json:"provider,omitempty"`
}

// IdentitySelector picks the proxies that get the identity.
type IdentitySelector struct {
	Dataplane *LabelSelector `json:"dataplane,omitempty"`
}

// SpiffeIDTemplate holds Go templates for the two parts of a SPIFFE ID.
type SpiffeIDTemplate struct {
	TrustDomain *string `json:"trustDomain,omitempty"`
	Path        *string `json:"path,omitempty"`
}

// IdentityProvider issues certificates. Type names the one field that is set.
type IdentityProvider struct {
	Type      string           `json:"type" enum:"Bundled,Spire,Extension"`
	Bundled   *BundledIssuer   `json:"bundled,omitempty"`
	Spire     *SpireIssuer     `json:"spire,omitempty"`
	Extension *ExtensionIssuer `json:"extension,omitempty"`
}

// BundledIssuer is the control plane itself, with a CA that it makes or is given.
type BundledIssuer struct {
	MeshTrustCreation       string              `json:"meshTrustCreation,omitempty" enum:"Enabled,Disabled"`
	InsecureAllowSelfSigned *bool               `json:"insecureAllowSelfSigned,omitempty"`
	Autogenerate            *GeneratedCA        `json:"autogenerate,omitempty"`
	CA                      *ProvidedCA         `json:"ca,omitempty"`
	CertificateParameters   *IssuedCertificates `json:"certificateParameters,omitempty"`
}

// GeneratedCA has the control plane make its own CA.
type GeneratedCA struct {
	Enabled *bool `json:"enabled,omitempty"`
}

// ProvidedCA is a CA of the user's.
type ProvidedCA struct {
	Certificate *KeySource `json:"certificate,omitempty"`
	PrivateKey  *KeySource `json:"privateKey,omitempty"`
}

// IssuedCertificates describes the certificates that proxies get.
type IssuedCertificates struct {
	Expiry Duration `json:"expiry,omitempty"`
}

// SpireIssuer leaves certificates to SPIRE.
type SpireIssuer struct {
	Agent *SpireAgent `json:"agent,omitempty"`
}

// SpireAgent is the connection from a proxy to the SPIRE agent on its host.
type SpireAgent struct {
	Timeout Duration `json:"timeout,omitempty"`
}

// ExtensionIssuer leaves certificates to a plugin of the control plane.
type ExtensionIssuer struct {
	Name   string          `json:"name" nonempty:"true"`
	Config json.RawMessage `json:"config,omitempty"`
}

// IsSpec implements [Spec].
func (*MeshIdentity) IsSpec() {}

func meshIdentityDescriptor() *Descriptor {
	return &Descriptor{
		Type: MeshIdentityType, Plural: "meshidentities", ShortName: "mid", MeshScoped: true, Namespaced: true,
		Flow:      FlowDown | FlowUp,
		NewSpec:   func() Spec { return &MeshIdentity{} },
		NewStatus: func() Spec { return &ConditionStatus{} },
		Inert:     Unenforced, Effect: "their proxies get no certificates, so traffic between them stays plaintext",
	}
}

func (t SpiffeIDTemplate) check(f field) {
	if t.TrustDomain != nil {
		parseTemplate(f.at("trustDomain"), *t.TrustDomain)
	}
	if t.Path != nil {
		parseTemplate(f.at("path"), *t.Path)
	}
}

func (p IdentityProvider) check(f field) {
	checkVariant(f, p.Type,
		variant{"Bundled", "bundled", p.Bundled != nil},
		variant{"Spire", "spire", p.Spire != nil},
		variant{"Extension", "extension", p.Extension != nil},
	)
	if p.Type != "Bundled" || p.Bundled == nil {
		return
	}
	ca, auto := p.Bundled.CA, p.Bundled.Autogenerate
	switch generated := auto != nil && auto.Enabled != nil && *auto.Enabled; {
	case generated == (ca != nil):
		f.at("bundled").invalidf("needs either ca or autogenerate.enabled: true")
	case ca != nil:
		checkKeySource(f.at("bundled").at("ca").at("certificate"), ca.Certificate)
		checkKeySource(f.at("bundled").at("ca").at("privateKey"), ca.PrivateKey)
	}
}

func (m *MeshIdentity) holdsSecret() bool {
	if m.Provider == nil {
		return false
	}
	if extension := m.Provider.Extension; extension != nil && privateKeyPattern.Match(extension.Config) {
		return true
	}
	bundled := m.Provider.Bundled
	return bundled != nil && bundled.CA != nil &&
		(bundled.CA.PrivateKey.inlineText() != "" || privateKeyPattern.MatchString(bundled.CA.Certificate.inlineText()))
}
