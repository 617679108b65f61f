package api

import (
	"slices"
	"strings"
)

// Policy is the spec of a type that selects proxies.
type Policy interface {
	Spec
	// Target is the top-level targetRef. Nil selects the whole mesh.
	Target() *TargetRef
	// Destinations are the targetRefs of the entries under "to".
	Destinations() []TargetRef
}

// Kind says what a TargetRef points at.
type Kind string

// The kinds, weakest first.
const (
	KindMesh                 Kind = "Mesh"
	KindDataplane            Kind = "Dataplane"
	KindMeshSubset           Kind = "MeshSubset"
	KindMeshGateway          Kind = "MeshGateway"
	KindMeshService          Kind = "MeshService"
	KindMeshExternalService  Kind = "MeshExternalService"
	KindMeshMultiZoneService Kind = "MeshMultiZoneService"
	KindMeshServiceSubset    Kind = "MeshServiceSubset"
	KindMeshHTTPRoute        Kind = "MeshHTTPRoute"
)

// TargetRef points at proxies, services or routes.
type TargetRef struct {
	Kind        Kind              `json:"kind"`
	Name        string            `json:"name,omitempty"`
	Tags        map[string]string `json:"tags,omitzero"`
	Mesh        string            `json:"mesh,omitempty"`
	ProxyTypes  []string          `json:"proxyTypes,omitzero" enum:"Sidecar,Gateway"`
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitzero"`
	SectionName string            `json:"sectionName,omitempty"`
}

// OrMesh returns the reference, or the whole mesh if there is none.
func (t *TargetRef) OrMesh() TargetRef {
	if t == nil {
		return TargetRef{Kind: KindMesh}
	}
	return *t
}

// BackendRef is a destination of traffic, with its share.
type BackendRef struct {
	TargetRef
	Weight *uint32 `json:"weight,omitempty" default:"1"`
	Port   *uint32 `json:"port,omitempty" min:"1" max:"65535"`
}

// LabelSelector picks resources by label.
type LabelSelector struct {
	MatchLabels map[string]string `json:"matchLabels,omitzero"`
}

func policyDescriptor(typ Type, plural, shortName string, newSpec func() Spec, check func(field, *Resource)) *Descriptor {
	return &Descriptor{
		Type: typ, Plural: plural, ShortName: shortName, MeshScoped: true, Namespaced: true,
		Flow: FlowDown | FlowUp | FlowAcross, NewSpec: newSpec, check: check,
	}
}

// checkTarget checks a policy's top-level targetRef. Every policy may select
// the mesh, Dataplanes, or proxies by tag; more names the kinds beyond those.
func checkTarget(root field, r *Resource, configuresInbounds bool, more ...Kind) {
	checkTargetOf(root, r, configuresInbounds,
		append([]Kind{KindMesh, KindDataplane, KindMeshSubset, KindMeshService, KindMeshServiceSubset}, more...)...)
}

// checkTargetOf is checkTarget for a policy that may select only these kinds.
func checkTargetOf(root field, r *Resource, configuresInbounds bool, kinds ...Kind) {
	if r.Namespace() != "" && r.Labels[PolicyRoleLabel] == "" && r.Namespace() != systemNamespace {
		root.at("labels").at(NamespaceLabel).warnf("the namespace does not narrow which proxies this policy selects; "+
			"to keep it to its namespace, add the label %s: %s", PolicyRoleLabel, RoleConsumer)
	}
	target := r.Spec.(Policy).Target()
	if target == nil {
		return
	}
	f := root.at("spec").at("targetRef")
	checkRef(f, *target, kinds...)
	if target.Kind == KindDataplane && target.SectionName != "" && !configuresInbounds {
		f.at("sectionName").invalidf("picks an inbound, and this policy configures none")
	}
	if target.Kind == KindMeshService && len(target.Labels) > 0 {
		f.at("labels").warnf("selects no proxy: here a MeshService is matched by name, as a service tag; use kind Dataplane")
	}
}

// checkRef checks a reference that may be of the given kinds.
func checkRef(f field, ref TargetRef, kinds ...Kind) {
	if !slices.Contains(kinds, ref.Kind) {
		names := make([]string, len(kinds))
		for i, kind := range kinds {
			names[i] = string(kind)
		}
		checkOneOf(f.at("kind"), string(ref.Kind), names)
		return
	}
	if ref.Kind == KindMeshMultiZoneService {
		f = f.leniently()
	}
	allowed := ref.Kind.fields()
	for _, name := range ref.setFields() {
		if !slices.Contains(allowed, name) {
			f.at(name).invalidf("must not be set with kind %s", ref.Kind)
		}
	}
	checkRefIdentity(f, ref, allowed)
	checkTagSelector(f.at("tags"), ref.Tags)
	if ref.ProxyTypes != nil && len(ref.ProxyTypes) == 0 {
		f.at("proxyTypes").invalidf("must not be empty; leave it out to select every proxy")
	}
	if ref.Kind == KindMeshGateway {
		f.at("kind").ignored("they serve no MeshGateway")
	}
}

func checkRefIdentity(f field, ref TargetRef, allowed []string) {
	byLabels := slices.Contains(allowed, "labels")
	switch {
	case !slices.Contains(allowed, "name"):
	case len(ref.Labels) > 0 && byLabels:
		if ref.Name != "" || ref.Namespace != "" {
			f.at("labels").invalidf("must not be set together with name or namespace")
		}
	case ref.Name != "":
		if ref.Kind == KindDataplane {
			f = f.leniently()
		}
		// Kuma's Gateway API controller names a backend that it cannot find this way.
		if !referencePattern.MatchString(ref.Name) && !strings.HasPrefix(ref.Name, "kuma.io/") {
			f.at("name").invalidf("must be lower-case letters, digits, '-', '_' and '.'")
		}
	case ref.Kind == KindDataplane:
	case byLabels:
		f.invalidf("name or labels must be set when kind is %s", ref.Kind)
	default:
		f.at("name").invalidf("is required with kind %s", ref.Kind)
	}
}

func (k Kind) fields() []string {
	switch k {
	case KindMesh:
		return []string{"proxyTypes"}
	case KindMeshSubset:
		return []string{"tags", "proxyTypes"}
	case KindMeshServiceSubset, KindMeshGateway:
		return []string{"name", "tags"}
	case KindMeshExternalService, KindMeshHTTPRoute:
		return []string{"name", "namespace", "labels"}
	default:
		return []string{"name", "namespace", "labels", "sectionName"}
	}
}

func (t *TargetRef) setFields() []string {
	var names []string
	add := func(name string, length int) {
		if length > 0 {
			names = append(names, name)
		}
	}
	add("name", len(t.Name))
	add("tags", len(t.Tags))
	add("mesh", len(t.Mesh))
	add("proxyTypes", len(t.ProxyTypes))
	add("namespace", len(t.Namespace))
	add("labels", len(t.Labels))
	add("sectionName", len(t.SectionName))
	return names
}

func checkBackendRef(f field, ref BackendRef) {
	checkRef(f, ref.TargetRef, KindMeshService, KindMeshServiceSubset, KindMeshExternalService, KindMeshMultiZoneService)
	switch {
	case ref.Port != nil:
	case ref.Kind == KindMeshMultiZoneService:
		f.at("port").invalidf("is required with kind %s", ref.Kind)
	case ref.Kind == KindMeshService && len(ref.Labels) > 0 && ref.SectionName == "":
		f.at("port").warnf("is missing, so the reference resolves only if the MeshService has a single port")
	}
}
