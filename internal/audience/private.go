package audience

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/features"
)

const (
	zoneTokenKeyPrefix       = "zone-token-signing-key"
	zoneTokenPublicKeyPrefix = "zone-token-signing-public-key"
)

// isPrivateToGlobal is true for what a Kuma global keeps for itself, and an
// import may have brought along. The keys of kds are not resources at all.
func isPrivateToGlobal(r *api.Resource) bool {
	switch r.Type {
	case api.ConfigType:
		return r.Name != api.ClusterIDName
	case api.GlobalSecretType:
		return strings.HasPrefix(r.Name, "user-token-signing-key") ||
			slices.Contains([]string{"admin-user-token", "user-token-revocations", "envoy-admin-ca", "inter-cp-ca"}, r.Name)
	default:
		return false
	}
}

// IsZoneTokenKey is true of the keys that sign Kuma's zone tokens.
func IsZoneTokenKey(r *api.Resource) bool {
	return r.Type == api.GlobalSecretType && strings.HasPrefix(r.Name, zoneTokenKeyPrefix)
}

// ToPublicKey maps such a key so that it lets a Kuma zone verify zone tokens, but not sign them.
func ToPublicKey(_ features.Features, r *api.Resource) (*api.Resource, error) {
	block, _ := pem.Decode(r.Spec.(*systempb.Secret).GetData().GetValue())
	if block == nil {
		return nil, errors.New("a zone token signing key must be PEM")
	}
	key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	if err != nil {
		return nil, errors.New("a zone token signing key must be an RSA key in PKCS #1")
	}
	public := pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&key.PublicKey)})
	r = r.Clone()
	r.Name = zoneTokenPublicKeyPrefix + strings.TrimPrefix(r.Name, zoneTokenKeyPrefix)
	r.Spec = &systempb.Secret{Data: wrapperspb.Bytes(public)}
	return r, nil
}
