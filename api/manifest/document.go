package manifest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/legacy"
	"github.com/kds-mesh/kds/internal/suggest"
)

// Document is a valid resource and the place where it was written.
type Document struct {
	Resource *api.Resource

	descriptor *api.Descriptor
	form       form
	source     *source
	root       *node
}

// IsKubernetes reports whether the resource was written in the Kubernetes form.
func (d *Document) IsKubernetes() bool { return d.form != universalForm }

// Locate places a problem with the resource, such as one that a server found, in its file.
func (d *Document) Locate(problem api.Problem) Diagnostic {
	problem.Field = fieldInFile(d.descriptor, d.form, problem.Field)
	return d.diagnose(finding{position: d.root.locate(problem.Field, d.root.position), Problem: problem})
}

func (d *Document) diagnose(f finding) Diagnostic {
	diagnostic := d.source.diagnose(f.position, f.Problem)
	if d.Resource != nil {
		diagnostic.Resource = d.Resource.Key
	}
	return diagnostic
}

func (r *Reader) readDocument(from *source, root *node) {
	if r.hasStopped() {
		return
	}
	if root.size() > MaxDocumentSize {
		r.addSyntaxError(from, tooLarge(root.position))
		return
	}
	if failure := root.checkPaths(0); failure != nil {
		r.addSyntaxError(from, failure)
		return
	}
	errorsBefore := r.errorCount
	document := &Document{source: from, root: root}
	if r.options.Envoy != nil && isEnvoyBootstrap(root) {
		r.convert(document)
	}
	if failure := r.identify(document); failure != nil {
		diagnostic := document.diagnose(*failure)
		diagnostic.Resource = claimedKey(root)
		r.add(diagnostic)
		return
	}
	diagnostics := r.check(document)
	slices.SortStableFunc(diagnostics, func(a, b Diagnostic) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	for _, diagnostic := range diagnostics {
		r.add(diagnostic)
	}
	if r.errorCount > errorsBefore {
		return
	}
	if first, ok := r.byKey[document.Resource.Key]; ok {
		r.add(document.Locate(api.Problem{Field: "name", Severity: api.Invalid, Reason: fmt.Sprintf(
			"%s is already defined at %s:%d", document.Resource.Key, first.source.file, first.root.line)}))
		return
	}
	r.byKey[document.Resource.Key] = document
	if r.documents = append(r.documents, document); r.options.Progress != nil {
		r.options.Progress(len(r.documents))
	}
}

func (r *Reader) convert(bootstrap *Document) {
	r.envoyFiles++
	var findings []finding
	bootstrap.root, findings = convertBootstrap(bootstrap.root, bootstrap.source.file, *r.options.Envoy)
	for _, f := range findings {
		r.add(bootstrap.diagnose(f))
	}
}

// claimedKey is what a document of an unknown type calls itself.
func claimedKey(root *node) api.Key {
	return api.Key{
		Type: api.Type(cmp.Or(root.get("kind").str(), root.get("type").str())),
		Mesh: root.get("mesh").str(),
		Name: cmp.Or(root.get("metadata").get("name").str(), root.get("name").str()),
	}
}

// identify finds the document's form and type.
func (r *Reader) identify(document *Document) *finding {
	root := document.root
	refuse := func(path, reason string) *finding {
		return &finding{position: root.locate(path, root.position), Problem: api.Problem{Field: path, Reason: reason, Severity: api.Invalid}}
	}
	typeField, version := "type", root.get("apiVersion").str()
	name := root.get("type").str()
	switch {
	case root.kind != objectNode:
		return refuse("", "a resource must be an object, not "+root.kind.String())
	case isEnvoyBootstrap(root):
		return refuse("", "this is a file of Envoy's, not a resource; kdsctl import makes an EnvoyConfig of it")
	case version == "v1" && root.get("kind").str() == "Secret":
		document.form = kubernetesSecretForm
		if name = map[string]string{secretTypePrefix + "secret": "Secret", secretTypePrefix + "global-secret": "GlobalSecret"}[name]; name == "" {
			return refuse("type", "a Kubernetes Secret must be of type "+secretTypePrefix+"secret or "+secretTypePrefix+"global-secret")
		}
	case version == kumaAPIVersion:
		document.form, typeField, name = kubernetesForm, "kind", root.get("kind").str()
	case root.get("apiVersion") != nil || (root.get("kind") != nil && name == ""):
		return refuse("apiVersion", "must be "+kumaAPIVersion)
	}
	if name == "" {
		return refuse(typeField, "is required: a resource starts with type, or with apiVersion and kind")
	}
	if document.descriptor = r.types.Get(api.Type(name)); document.descriptor == nil {
		return refuse(typeField, r.explainUnknownType(name))
	}
	return nil
}

func (r *Reader) explainUnknownType(name string) string {
	for _, retired := range legacy.RetiredTypes() {
		if string(retired.Type) == name {
			return fmt.Sprintf("kds does not support %s. %s", name, retired.Replacement)
		}
	}
	var known []string
	for _, d := range r.types.All() {
		if !d.Insight && d.Plural != "" {
			known = append(known, string(d.Type))
		}
	}
	return fmt.Sprintf("unknown type %.80q%s", name, suggest.Hint(name, known))
}

// check decodes and validates an identified document.
func (r *Reader) check(document *Document) []Diagnostic {
	c := &conformer{unknownFields: api.Invalid}
	if r.options.WarnOfUnknownFields {
		c.unknownFields = api.Warning
	}
	c.value(document.root, r.shapeOf(document.descriptor, document.form), "")
	resource, problems, err := r.decode(document.descriptor, document.form, c.json)
	if err == nil {
		problems = append(problems, r.settleMesh(document.descriptor, resource)...)
		document.Resource = resource
		problems = append(problems, document.descriptor.Validate(resource)...)
	} else {
		// The decoder's own words could quote a secret.
		problems = api.Problems{{Reason: "holds a value that its type cannot take", Severity: api.Invalid}}
	}
	var diagnostics []Diagnostic
	for _, f := range c.findings {
		f.position = missingFieldPosition(document.root, f)
		diagnostics = append(diagnostics, document.diagnose(f))
	}
	for _, problem := range problems[:min(len(problems), 2*MaxErrors)] {
		if located := document.Locate(problem); !slices.ContainsFunc(c.findings, func(f finding) bool { return f.explains(located) }) {
			diagnostics = append(diagnostics, located)
		}
	}
	return diagnostics
}

// settleMesh fills in the mesh of a mesh-scoped resource, and drops that of any other, as Kuma does.
func (r *Reader) settleMesh(d *api.Descriptor, resource *api.Resource) api.Problems {
	if d.MeshScoped {
		resource.Mesh = cmp.Or(resource.Mesh, resource.Labels[api.MeshLabel], r.options.Mesh, api.DefaultMesh)
		return nil
	}
	if resource.Mesh == "" {
		return nil
	}
	resource.Mesh = ""
	return api.Problems{{Field: "mesh", Reason: fmt.Sprintf("is dropped: a %s belongs to no mesh", d.Type), Severity: api.Warning}}
}

// missingFieldPosition points a missing field at the key of its parent.
func missingFieldPosition(root *node, f finding) position {
	if f.Reason != reasonRequired {
		return f.position
	}
	return root.locate(f.Field, root.position)
}

// explains reports whether a diagnostic may follow only from the hole that this mistake left.
func (f finding) explains(d Diagnostic) bool {
	return f.hole != "" && (isWithin(d.Field, f.hole) || isWithin(f.hole, d.Field) || d.Field == "")
}
