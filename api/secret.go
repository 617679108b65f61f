package api

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/systempb"
)

// privateKeyPattern finds a key in text of unknown structure: as PEM, or as a
// field with an inline value.
var privateKeyPattern = regexp.MustCompile(`(?s)PRIVATE KEY-----|(?i:(private|client)_?key.*inline)`)

// IsMeshKeySecret is true of the names under which a mesh's own keys are kept.
func IsMeshKeySecret(name string) bool {
	return strings.Contains(name, ".ca-builtin-key-") || strings.HasPrefix(name, "dataplane-token-signing-key")
}

// secretHolder is a JSON spec that has room for a private key.
type secretHolder interface {
	holdsSecret() bool
}

// HoldsSecret reports whether the spec is a secret or has a private key in it,
// so that only those who may read secrets should see it. A reference to a
// Secret or to a file does not count.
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
	conf := ca.GetConf().GetFields()
	// A key that was put in the place of its source is malformed, but no less secret.
	return conf["key"].GetStringValue() != "" || inlineSource(conf["key"]).inlineText() != "" ||
		privateKeyPattern.MatchString(inlineSource(conf["cert"]).inlineText())
}

// inlineSource reads the inline part of a data source in a backend's free-form conf.
func inlineSource(value *structpb.Value) *DataSource {
	conf := value.GetStructValue()
	encoded := confText(conf, "inline")
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		decoded = []byte(encoded)
	}
	return &DataSource{Inline: decoded, InlineString: confText(conf, "inlineString") + confText(conf, "inline_string")}
}
