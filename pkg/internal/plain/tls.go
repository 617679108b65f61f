package plain

import (
	"strings"
	"time"

	"github.com/kds-mesh/kds/pkg/internal/identity"
)

// MeshALPN tells mesh TLS from an application's own.
const MeshALPN = "kuma"

// Secret is a certificate with its key, or else the roots to trust.
type Secret struct {
	Name  string `json:"name"`
	Cert  []byte `json:"-"`
	Key   []byte `json:"-"`
	Roots []byte `json:"-"`
}

// Identity is a secret that the zone issues for this proxy alone, and renews.
type Identity struct {
	Name     string             `json:"name"`
	URIs     []string           `json:"uris"`
	RSA      bool               `json:"rsa,omitempty"`
	Lifetime time.Duration      `json:"lifetime"`
	Issuer   identity.Authority `json:"-"`
}

// WithOtherKey returns the same identity with the other kind of key, which has a name of its own.
func (i Identity) WithOtherKey() Identity {
	const prefix = "rsa-"
	if i.Name, i.RSA = strings.TrimPrefix(i.Name, prefix), !i.RSA; i.RSA {
		i.Name = prefix + i.Name
	}
	return i
}

// NameMatch compares a URI in a peer's certificate.
type NameMatch struct {
	Value  string `json:"value"`
	Prefix bool   `json:"prefix,omitempty"`
}

// TLS is one end of a TLS connection.
type TLS struct {
	// Certificate and Trust name secrets. Either may be empty on a client.
	Certificate string `json:"certificate,omitempty"`
	Trust       string `json:"trust,omitempty"`
	// Peers are the names of which the other end must have one. None means any.
	Peers []NameMatch `json:"peers,omitempty"`
	// SNI and ALPN are what a client asks for.
	SNI  string   `json:"sni,omitempty"`
	ALPN []string `json:"alpn,omitempty"`
	// The versions are spelled as in api.TLSVersions.
	MinVersion string   `json:"minVersion,omitempty"`
	MaxVersion string   `json:"maxVersion,omitempty"`
	Ciphers    []string `json:"ciphers,omitempty"`
	// Outside is set towards a server outside the mesh, whose names may also be host names and addresses.
	Outside *Outside `json:"outside,omitempty"`
}

// MeshInbound is an inbound's part in the mesh's mTLS.
type MeshInbound struct {
	TLS TLS `json:"tls"`
	// Dormant is set once mTLS is off again. The listener keeps its shape, so that no connection is cut.
	Dormant bool `json:"dormant,omitempty"`
}

// Access says who may call. The first rule that matches a client with mesh TLS
// decides, and one that none matches is denied.
type Access struct {
	// Plaintext lets in whoever comes without mesh TLS.
	Plaintext bool         `json:"plaintext,omitempty"`
	Rules     []AccessRule `json:"rules,omitempty"`
}

// AccessRule is the verdict on some clients.
type AccessRule struct {
	Client Client `json:"client"`
	Allow  bool   `json:"allow,omitempty"`
	// Shadow counts an allowed client as if it were denied.
	Shadow bool `json:"shadow,omitempty"`
}

// Client matches a caller with mesh TLS that has all of URIs and, if set, asked for SNI.
type Client struct {
	URIs []NameMatch `json:"uris,omitempty"`
	SNI  string      `json:"sni,omitempty"`
}

// IsAnyone reports whether the client has nothing to match.
func (c Client) IsAnyone() bool { return len(c.URIs) == 0 && c.SNI == "" }
