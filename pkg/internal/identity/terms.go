// Package identity decides what mutual TLS a mesh's proxies speak: it makes and
// reads the mesh's CA, and signs their certificates.
package identity

import (
	"bytes"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/store"
)

// DefaultLifetime is that of a proxy's certificate, unless the Mesh says otherwise.
const DefaultLifetime = 24 * time.Hour

// Stage says how far mutual TLS is switched on. Proxies one stage apart can talk.
type Stage int

// The stages.
const (
	// Off: all traffic is plaintext.
	Off Stage = iota
	// Accepting: servers take TLS and plaintext, and clients send plaintext.
	Accepting
	// Originating: servers take both, and clients send TLS.
	Originating
	// Enforced: clients send TLS, and the mesh's mode applies.
	Enforced
)

// Terms is what the proxies of one mesh are to do.
type Terms struct {
	Stage      Stage
	Permissive bool
	// WasOn is true from the first stage on, and stays so after mTLS is turned off.
	WasOn bool
	// Issuer signs the proxies' certificates. It is zero while the stage is Off.
	Issuer Authority
	// Roots is the PEM bundle to trust.
	Roots []byte
	// Lifetime is that of a proxy's certificate.
	Lifetime time.Duration
	// Problem says why mTLS is wanted and no CA can be had. The stage is then Enforced.
	Problem string
}

// Equal reports whether a proxy would be told the same by both.
func (t Terms) Equal(other Terms) bool {
	return t.Stage == other.Stage && t.Permissive == other.Permissive && t.WasOn == other.WasOn && t.Lifetime == other.Lifetime &&
		t.Problem == other.Problem && t.Issuer.equal(other.Issuer) && bytes.Equal(t.Roots, other.Roots)
}

// Types returns the types whose change may change what InEffect says of their mesh.
func Types() []api.Type { return []api.Type{api.MeshType, api.SecretType} }

// InEffect returns what this zone's proxies of a mesh are to do now.
func InEffect(state store.Reader, mesh string) Terms {
	return asWritten(state, mesh)
}

func meshKey(mesh string) api.Key { return api.Key{Type: api.MeshType, Name: mesh} }

// asWritten is what the Mesh asks for in the end.
func asWritten(state store.Reader, mesh string) Terms {
	backend, _ := enabledBackend(state.Get(meshKey(mesh)))
	if backend == nil {
		return Terms{Lifetime: DefaultLifetime}
	}
	terms := Terms{
		Stage: Enforced, WasOn: true, Permissive: backend.GetMode() == meshpb.CertificateAuthority_PERMISSIVE,
		Lifetime: api.Lifetime(backend.GetDpCert().GetRotation().GetExpiration(), DefaultLifetime),
	}
	issuer, problem := load(state, mesh, backend, Files{})
	if problem != nil {
		terms.Problem = problem.String()
		return terms
	}
	terms.Issuer, terms.Roots = issuer, issuer.Cert
	return terms
}

// enabledBackend returns nil if the mesh is nil or has mTLS off.
func enabledBackend(mesh *api.Resource) (backend *meshpb.CertificateAuthority, index int) {
	if mesh == nil {
		return nil, 0
	}
	mtls := mesh.Spec.(*meshpb.Mesh).GetMtls()
	for i, backend := range mtls.GetBackends() {
		if backend.GetName() != "" && backend.GetName() == mtls.GetEnabledBackend() {
			return backend, i
		}
	}
	return nil, 0
}
