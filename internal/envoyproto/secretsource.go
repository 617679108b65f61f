package envoyproto

import (
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A parsed message holds a Secret's name as the name of a file, until its bytes are put in.
const secretScheme = "kds-secret:"

// ParseWithSecrets is [Parse] where a data source may also be {secret: NAME}. [SecretOf] finds those.
func ParseWithSecrets(text []byte, into proto.Message) Problems {
	return (&parser{withSecrets: true}).parse(text, into)
}

// SecretOf returns the Secret that this very message is the data source of, if any.
func SecretOf(m proto.Message) (name string, ok bool) {
	source, _ := m.(*corev3.DataSource)
	return strings.CutPrefix(source.GetFilename(), secretScheme)
}

func (p *parser) secretSource(n *yaml.Node, m protoreflect.Message, path string) bool {
	source, ok := m.Interface().(*corev3.DataSource)
	if !ok || !p.withSecrets {
		return false
	}
	name, rest := take(n, "secret")
	switch {
	case name == nil:
		return false
	case name.Value == "" || isNull(name):
		p.problems.refuse(memberPath(path, "secret"), "must be the name of a Secret")
	case len(rest.Content) > 0:
		p.problems.refuse(memberPath(path, rest.Content[0].Value), "must not be set together with secret")
	}
	source.Specifier = &corev3.DataSource_Filename{Filename: secretScheme + name.Value}
	return true
}
