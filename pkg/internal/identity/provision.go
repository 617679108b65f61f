package identity

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/meshca"
	"github.com/kds-mesh/kds/store"
)

const builtinLifetime = 10 * 365 * 24 * time.Hour

// Supplies is what a write of meshes needs and is slow to get: RSA keys and files.
// What was not got ahead is got when asked for, so a lost race costs only time.
type Supplies struct {
	Files Files
	keys  map[api.Key]*rsa.PrivateKey
}

// NewSupplies returns supplies with nothing in them yet.
func NewSupplies() *Supplies { return &Supplies{Files: Files{}, keys: map[api.Key]*rsa.PrivateKey{}} }

func (s *Supplies) key(secret api.Key, bits int) (key *rsa.PrivateKey, err error) {
	if s.keys[secret] == nil {
		s.keys[secret], err = rsa.GenerateKey(rand.Reader, bits)
	}
	return s.keys[secret], err
}

// Stock gets ahead of a transaction what a mesh will need in it. Secrets that the same request brings need no key.
func (s *Supplies) Stock(state store.Reader, mesh *api.Resource, request []*api.Resource) {
	isComing := func(key api.Key) bool {
		return slices.ContainsFunc(request, func(r *api.Resource) bool { return r.Key == key })
	}
	// An error here comes again, and is reported, in the transaction.
	if backend, _ := enabledBackend(mesh); backend != nil {
		cert, key := sources(mesh.Name, backend)
		if backend.GetType() == meshca.Builtin && !isComing(secretKey(mesh.Name, key.Secret)) {
			_, _ = s.MissingCA(state, mesh)
		}
		for _, source := range []meshca.Source{cert, key} {
			if source.File != "" {
				_, _ = s.Files.read(source.File)
			}
		}
	}
	if state.Get(mesh.Key) == nil && !isComing(signingKey(mesh.Name)) {
		_, _ = s.MissingSigningKey(state, mesh.Name)
	}
}

func newSecret(key api.Key, data []byte) *api.Resource {
	return &api.Resource{Key: key, Spec: &systempb.Secret{Data: wrapperspb.Bytes(data)}}
}

// MissingCA returns the two Secrets of a new builtin CA, if the mesh asks for one and has neither.
func (s *Supplies) MissingCA(state store.Reader, mesh *api.Resource) ([]*api.Resource, error) {
	backend, _ := enabledBackend(mesh)
	if backend.GetType() != meshca.Builtin {
		return nil, nil
	}
	certName, keyName := meshca.BuiltinSecrets(mesh.Name, backend.GetName())
	certKey, keyKey := secretKey(mesh.Name, certName), secretKey(mesh.Name, keyName)
	if state.Get(certKey) != nil || state.Get(keyKey) != nil {
		return nil, nil
	}
	bits, lifetime := meshca.BuiltinSettings(backend.GetConf(), rsaBits, builtinLifetime)
	key, err := s.key(keyKey, bits)
	if err != nil {
		return nil, fmt.Errorf("make the CA's key: %w", err)
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Kuma"}, OrganizationalUnit: []string{"Mesh"}, CommonName: mesh.Name},
		URIs:      []*url.URL{{Scheme: "spiffe", Host: mesh.Name}},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(lifetime),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	ca, err := sign(template, key, template, key)
	return []*api.Resource{newSecret(certKey, ca.Cert), newSecret(keyKey, ca.Key)}, err
}

func signingKey(mesh string) api.Key {
	return secretKey(mesh, "dataplane-token-signing-key-"+mesh+"-1")
}

// ComesWithMesh reports whether a resource is one that a mesh gets without its author asking.
func ComesWithMesh(key api.Key) bool {
	return key.Type == api.MeshPhaseType || key == signingKey(key.Mesh)
}

// MissingSigningKey returns a Secret with which Kuma signs and checks a mesh's dataplane tokens, unless the mesh has one.
func (s *Supplies) MissingSigningKey(state store.Reader, mesh string) ([]*api.Resource, error) {
	first := signingKey(mesh)
	for secret := range state.List(api.SecretType, mesh) {
		if strings.HasPrefix(secret.Name, strings.TrimSuffix(first.Name, "-1")) {
			return nil, nil
		}
	}
	key, err := s.key(first, rsaBits)
	if err != nil {
		return nil, fmt.Errorf("make the key for dataplane tokens: %w", err)
	}
	encoded, err := encodeKey(key)
	return []*api.Resource{newSecret(first, encoded)}, err
}

// Check returns what keeps a mesh's CA from being used, or nil.
func (s *Supplies) Check(state store.Reader, mesh *api.Resource) *api.Problem {
	backend, index := enabledBackend(mesh)
	if backend == nil {
		return nil
	}
	_, problem := load(state, mesh.Name, backend, s.Files)
	if problem != nil {
		problem.Field = fmt.Sprintf("mtls.backends[%d].%s", index, problem.Field)
		if mesh.Spec.(*meshpb.Mesh).GetMtls().GetSkipValidation() {
			problem.Severity = api.Warning
		}
	}
	return problem
}

// Sources says where the CA of a mesh is read from. It is empty while mTLS is off.
func Sources(mesh *api.Resource) []meshca.Source {
	backend, _ := enabledBackend(mesh)
	if backend == nil {
		return nil
	}
	cert, key := sources(mesh.Name, backend)
	return []meshca.Source{cert, key}
}
