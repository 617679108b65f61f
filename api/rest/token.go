package rest

import (
	"time"

	"github.com/kds-mesh/kds/api"
)

// Role is what a token allows.
type Role string

// The roles.
const (
	// RoleZone connects to KDS as the zone that the token names.
	RoleZone Role = "zone"
	// RoleProxy gets the configuration of the one proxy that the token names, and nothing of the API.
	RoleProxy Role = "proxy"
	// RoleAdmin may do everything on the REST API.
	RoleAdmin Role = "admin"
	// RoleReadOnly may read all but secrets.
	RoleReadOnly Role = "read-only"
	// RoleWriter may also write, within its meshes and types.
	RoleWriter Role = "writer"
)

// Grant is who a token is for and what it allows.
type Grant struct {
	Name string `json:"name"`
	Role Role   `json:"role" enum:"zone,proxy,admin,read-only,writer"`
	// Meshes and Types narrow a writer. Empty means all. For a proxy they hold its type and its mesh, if it has one.
	Meshes []string   `json:"meshes,omitempty"`
	Types  []api.Type `json:"types,omitempty"`
}

// ProxyGrant returns the grant of a proxy's token.
func ProxyGrant(proxy api.Key) Grant {
	grant := Grant{Name: proxy.Name, Role: RoleProxy, Types: []api.Type{proxy.Type}}
	if proxy.Mesh != "" {
		grant.Meshes = []string{proxy.Mesh}
	}
	return grant
}

// Proxy is the reverse of ProxyGrant. It is false for a grant that names no one proxy.
func (g Grant) Proxy() (api.Key, bool) {
	if g.Role != RoleProxy || len(g.Types) != 1 || len(g.Meshes) > 1 {
		return api.Key{}, false
	}
	key := api.Key{Type: g.Types[0], Name: g.Name}
	if len(g.Meshes) == 1 {
		key.Mesh = g.Meshes[0]
	}
	_, isProxy := api.ProxyKindOf(key.Type)
	return key, isProxy && (key.Type == api.DataplaneType) == (key.Mesh != "")
}

// TokenRequest asks for a token.
type TokenRequest struct {
	Grant
	// ValidFor is a duration such as "720h".
	ValidFor string `json:"validFor"`
	// Global is the URL that a zone is to dial. Empty means the one that the global advertises.
	Global string `json:"global,omitempty"`
}

// Token describes a token that was issued.
type Token struct {
	ID string `json:"id"`
	Grant
	// Key is the id of the key that signed it.
	Key     string    `json:"key"`
	Expires time.Time `json:"expires"`
	Revoked bool      `json:"revoked,omitempty"`
}

// IssuedToken is the only time that a token's secret is shown.
type IssuedToken struct {
	Token
	// Secret is the bearer token of a user or a proxy, or a zone's join string.
	Secret string `json:"secret"`
}

// Rotation is the outcome of a change of signing key.
type Rotation struct {
	Key string `json:"key"`
	// Revoked counts the tokens that stopped being valid.
	Revoked int `json:"revoked"`
}
