package rawconfig

import (
	"strings"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/internal/suggest"
)

// A hint costs a pass over all names, and lists them only while they are few.
const (
	maxHints       = 100
	maxListedNames = 8
)

// reservedPrefixes begin the names that kds gives to its own resources.
func reservedPrefixes() []string {
	return []string{"kds_", "kds:", "tcp:", "http:", "http2:", "identity:", "rsa-identity:", "trust:"}
}

func (c *compiler) checkNames(s section) {
	first := map[string]string{}
	for _, r := range c.Resources[s.typ] {
		field := join(r.Field, "name")
		switch {
		case s.typ == envoyproto.Endpoints:
			field = join(r.Field, "cluster_name")
		case r.Name == "" && s.typ != envoyproto.Cluster: // for which the proto has the rule
			c.refuse(field, "is required")
		}
		if other, taken := first[r.Name]; taken && r.Name != "" {
			c.refuse(field, "%.200q is the name of %s too", r.Name, other)
		}
		first[r.Name] = r.Field
		for _, prefix := range reservedPrefixes() {
			if strings.HasPrefix(r.Name, prefix) {
				c.refuse(field, "must not begin with %q, which kds keeps for its own resources", prefix)
			}
		}
	}
}

// checkReferences finds the names that lead nowhere, and the resources that no name leads to.
func (c *compiler) checkReferences() {
	used := map[envoyproto.Reference]bool{}
	for _, s := range sections() {
		for _, r := range c.Resources[s.typ] {
			used[envoyproto.Reference{Type: s.typ, Name: r.Name}] = false
		}
	}
	use := func(field string, m proto.Message, reference envoyproto.Reference) {
		if _, exists := used[reference]; exists {
			used[reference] = true
			return
		}
		s := sectionOf(reference.Type)
		c.refuse(join(field, fieldHolding(m, reference.Name)), "there is no %s %.200q under %s%s", s.noun, reference.Name, s.field, c.hint(reference))
	}
	for _, s := range sections() {
		for _, r := range c.Resources[s.typ] {
			r.walk(func(field string, m proto.Message) {
				if reference, source := envoyproto.Subscription(m); source != nil && reference.Type != envoyproto.Extension && !r.isBackend(m) {
					use(field, m, reference)
				}
				for _, name := range envoyproto.ClustersNamedBy(m) {
					use(field, m, envoyproto.Reference{Type: envoyproto.Cluster, Name: name})
				}
				c.guessClusters(field, m, used)
			})
		}
	}
	c.warnOfUnused(used)
}

func (c *compiler) warnOfUnused(used map[envoyproto.Reference]bool) {
	if c.hasUnchecked || c.problems.Err() != nil {
		return
	}
	for _, s := range sections() {
		for _, r := range c.Resources[s.typ] {
			if !s.typ.IsWildcard() && !used[envoyproto.Reference{Type: s.typ, Name: r.Name}] {
				c.warn(r.Field, "has no effect: nothing in this EnvoyConfig names the %s %.200q", s.noun, r.Name)
			}
		}
	}
}

// guessClusters goes by the names of fields in an extension that is not linked, so it can only warn.
func (c *compiler) guessClusters(field string, m proto.Message, defined map[envoyproto.Reference]bool) {
	unchecked, ok := m.(*xdstypev3.TypedStruct)
	if !ok {
		return
	}
	envoyproto.Walk(unchecked, func(_ string, within proto.Message) {
		object, _ := within.(*structpb.Struct)
		for _, key := range []string{"cluster", "cluster_name", "clusterName"} {
			reference := envoyproto.Reference{Type: envoyproto.Cluster, Name: object.GetFields()[key].GetStringValue()}
			if _, exists := defined[reference]; !exists && reference.Name != "" {
				c.warn(field, "seems to name a cluster %.200q, and there is none under clusters%s", reference.Name, c.hint(reference))
			}
		}
	})
}

func (r Resource) isBackend(m proto.Message) bool { return r.Backend != "" && m == r.Message }

func (c *compiler) hint(missing envoyproto.Reference) string {
	if len(c.problems) > maxHints {
		return ""
	}
	var names []string
	for _, r := range c.Resources[missing.Type] {
		names = append(names, r.Name)
	}
	if len(names) > maxListedNames && suggest.Closest(missing.Name, names) == "" {
		return ""
	}
	return suggest.Hint(missing.Name, names)
}

// fieldHolding returns the field of m that has the text, or "".
func fieldHolding(m proto.Message, text string) string {
	reflected := m.ProtoReflect()
	fields := reflected.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.Kind() == protoreflect.StringKind && !field.IsList() && reflected.Get(field).String() == text {
			return field.TextName()
		}
	}
	return ""
}

// findSecretUses allows a Secret only where it travels over SDS, which Envoy keeps out of its dumps and errors.
func (c *compiler) findSecretUses(r Resource) {
	allowed := map[proto.Message]bool{}
	allow := func(m proto.Message) {
		envoyproto.Walk(m, func(_ string, within proto.Message) { allowed[within] = true })
	}
	r.walk(func(field string, m proto.Message) {
		switch m := m.(type) {
		case *tlsv3.Secret:
			allow(m)
		case *tlsv3.CommonTlsContext:
			for _, certificate := range m.GetTlsCertificates() {
				allow(certificate)
			}
			if isRenewable(m.GetValidationContext()) {
				allow(m.GetValidationContext())
			}
		}
		if name, ok := envoyproto.SecretOf(m); ok && allowed[m] {
			c.SecretUses = append(c.SecretUses, SecretUse{name, join(field, "secret")})
		} else if ok {
			c.refuse(join(field, "secret"), "a Secret can stand only in tls_certificates, in a validation_context, or under secrets")
		}
	})
}
