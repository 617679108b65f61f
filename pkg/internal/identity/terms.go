// Package identity decides what mutual TLS a mesh's proxies speak. It makes and
// reads the mesh's CA, signs their certificates, and takes each change in phases.
//
// Proxies one phase apart can talk, and a phase begins only when every proxy has
// confirmed the one before. A [Driver] does that at two levels. The global moves
// towards the Mesh and waits for all zones. A zone moves towards the global, or
// towards the Mesh if it has no global that knows phases, and waits for its own
// proxies. Each keeps its place in an [api.MeshPhase], so a restart loses nothing.
package identity

import (
	"bytes"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/meshca"
	"github.com/kds-mesh/kds/store"
)

// DefaultLifetime is that of a proxy's certificate, unless the Mesh says otherwise.
const DefaultLifetime = 24 * time.Hour

// InspectionTimeout is how long an inbound with mTLS waits for the five bytes that tell
// TLS from plaintext. A plaintext client that sends fewer at first is held up for so long.
const InspectionTimeout = 2 * time.Second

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
func Types() []api.Type { return []api.Type{api.MeshType, api.SecretType, api.MeshPhaseType} }

// InEffect returns what this zone's proxies of a mesh are to do now. It is zero if the mesh has never had mTLS.
func InEffect(state store.Reader, mesh string) Terms {
	own := phaseOf(state, mesh, api.ZonePhaseName)
	var terms api.TLSTerms
	switch {
	case own != nil:
		terms = own.Terms
	case !isKnown(state, mesh): // a new mesh has no traffic to spare, and must not start in plaintext
		terms = zoneTarget(state, mesh, Files{})
	}
	if own == nil && !isOn(terms) {
		return Terms{}
	}
	return Terms{
		Stage: Stage(terms.Stage), Permissive: terms.Permissive, WasOn: true, Issuer: issuerOf(terms),
		Roots: []byte(strings.Join(terms.Roots, "")), Lifetime: terms.Lifetime.Or(DefaultLifetime), Problem: terms.Problem,
	}
}

func issuerOf(terms api.TLSTerms) Authority {
	if terms.Cert == "" {
		return Authority{}
	}
	return Authority{Cert: []byte(terms.Cert), Key: []byte(terms.Key)}
}

func meshKey(mesh string) api.Key { return api.Key{Type: api.MeshType, Name: mesh} }

func phaseKey(mesh, name string) api.Key {
	return api.Key{Type: api.MeshPhaseType, Mesh: mesh, Name: name}
}

func phaseOf(state store.Reader, mesh, name string) *api.MeshPhase {
	if stored := state.Get(phaseKey(mesh, name)); stored != nil {
		return stored.Spec.(*api.MeshPhase)
	}
	return nil
}

// A zone notes each mesh that it has served in a record, which makes no revision.
func knownRecord(mesh string) string { return "mesh/" + mesh }

func isKnown(state store.Reader, mesh string) bool { return state.Record(knownRecord(mesh)) != nil }

// followed returns the global's phase, if it belongs to the Mesh and Secrets that
// this zone holds. It does not while the global's versions of those await adoption.
func followed(state store.Reader, mesh string) *api.MeshPhase {
	globals, written := phaseOf(state, mesh, api.GlobalPhaseName), state.Get(meshKey(mesh))
	if globals == nil || written == nil || written.Source.Peer == "" || globals.Written != digestOf(showable(state, written)) {
		return nil
	}
	return globals
}

func zoneTarget(state store.Reader, mesh string, files Files) api.TLSTerms {
	if globals := followed(state, mesh); globals != nil {
		return globals.Terms
	}
	return asWritten(state, mesh, files)
}

// asWritten is what the Mesh asks for in the end.
func asWritten(state store.Reader, mesh string, files Files) api.TLSTerms {
	backend, _ := enabledBackend(state.Get(meshKey(mesh)))
	if backend == nil {
		return api.TLSTerms{}
	}
	terms := api.TLSTerms{
		Stage: int(Enforced), Permissive: backend.GetMode() == meshpb.CertificateAuthority_PERMISSIVE,
		Lifetime: api.Duration(meshca.Lifetime(backend.GetDpCert().GetRotation().GetExpiration(), DefaultLifetime).String()),
	}
	issuer, problem := load(state, mesh, backend, files)
	if problem != nil {
		terms.Problem = problem.String()
		return terms
	}
	terms.Cert, terms.Key, terms.Roots = string(issuer.Cert), string(issuer.Key), []string{string(issuer.Cert)}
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
