// Package kumatoken checks and signs the tokens of Kuma's proxies: dataplane tokens,
// and the zone tokens of an ingress or egress.
//
// Both are JWTs signed with RSA. Their keys and revocation lists are Secrets, which
// sync, so one token holds in every zone, whether Kuma or kds runs it.
package kumatoken

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/store"
)

const workloadLabel = "kuma.io/workload"

// Why a token is refused. None quotes the token.
var (
	ErrMalformed = errors.New("the token is malformed, or its signature is wrong")
	ErrExpired   = errors.New("the token has expired")
	ErrRevoked   = errors.New("the token is revoked")
)

// Claims say which proxies a token is for. One that is empty allows any value.
type Claims struct {
	jwt.RegisteredClaims
	// Those of a dataplane token.
	Name     string              `json:"Name,omitempty"`
	Mesh     string              `json:"Mesh,omitempty"`
	Tags     map[string][]string `json:"Tags,omitempty"`
	Type     string              `json:"Type,omitempty"`
	Workload string              `json:"Workload,omitempty"`
	// Those of a zone token. Scope must name the kind of proxy.
	Zone  string   `json:"Zone,omitempty"`
	Scope []string `json:"Scope,omitempty"`
}

// Token is one that was valid when it was checked.
type Token struct {
	Claims
	// Basis names the Secrets whose change may make it invalid.
	Basis []api.Key
}

// IsKumas tells a token of Kuma's form from one of kds's own, without checking it.
func IsKumas(secret string) bool {
	token, _, err := jwt.NewParser().ParseUnverified(secret, &Claims{})
	return err == nil && token.Method != jwt.SigningMethodEdDSA
}

// Verify checks all of a token that does not depend on the proxy's resource. Allows checks the rest.
func Verify(state store.Reader, secret string, proxy api.Key, zone string) (*Token, error) {
	keys, token := keysOf(proxy.Mesh), &Token{}
	var keyErr error
	_, err := jwt.ParseWithClaims(secret, &token.Claims, func(parsed *jwt.Token) (any, error) {
		id, _ := parsed.Header["kid"].(string)
		token.Basis = append(keys.holders(id), keys.revocations)
		key, err := keys.public(state, id)
		keyErr = err
		return key, err
	}, jwt.WithValidMethods([]string{jwt.SigningMethodRS256.Alg()}))
	switch {
	case keyErr != nil:
		return nil, keyErr
	case errors.Is(err, jwt.ErrTokenExpired):
		return nil, ErrExpired
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return nil, errors.New("the token is not valid yet; check the clocks")
	case err != nil:
		return nil, ErrMalformed
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(", \t\r\n\ufeff", r) }
	if slices.Contains(strings.FieldsFunc(string(dataOf(state.Get(keys.revocations))), isSeparator), token.ID) {
		return nil, ErrRevoked
	}
	return token, token.names(proxy, zone)
}

func (c *Claims) names(proxy api.Key, zone string) error {
	kind, _ := api.ProxyKindOf(proxy.Type)
	if proxy.Type != api.DataplaneType && !slices.Contains(c.Scope, kind.Word) {
		return fmt.Errorf("the token has the scope %q, which lacks %s", c.Scope, kind.Word)
	}
	for _, claim := range []struct{ name, allowed, actual string }{
		{"mesh", c.Mesh, proxy.Mesh}, {"name", c.Name, proxy.Name}, {"type", c.Type, kind.Word}, {"zone", c.Zone, zone},
	} {
		if claim.allowed != "" && claim.allowed != claim.actual {
			return fmt.Errorf("the token is for the %s %q, not %q", claim.name, claim.allowed, claim.actual)
		}
	}
	return nil
}

// Allows says why the tags or the workload of a proxy are not the token's, or returns nil.
func (c *Claims) Allows(proxy *api.Resource) error {
	dataplane, _ := proxy.Spec.(*meshpb.Dataplane)
	for _, tag := range slices.Sorted(maps.Keys(c.Tags)) {
		found := false
		for _, tags := range dataplane.TagSets() {
			value, has := tags[tag]
			if found = found || has; has && !slices.Contains(c.Tags[tag], value) {
				return fmt.Errorf("the token allows the tag %s only with the values %q, and %s has another", tag, c.Tags[tag], proxy.Key)
			}
		}
		if !found {
			return fmt.Errorf("the token requires the tag %s, which %s lacks", tag, proxy.Key)
		}
	}
	if c.Workload != "" && proxy.Labels[workloadLabel] != c.Workload {
		return fmt.Errorf("the token requires the label %s: %s, which %s lacks", workloadLabel, c.Workload, proxy.Key)
	}
	return nil
}
