package api

import (
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/kds-mesh/kds/internal/naming"
)

// HostnameGeneratorType is the type of [HostnameGenerator].
const HostnameGeneratorType Type = "HostnameGenerator"

// HostnameGenerator gives host names to the services that it selects.
type HostnameGenerator struct {
	Selector HostnameSelector `json:"selector,omitzero"`
	// Template is a Go template over .Name, .DisplayName, .Namespace, .Mesh, .Zone and label "key".
	Template  string     `json:"template"`
	Extension *Extension `json:"extension,omitempty"`
}

// HostnameSelector picks services of one type: exactly one field is set.
type HostnameSelector struct {
	MeshService          *LabelSelector `json:"meshService,omitempty"`
	MeshExternalService  *LabelSelector `json:"meshExternalService,omitempty"`
	MeshMultiZoneService *LabelSelector `json:"meshMultiZoneService,omitempty"`
}

// IsSpec implements [Spec].
func (*HostnameGenerator) IsSpec() {}

func (g *HostnameGenerator) holdsSecret() bool { return g.Extension.holdsSecret() }

func hostnameGeneratorDescriptor() *Descriptor {
	return &Descriptor{
		Type: HostnameGeneratorType, Plural: "hostnamegenerators", ShortName: "hg", Namespaced: true, Flow: FlowDown | FlowUp,
		NewSpec: func() Spec { return &HostnameGenerator{} }, check: checkHostnameGenerator,
		Inert: Warning, Effect: "they assign no host names or virtual IPs",
	}
}

func checkHostnameGenerator(root field, r *Resource) {
	generator, spec := r.Spec.(*HostnameGenerator), root.at("spec")
	if s := generator.Selector; count(s.MeshService != nil, s.MeshExternalService != nil, s.MeshMultiZoneService != nil) != 1 {
		spec.at("selector").invalidf("needs exactly one of meshService, meshExternalService and meshMultiZoneService")
	}
	checkHostnameTemplate(spec.at("template"), generator.Template)
}

func checkHostnameTemplate(f field, text string) {
	if text == "" {
		f.invalidf("is required")
		return
	}
	parsed := parseTemplate(f, text)
	if parsed == nil || slices.ContainsFunc(parsed.Root.Nodes, mayRunLong) {
		return
	}
	var hostname strings.Builder
	sample := struct{ Name, DisplayName, Namespace, Mesh, Zone string }{"name", "name", "namespace", "mesh", "zone"}
	if err := parsed.Execute(&hostname, sample); err != nil {
		f.invalidf("may use only .Name, .DisplayName, .Namespace, .Mesh, .Zone and label \"key\"")
	} else if hostname.Len() > maxNameLength || !naming.IsSubdomain(hostname.String()) {
		f.invalidf("gives names like %.80q, which is not a host name in lower case", hostname.String())
	}
}

// parseTemplate reads a template that may look up labels, or reports why it cannot and returns nil.
func parseTemplate(f field, text string) *template.Template {
	parsed, err := template.New("line").Funcs(template.FuncMap{"label": func(string) string { return "label" }}).Parse(text)
	if err != nil {
		f.invalidf("is not a Go template: %.200s", strings.TrimPrefix(err.Error(), "template: "))
		return nil
	}
	return parsed
}

// mayRunLong holds for all but text, fields and labels. Loops and formatting can
// take any time and memory, so validation does not run them.
func mayRunLong(node parse.Node) bool {
	switch node := node.(type) {
	case *parse.TextNode, *parse.FieldNode, *parse.StringNode:
		return false
	case *parse.IdentifierNode:
		return node.Ident != "label"
	case *parse.ActionNode:
		return len(node.Pipe.Cmds) != 1 || slices.ContainsFunc(node.Pipe.Cmds[0].Args, mayRunLong)
	default:
		return true
	}
}
