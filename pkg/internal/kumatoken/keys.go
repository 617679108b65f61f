package kumatoken

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/store"
)

const (
	rsaBits = 2048
	// clockSkew is how far a zone's clock may be behind the issuer's.
	clockSkew = 24 * time.Hour
)

// ErrNoSigningKey means that this process has no private key for the kind of token.
var ErrNoSigningKey = errors.New("there is no signing key")

// keys names the Secrets of one kind of token. The names of keys end in -<id>.
type keys struct {
	signing, revocations api.Key
	// verifying is what a global sends its zones in place of signing. Its name is empty if it sends that.
	verifying api.Key
}

// keysOf returns those of a mesh's dataplane tokens, or for "" those of zone tokens.
func keysOf(mesh string) keys {
	if mesh == "" {
		named := func(name string) api.Key { return api.Key{Type: api.GlobalSecretType, Name: "zone-token-" + name} }
		return keys{signing: named("signing-key"), verifying: named("signing-public-key"), revocations: named("revocations")}
	}
	named := func(name string) api.Key {
		return api.Key{Type: api.SecretType, Mesh: mesh, Name: "dataplane-token-" + name + "-" + mesh}
	}
	return keys{signing: named("signing-key"), revocations: named("revocations")}
}

func withID(prefix api.Key, id string) api.Key {
	// Keys from before they had ids go by 0.
	if id != "0" {
		prefix.Name += "-" + id
	}
	return prefix
}

// holders are the Secrets that may hold the key of an id.
func (k keys) holders(id string) []api.Key {
	if k.verifying.Name == "" {
		return []api.Key{withID(k.signing, id)}
	}
	return []api.Key{withID(k.verifying, id), withID(k.signing, id)}
}

func dataOf(secret *api.Resource) []byte {
	if secret == nil {
		return nil
	}
	return secret.Spec.(*systempb.Secret).GetData().GetValue()
}

func (k keys) public(state store.Reader, id string) (*rsa.PublicKey, error) {
	holders := k.holders(id)
	for _, holder := range holders {
		data := dataOf(state.Get(holder))
		if data == nil {
			continue
		}
		if key, err := parsePrivate(data); err == nil {
			return &key.PublicKey, nil
		}
		if key, err := jwt.ParseRSAPublicKeyFromPEM(data); err == nil {
			return key, nil
		}
		return nil, fmt.Errorf("%s is not an RSA key", holder)
	}
	return nil, fmt.Errorf("the token's key is not in this zone: there is no %s %.320q", holders[0].Type, holders[0].Name)
}

// parsePrivate takes PEM, or the bare DER of old releases.
func parsePrivate(data []byte) (*rsa.PrivateKey, error) {
	if block, _ := pem.Decode(data); block == nil {
		return x509.ParsePKCS1PrivateKey(data)
	}
	return jwt.ParseRSAPrivateKeyFromPEM(data)
}

// newest returns the signing key of the highest id, or nil.
func (k keys) newest(state store.Reader) (secret *api.Resource, id int) {
	secret = state.Get(k.signing)
	for candidate := range state.List(k.signing.Type, k.signing.Mesh) {
		digits, isKey := strings.CutPrefix(candidate.Name, k.signing.Name+"-")
		if serial, err := strconv.Atoi(digits); isKey && err == nil && serial > id {
			secret, id = candidate, serial
		}
	}
	return secret, id
}

// Sign returns a dataplane token, or a zone token if the claims have no mesh, and its id.
func Sign(state store.Reader, claims Claims, validFor time.Duration) (secret, id string, err error) {
	holder, keyID := keysOf(claims.Mesh).newest(state)
	if holder == nil {
		return "", "", ErrNoSigningKey
	}
	key, err := parsePrivate(dataOf(holder))
	if err != nil {
		return "", "", fmt.Errorf("%s is not an RSA key", holder.Key)
	}
	since := jwt.NewNumericDate(time.Now().Add(-clockSkew))
	claims.RegisteredClaims = jwt.RegisteredClaims{
		ID: strings.ToLower(rand.Text()), IssuedAt: since, NotBefore: since, ExpiresAt: jwt.NewNumericDate(time.Now().Add(validFor + time.Second - 1)),
	}
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, claims)
	token.Header["kid"] = strconv.Itoa(keyID)
	secret, err = token.SignedString(key)
	return secret, claims.ID, err
}

// FirstKey makes the Secret of a first signing key for a mesh's dataplane tokens, or for "" for zone tokens.
func FirstKey(mesh string) (*api.Resource, error) {
	key, err := rsa.GenerateKey(rand.Reader, rsaBits)
	if err != nil {
		return nil, err
	}
	data := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return &api.Resource{Key: withID(keysOf(mesh).signing, "1"), Spec: &systempb.Secret{Data: wrapperspb.Bytes(data)}}, nil
}
