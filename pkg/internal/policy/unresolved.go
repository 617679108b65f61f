package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/naming"
	"github.com/kds-mesh/kds/internal/servicetag"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/services"
)

// audit holds the work on the references of one resource, its owner. It resolves them as a build does.
type audit struct {
	*builder
	owner *api.Resource
	// onGlobal is set if the index holds the proxies of every zone.
	onGlobal bool
	found    []api.Unresolved
}

// Unresolved returns the references of a resource that lead nowhere, as seen from a zone or from the global.
func (x *Index) Unresolved(r *api.Resource, here api.Origin) []api.Unresolved {
	a := &audit{builder: x.newBuilder(r.Key), owner: r, onGlobal: here == api.OriginGlobal}
	a.proxy = r // of which resolving needs only the mesh
	switch spec := r.Spec.(type) {
	case *meshpb.Dataplane:
		a.checkOutbounds(spec)
	case *meshpb.Mesh:
		if problem := a.tlsTerms(r.Name).Problem; problem != "" {
			a.note("mtls", errors.New(problem))
		}
	case *api.MeshMultiZoneService:
		a.checkMembers(spec)
	case api.Policy:
		a.note("spec.targetRef", a.checkTarget(spec.Target().OrMesh()))
		for i, ref := range spec.Destinations() {
			a.note(fmt.Sprintf("spec.to[%d].targetRef", i), a.checkDestination(ref))
		}
	}
	if spec, ok := r.Spec.(*api.EnvoyConfig); ok {
		a.checkEnvoyConfig(spec)
	}
	for field, ref := range ValuesIn[api.BackendRef](r) {
		a.note(field, a.checkBackend(ref))
	}
	for field, ref := range ValuesIn[api.CollectorRef](r) {
		_, err := a.findCollector(ref)
		a.note(field, err)
	}
	for field, source := range ValuesIn[api.DataSource](r) {
		// A zone's own Secrets never reach the global.
		if isKnowable := !a.onGlobal || r.Zone() == ""; source.Secret != "" && isKnowable && a.secret(source.Secret) == nil {
			a.note(field+".secret", fmt.Errorf("there is no Secret %s", source.Secret))
		}
	}
	return a.found
}

// Selected returns the Dataplanes that a policy selects, by name.
func (x *Index) Selected(policy *api.Resource) []*api.Resource {
	var selected []*api.Resource
	for proxy := range x.dataplanes.With(selectorTerm(policy.Mesh, policy.Spec.(api.Policy).Target().OrMesh())) {
		if isHeldIn(policy, proxy.Zone()) && selectsProxy(policy, proxy) {
			selected = append(selected, proxy)
		}
	}
	slices.SortFunc(selected, func(x, y *api.Resource) int { return x.Compare(y.Key) })
	return selected
}

// isHeldIn matters on the global, which has the policies of every zone side by side.
func isHeldIn(policy *api.Resource, zone string) bool {
	return policy.Zone() == "" || policy.Zone() == zone || policy.Labels[api.PolicyRoleLabel] == api.RoleProducer
}

func (a *audit) note(field string, err error) {
	if err != nil {
		a.found = append(a.found, api.Unresolved{Field: field, Reason: err.Error()})
	}
}

func (a *audit) secret(name string) *api.Resource {
	return a.get(api.Key{Type: api.SecretType, Mesh: a.owner.Mesh, Name: name})
}

func (a *audit) checkTarget(target api.TargetRef) error {
	switch {
	case target.Kind == api.KindMesh, a.owner.Labels[api.EffectLabel] == "shadow":
		return nil
	case target.Kind == api.KindMeshHTTPRoute:
		return a.checkDestination(target)
	case target.Kind == api.KindMeshGateway && a.onGlobal: // a Kuma zone may have it
		return nil
	}
	for proxy := range a.dataplanes.With(selectorTerm(a.owner.Mesh, target)) {
		if isHeldIn(a.owner, proxy.Zone()) && selectsProxy(a.owner, proxy) {
			return nil
		}
	}
	switch {
	case !a.onGlobal:
		return errors.New("selects no proxy in this zone")
	case a.owner.Zone() != "":
		return errors.New("selects no proxy in zone " + a.owner.Zone())
	default:
		return errors.New("selects no proxy in any zone")
	}
}

func (a *audit) checkDestination(ref api.TargetRef) error {
	switch ref.Kind {
	case api.KindMesh:
		return nil
	case api.KindMeshHTTPRoute:
		for route := range a.list(api.MeshHTTPRouteType, a.owner.Mesh) {
			if isNamedBy(ref, a.owner, route) {
				return nil
			}
		}
		return a.nothingNamedBy(ref)
	}
	if ref.Kind == api.KindMeshService && ref.Name != "" && a.isServed(tagsOf(ref)) {
		return nil
	}
	name := cmp.Or(ref.Name, ref.Labels[api.DisplayNameLabel])
	if tag, ok := servicetag.Parse(name); ok {
		name = tag.Name
	}
	for _, r := range a.filed[named(servicesCalled, a.owner.Mesh, name)] {
		if slices.ContainsFunc(portsOf(r), func(port api.ServicePort) bool { return onPort(r, port).isMeantBy(ref, a.owner) }) {
			return nil
		}
	}
	if r := a.findService(ref, a.owner); r != nil {
		return fmt.Errorf("%s %s has no such port; it has %v", r.Type, r.DisplayName(), portNames(portsOf(r)))
	}
	if a.isAboutToExist(ref) {
		return nil
	}
	return a.nothingNamedBy(ref)
}

func (a *audit) nothingNamedBy(ref api.TargetRef) error {
	switch {
	case ref.Name == "":
		return fmt.Errorf("no %s has the labels %s", ref.Kind, pairs(ref.Labels))
	case ref.Kind == api.KindMeshService && a.owner.Zone() == "":
		return fmt.Errorf("no inbound has the service tag %s", ref.Name)
	case ref.Kind == api.KindMeshService:
		return fmt.Errorf("there is no MeshService %s, and no inbound has that service tag", ref.Name)
	case ref.Kind == api.KindMeshHTTPRoute:
		return fmt.Errorf("no MeshHTTPRoute %s was written where this policy was; labels reach further", ref.Name)
	default:
		return fmt.Errorf("there is no %s %s", ref.Kind, ref.Name)
	}
}

func (a *audit) checkBackend(ref api.BackendRef) error {
	switch backend, err := a.lookUp(ref, a.owner); {
	case err != nil && a.findService(ref.TargetRef, a.owner) == nil && a.isAboutToExist(ref.TargetRef):
		return nil
	case err == nil && backend.resource == nil:
		return a.checkTags(backend.tags)
	default:
		return err
	}
}

// isAboutToExist is true of a MeshService that a zone generates a moment after its first Dataplane is written.
func (a *audit) isAboutToExist(ref api.TargetRef) bool {
	name := cmp.Or(ref.Name, ref.Labels[api.DisplayNameLabel])
	if a.onGlobal || ref.Kind != api.KindMeshService || !naming.IsDNSLabel(name) || !services.AreGeneratedIn(a.get(api.Key{Type: api.MeshType, Name: a.owner.Mesh})) {
		return false
	}
	if a.get(api.Key{Type: api.MeshServiceType, Mesh: a.owner.Mesh, Name: name}) != nil {
		return false
	}
	for range a.dataplanes.Tagged(a.owner.Mesh, map[string]string{meshpb.ServiceTag: name}) {
		return true
	}
	return false
}

func (a *audit) checkTags(tags map[string]string) error {
	switch {
	case a.isServed(tags):
		return nil
	case len(tags) == 1:
		return fmt.Errorf("no inbound has the service tag %s", tags[meshpb.ServiceTag])
	default:
		return fmt.Errorf("no inbound has the tags %s", pairs(tags))
	}
}

// isServed reports whether an inbound has the tags, here or behind an ingress.
func (a *audit) isServed(tags map[string]string) bool {
	for range a.dataplanes.Tagged(a.owner.Mesh, tags) {
		return true
	}
	for ingress := range a.list(api.ZoneIngressType, "") {
		for _, offered := range ingress.Spec.(*meshpb.ZoneIngress).GetAvailableServices() {
			if offered.GetMesh() == a.owner.Mesh && inventory.MatchTags(offered.GetTags(), tags) {
				return true
			}
		}
	}
	return false
}

func (a *audit) checkOutbounds(dataplane *meshpb.Dataplane) {
	for i, outbound := range dataplane.GetNetworking().GetOutbound() {
		field := fmt.Sprintf("networking.outbound[%d]", i)
		if ref := outbound.GetBackendRef(); ref != nil {
			target := api.TargetRef{Kind: api.Kind(ref.GetKind()), Name: ref.GetName(), Labels: ref.GetLabels()}
			a.note(field+".backendRef", a.checkBackend(api.BackendRef{TargetRef: target, Port: new(ref.GetPort())}))
		} else {
			a.note(field+".tags", a.checkTags(outbound.GetTags()))
		}
	}
}

func (a *audit) checkMembers(spec *api.MeshMultiZoneService) {
	labels := spec.Selector.MeshService.MatchLabels
	if a.findService(api.TargetRef{Kind: api.KindMeshService, Labels: labels}, a.owner) == nil {
		a.note("spec.selector", fmt.Errorf("no MeshService has the labels %s", pairs(labels)))
		return
	}
	for i, port := range portsOf(a.owner) {
		if len(a.parts(onPort(a.owner, port))) == 0 {
			a.note(fmt.Sprintf("spec.ports[%d]", i), fmt.Errorf("none of the MeshServices has the port %d", port.Port))
		}
	}
}

func (a *audit) checkEnvoyConfig(spec *api.EnvoyConfig) {
	for i, cluster := range spec.Clusters {
		if ref := cluster.Backend(); ref != nil {
			a.note(fmt.Sprintf("spec.clusters[%d].backendRef", i), a.checkBackend(*ref))
		}
	}
	// Each zone may have its own Secret of the name.
	if compiled := a.compile(a.owner); compiled.err == nil && !a.onGlobal {
		for _, use := range compiled.config.SecretUses {
			a.note("spec."+use.Field, CheckSecretForProxies(use.Name, a.secret(use.Name)))
		}
	}
}
