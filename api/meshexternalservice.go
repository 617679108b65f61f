package api

import (
	"github.com/kds-mesh/kds/internal/meshca"
	"github.com/kds-mesh/kds/internal/naming"
)

// MeshExternalServiceType is the type of [MeshExternalService].
const MeshExternalServiceType Type = "MeshExternalService"

// MeshExternalService gives a name in the mesh to endpoints outside it.
type MeshExternalService struct {
	Match ExternalMatch `json:"match"`
	// Extension takes over the meaning of Endpoints and TLS.
	Extension *Extension         `json:"extension,omitempty"`
	Endpoints []ExternalEndpoint `json:"endpoints,omitzero"`
	TLS       *ExternalTLS       `json:"tls,omitempty"`
}

// ExternalMatch is how callers in the mesh address an external service.
type ExternalMatch struct {
	Type     string `json:"type,omitempty" enum:"HostnameGenerator" default:"HostnameGenerator"`
	Port     uint32 `json:"port" min:"1" max:"65535"`
	Protocol string `json:"protocol" enum:"tcp,grpc,http,http2" default:"tcp"`
}

// ExternalEndpoint is one server of an external service.
type ExternalEndpoint struct {
	Address string `json:"address"`
	Port    uint32 `json:"port" min:"1" max:"65535"`
	// Priority 0 is tried first.
	Priority *uint32 `json:"priority,omitempty" max:"128"`
}

// ExternalTLS is the TLS that the mesh opens towards the endpoints.
type ExternalTLS struct {
	Enabled            *bool             `json:"enabled,omitempty" default:"false"`
	Version            *TLSVersions      `json:"version,omitempty"`
	AllowRenegotiation *bool             `json:"allowRenegotiation,omitempty" default:"false"`
	Verification       *PeerVerification `json:"verification,omitempty"`
}

// PeerVerification says how an endpoint and the mesh prove who they are.
type PeerVerification struct {
	Mode            string         `json:"mode,omitempty" enum:"SkipSAN,SkipCA,Secured,SkipAll" default:"Secured"`
	ServerName      *string        `json:"serverName,omitempty"`
	SubjectAltNames []AltNameMatch `json:"subjectAltNames,omitzero"`
	CACert          *DataSource    `json:"caCert,omitempty"`
	ClientCert      *DataSource    `json:"clientCert,omitempty"`
	ClientKey       *DataSource    `json:"clientKey,omitempty"`
}

// AltNameMatch compares a subject alternative name of the endpoint's certificate.
type AltNameMatch struct {
	Type  MatchType `json:"type" enum:"Exact,Prefix" default:"Exact"`
	Value string    `json:"value"`
}

// MeshExternalServiceStatus holds the addresses that a Kuma zone gave to an external service.
type MeshExternalServiceStatus struct {
	VIP                ServiceVIP        `json:"vip,omitzero"`
	Addresses          []ServiceAddress  `json:"addresses,omitempty"`
	HostnameGenerators []GeneratorStatus `json:"hostnameGenerators,omitempty"`
}

// IsSpec implements [Spec].
func (*MeshExternalService) IsSpec() {}

// IsSpec implements [Spec].
func (*MeshExternalServiceStatus) IsSpec() {}

func meshExternalServiceDescriptor() *Descriptor {
	return &Descriptor{
		Type: MeshExternalServiceType, Plural: "meshexternalservices", ShortName: "extsvc", MeshScoped: true, Namespaced: true,
		Flow:      FlowDown | FlowUp,
		NewSpec:   func() Spec { return &MeshExternalService{} },
		NewStatus: func() Spec { return &MeshExternalServiceStatus{} },
		check:     checkMeshExternalService,
		Effect:    "their proxies reach it through the zone's egress, or directly if there is none",
	}
}

func checkMeshExternalService(root field, r *Resource) {
	service, spec := r.Spec.(*MeshExternalService), root.at("spec")
	checkShortName(root, r)
	if service.Extension != nil {
		spec.at("extension").ignored("they have no extensions, so the service gets no traffic")
		return
	}
	checkAnySet(spec.leniently(), "endpoints or an extension", len(service.Endpoints) > 0)
	for i, endpoint := range service.Endpoints {
		checkHost(spec.at("endpoints").index(i).at("address"), endpoint.Address)
	}
	if service.TLS == nil {
		return
	}
	checkTLSVersions(spec.at("tls").at("version"), service.TLS.Version)
	if verification, f := service.TLS.Verification, spec.at("tls").at("verification"); verification != nil {
		if name := verification.ServerName; name != nil && !naming.IsHostName(*name) {
			f.at("serverName").invalidf("must be a host name")
		}
		if (verification.ClientCert == nil) != (verification.ClientKey == nil) {
			f.invalidf("needs both clientCert and clientKey, or neither")
		}
		if key := verification.ClientKey; key != nil && meshca.IsKeySecret(key.Secret) {
			f.at("clientKey").at("secret").invalidf("is a key of the mesh itself, which no proxy gets")
		}
		if verification.Mode == "SkipCA" {
			f.at("mode").warnf("SkipCA checks no name either: without a CA, any server can claim any")
		}
	}
}

func (s *MeshExternalService) holdsSecret() bool {
	var verification PeerVerification
	if s.TLS != nil && s.TLS.Verification != nil {
		verification = *s.TLS.Verification
	}
	// One PEM file often holds a certificate and its key.
	return verification.ClientKey.inlineText() != "" || s.Extension.holdsSecret() ||
		privateKeyPattern.MatchString(verification.ClientCert.inlineText()+verification.CACert.inlineText())
}
