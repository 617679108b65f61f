// Package rawconfig turns the spec of an EnvoyConfig into the Envoy resources
// that are served for it, and finds what Envoy would reject or answer with 503.
//
// A configuration stands alone: all that it refers to is within it, but for
// mesh services and Secrets. So it can be checked without a server, and changes
// in one step. A [Config] is shared between proxies and must not be changed.
package rawconfig

import (
	"encoding/json"
	"fmt"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// backendField is the one field of a cluster that is not Envoy's.
const backendField = "backendRef"

// Config is what one EnvoyConfig gives a proxy. Every config source in it is
// ADS, and the routes, TCP proxies and certificates that were written in place stand apart.
type Config struct {
	// Resources holds each type's resources, in the order written.
	Resources [envoyproto.TypeCount][]Resource
	// SecretUses lists where it names a Secret of the mesh.
	SecretUses []SecretUse
}

// Resource is one of Envoy's.
type Resource struct {
	Name    string
	Message proto.Message
	// Field is where the spec has it, or has the resource that it was taken out of.
	Field string
	// Backend is the JSON of a cluster's backendRef, if it gets its endpoints and its TLS from the mesh.
	Backend string
}

// SecretUse is a data source that is a Secret of the mesh.
type SecretUse struct {
	Name, Field string
}

// section is one list of the spec.
type section struct {
	typ         envoyproto.Type
	field, noun string
	newMessage  func() proto.Message
}

func sections() []section {
	return []section{
		{envoyproto.Listener, "listeners", "listener", func() proto.Message { return &listenerv3.Listener{} }},
		{envoyproto.Route, "routes", "route configuration", func() proto.Message { return &routev3.RouteConfiguration{} }},
		{envoyproto.Cluster, "clusters", "cluster", func() proto.Message { return &clusterv3.Cluster{} }},
		{envoyproto.Endpoints, "endpoints", "load assignment", func() proto.Message { return &endpointv3.ClusterLoadAssignment{} }},
		{envoyproto.Secret, "secrets", "secret", func() proto.Message { return &tlsv3.Secret{} }},
	}
}

func sectionOf(typ envoyproto.Type) section {
	for _, s := range sections() {
		if s.typ == typ {
			return s
		}
	}
	return section{noun: "extension"}
}

type compiler struct {
	Config
	problems envoyproto.Problems
	// hasUnchecked is set if an extension may refer to something unseen.
	hasUnchecked bool
}

// Compile reads a spec's JSON. The fields of its problems are paths within the
// spec. The Config is nil if any is more than a warning.
func Compile(spec []byte) (*Config, envoyproto.Problems) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(spec, &members); err != nil {
		return nil, envoyproto.Problems{{Reason: "must be an object"}}
	}
	c := &compiler{}
	for _, s := range sections() {
		c.read(s, members[s.field])
	}
	// The holes that those mistakes leave would show as more mistakes.
	if c.problems.Err() == nil {
		c.check()
	}
	if c.problems.Err() != nil {
		return nil, c.problems
	}
	c.hoist()
	return &c.Config, c.problems
}

func (c *compiler) read(s section, list json.RawMessage) {
	var items []json.RawMessage
	if list != nil && json.Unmarshal(list, &items) != nil {
		c.refuse(s.field, "must be a list")
	}
	for i, text := range items {
		r := Resource{Message: s.newMessage(), Field: fmt.Sprintf("%s[%d]", s.field, i)}
		if s.typ == envoyproto.Cluster {
			text, r.Backend = takeBackend(text)
		}
		problems := envoyproto.ParseWithSecrets(text, r.Message)
		c.hasUnchecked = c.hasUnchecked || len(problems) > 0
		c.add(r.Field, problems)
		r.Name = nameOf(r.Message)
		c.Resources[s.typ] = append(c.Resources[s.typ], r)
	}
}

func takeBackend(cluster []byte) (rest []byte, backend string) {
	var members map[string]json.RawMessage
	if json.Unmarshal(cluster, &members) != nil || members[backendField] == nil {
		return cluster, ""
	}
	backend = string(members[backendField])
	delete(members, backendField)
	rest, _ = json.Marshal(members) //nolint:errchkjson // it was just read
	return rest, backend
}

func nameOf(m proto.Message) string {
	if assignment, ok := m.(*endpointv3.ClusterLoadAssignment); ok {
		return assignment.GetClusterName()
	}
	return m.(interface{ GetName() string }).GetName()
}

func (c *compiler) check() {
	for _, s := range sections() {
		c.checkNames(s)
		for _, r := range c.Resources[s.typ] {
			c.warnOfSources(r)
			envoyproto.Visit(r.Message, useADS)
			c.add(r.Field, envoyproto.Validate(r.Message))
			c.checkRules(r)
			c.findSecretUses(r)
		}
	}
	c.checkReferences()
	c.checkSockets()
}

func (c *compiler) add(field string, problems envoyproto.Problems) {
	for _, p := range problems {
		p.Field = join(field, p.Field)
		c.problems = append(c.problems, p)
	}
}

func (c *compiler) refuse(field, format string, args ...any) {
	c.problems = append(c.problems, envoyproto.Problem{Field: field, Reason: fmt.Sprintf(format, args...)})
}

func (c *compiler) warn(field, format string, args ...any) {
	c.problems = append(c.problems, envoyproto.Problem{Field: field, Reason: fmt.Sprintf(format, args...), Warning: true})
}

func join(field, within string) string {
	if within == "" {
		return field
	}
	return field + "." + within
}

// walk is envoyproto.Walk with paths within the spec.
func (r Resource) walk(visit func(field string, m proto.Message)) {
	envoyproto.Walk(r.Message, func(path string, m proto.Message) { visit(join(r.Field, path), m) })
}
