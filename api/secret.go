package api

import (
	"regexp"
	"slices"

	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/meshca"
)

// privateKeyPattern finds a key in text of unknown structure: as PEM, or as a
// field with an inline value.
var privateKeyPattern = regexp.MustCompile(`(?s)PRIVATE KEY-----|(?i:(private|client)_?key.*inline)`)

// secretHolder is a JSON spec that has room for a private key.
type secretHolder interface {
	holdsSecret() bool
}

// HoldsSecret reports whether the spec is a secret or has a private key, or one of
// Envoy's credentials, in it, so that only those who may read secrets should see
// it. A reference to a Secret or to a file does not count.
func (r *Resource) HoldsSecret() bool {
	if r.UnknownFields() != nil && privateKeyPattern.Match(r.foreign.json) {
		return true
	}
	switch spec := r.Spec.(type) {
	case *systempb.Secret:
		return true
	case *meshpb.Mesh:
		return slices.ContainsFunc(spec.GetMtls().GetBackends(), authorityHoldsKey)
	case secretHolder:
		return spec.holdsSecret()
	default:
		return false
	}
}

func authorityHoldsKey(ca *meshpb.CertificateAuthority) bool {
	conf := ca.GetConf()
	// A key that was put in the place of its source is malformed, but no less secret.
	return confText(conf, "key") != "" || len(meshca.ProvidedSource(conf, "key").Inline) > 0 ||
		privateKeyPattern.Match(meshca.ProvidedSource(conf, "cert").Inline)
}
