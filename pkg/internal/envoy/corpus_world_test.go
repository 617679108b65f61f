package envoy_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

// world is a zone made to fit one policy: a proxy that it selects, and all that it refers to.
type world struct {
	policy, proxy *api.Resource
	resources     map[api.Key]*api.Resource
	ports         uint32
	store         store.Store
	index         *policy.Index
	encoder       *envoy.Encoder
	identities    []plain.Identity
}

func worldFor(r *api.Resource) *world {
	w := &world{policy: r, resources: map[api.Key]*api.Resource{}, ports: 20000, store: memory.New(api.NewTypes()), index: policy.NewIndex(), encoder: envoy.NewEncoder()}
	if r.Labels == nil {
		r.Labels = map[string]string{}
	}
	r.Labels[api.ZoneLabel] = cmp.Or(r.Zone(), r.Spec.(api.Policy).Target().OrMesh().Labels[api.ZoneLabel], "east")
	// Without its CA the mesh has mTLS all the same, and trusts nobody.
	w.add(fixture.Parse(`{type: Mesh, name: ` + r.Mesh + `, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}`)[0])
	w.addProxy()
	for _, protocol := range []string{"http", "grpc", "tcp"} {
		w.call(api.TargetRef{Kind: api.KindMeshService, Name: "any-" + protocol}, protocol)
	}
	w.call(api.TargetRef{Kind: api.KindMeshMultiZoneService, Name: "everywhere"}, "http")
	w.call(api.TargetRef{Kind: api.KindMeshService, Name: "demo-app_kuma-demo_svc_5000"}, "http") // a patch has this cluster's name
	w.addNamedServices()
	w.addWeakerPolicy()
	for _, ref := range policy.ValuesIn[api.CollectorRef](r) {
		w.add(w.named(api.MeshOpenTelemetryBackendType, api.TargetRef{Labels: ref.Labels}, &api.MeshOpenTelemetryBackend{}))
	}
	return w
}

func (w *world) add(r *api.Resource) { w.resources[r.Key] = r }

func (w *world) port() uint32 { w.ports++; return w.ports }

// named returns a resource that a reference in the policy means.
func (w *world) named(typ api.Type, ref api.TargetRef, spec api.Spec) *api.Resource {
	labels := map[string]string{api.ZoneLabel: w.policy.Zone(), api.DisplayNameLabel: cmp.Or(ref.Name, "unnamed")}
	if namespace := cmp.Or(ref.Namespace, w.policy.Namespace()); namespace != "" {
		labels[api.NamespaceLabel] = namespace
	}
	maps.Copy(labels, ref.Labels)
	r := &api.Resource{Key: api.Key{Type: typ, Mesh: w.policy.Mesh, Name: labels[api.DisplayNameLabel] + "." + labels[api.NamespaceLabel] + labels[api.ZoneLabel]}, Labels: labels, Spec: spec}
	return cmp.Or(w.resources[r.Key], r)
}

func (w *world) inbound(service, protocol string, more map[string]string) *meshpb.Inbound {
	tags := map[string]string{meshpb.ServiceTag: service, meshpb.ProtocolTag: protocol, meshpb.ZoneTag: w.policy.Zone()}
	maps.Copy(tags, more)
	return &meshpb.Inbound{Port: w.port(), ServicePort: w.port(), Tags: tags}
}

func (w *world) addProxy() {
	target, service := w.policy.Spec.(api.Policy).Target().OrMesh(), "web"
	networking := &meshpb.Networking{Address: "127.0.0.1"}
	if target.Kind == api.KindMeshService || target.Kind == api.KindMeshServiceSubset {
		service = cmp.Or(target.Name, service)
	}
	// The tags are those that the corpus has localities by.
	tags := map[string]string{"k8s.io/node": "a", "k8s.io/az": "a", "kubernetes.io/hostname": "a", "topology.kubernetes.io/zone": "a"}
	maps.Copy(tags, target.Tags)
	for _, protocol := range []string{"http", "tcp"} {
		networking.Inbound = append(networking.Inbound, w.inbound(service, protocol, tags))
	}
	networking.Inbound[0].Name = target.SectionName
	if number, err := strconv.ParseUint(target.SectionName, 10, 16); err == nil {
		networking.Inbound[0].Name, networking.Inbound[0].Port = "", uint32(number)
	}
	if slices.Equal(target.ProxyTypes, []string{"Gateway"}) {
		networking.Gateway, networking.Inbound = &meshpb.Gateway{Tags: networking.Inbound[0].GetTags()}, nil
	}
	if target.Kind != api.KindDataplane {
		target = api.TargetRef{}
	}
	w.proxy = w.named(api.DataplaneType, target, &meshpb.Dataplane{Networking: networking})
	w.add(w.proxy)
}

func (w *world) addNamedServices() {
	spec, protocol := w.policy.Spec.(api.Policy), "http"
	text, err := api.MarshalSpec(spec)
	Expect(err).NotTo(HaveOccurred())
	switch configures := func(name string) bool { return strings.Contains(string(text), `"`+name+`":`) }; {
	case configures("http"):
	case configures("grpc"):
		protocol = "grpc"
	case configures("tcp"), w.policy.Type == api.MeshTCPRouteType:
		protocol = "tcp"
	}
	for _, ref := range policy.ValuesIn[api.BackendRef](w.policy) {
		w.serve(ref, protocol)
	}
	for _, ref := range append(spec.Destinations(), spec.Target().OrMesh()) {
		if ref.Kind == api.KindMeshHTTPRoute {
			w.add(w.named(api.MeshHTTPRouteType, ref, fixture.Parse(`{type: MeshHTTPRoute, name: any, spec: {to: [{targetRef: {kind: MeshService, name: any-http},
  rules: [{matches: [{path: {type: PathPrefix, value: /api}}], default: {}}]}]}}`)[0].Spec))
		}
	}
	for _, ref := range spec.Destinations() {
		if ref.Kind != api.KindMesh && ref.Kind != api.KindMeshHTTPRoute {
			w.call(ref, protocol)
		}
	}
}

// addWeakerPolicy gives a policy that denies, repeats the defaults or hashes something to act on.
func (w *world) addWeakerPolicy() {
	spec := map[api.Type]string{
		api.MeshTrafficPermissionType: `from: [{targetRef: {kind: Mesh}, default: {action: AllowWithShadowDeny}}]`,
		api.MeshTimeoutType:           `to: [{targetRef: {kind: Mesh}, default: {connectionTimeout: 77s}}]`,
		api.MeshLoadBalancingStrategyType: `to: [{targetRef: {kind: Mesh},
  default: {loadBalancer: {type: Maglev}, localityAwareness: {localZone: {affinityTags: [{key: k8s.io/az}]}}}}]`,
	}[w.policy.Type]
	if own, ok := w.policy.Spec.(*api.MeshTrafficPermission); ok && len(own.Rules) > 0 {
		spec = `rules: [{default: {allow: [{spiffeID: {type: Prefix, value: "spiffe://other"}}]}}]`
	}
	if spec != "" {
		w.add(fixture.Parse(fmt.Sprintf("{type: %s, mesh: %s, name: zzz, spec: {%s}}", w.policy.Type, w.policy.Mesh, spec))[0])
	}
}

// call gives the proxy outbounds to a service, by its resource and by its tag.
func (w *world) call(ref api.TargetRef, protocol string) {
	networking := w.proxy.Spec.(*meshpb.Dataplane).GetNetworking()
	service, port := w.serve(api.BackendRef{TargetRef: ref}, protocol)
	networking.Outbound = append(networking.Outbound,
		&meshpb.Outbound{Port: w.port(), BackendRef: &meshpb.Outbound_BackendRef{Kind: string(service.Type), Labels: service.Labels, Port: port}},
		&meshpb.Outbound{Port: w.port(), Tags: map[string]string{meshpb.ServiceTag: service.DisplayName()}})
}

// serve makes a reference resolve, to something that has an endpoint.
func (w *world) serve(ref api.BackendRef, protocol string) (service *api.Resource, port uint32) {
	if ref.Kind == api.KindMeshServiceSubset {
		ref.Kind = api.KindMeshService
	}
	name := cmp.Or(ref.Name, ref.Labels[api.DisplayNameLabel], "unnamed")
	inbound, section := w.inbound(name, protocol, ref.Tags), ref.SectionName
	port = *cmp.Or(ref.Port, new(uint32(80)))
	if number, err := strconv.ParseUint(section, 10, 16); err == nil {
		port, section = uint32(number), ""
	}
	w.add(w.named(api.DataplaneType, api.TargetRef{Name: fmt.Sprint("instance-", inbound.GetPort())},
		&meshpb.Dataplane{Networking: &meshpb.Networking{Address: "127.0.0.2", Inbound: []*meshpb.Inbound{inbound}}}))
	own := api.ServicePort{Name: section, Port: port, AppProtocol: protocol}
	switch ref.Kind {
	case api.KindMeshExternalService:
		service = w.named(api.MeshExternalServiceType, ref.TargetRef, fixture.Parse(fmt.Sprintf(`{type: MeshExternalService, name: any,
  spec: {match: {type: HostnameGenerator, port: %d, protocol: %s}, endpoints: [{address: 127.0.0.1, port: 1}]}}`, port, protocol))[0].Spec)
	case api.KindMeshMultiZoneService:
		member, _ := w.serve(api.BackendRef{TargetRef: api.TargetRef{Kind: api.KindMeshService, Name: name}, Port: &port}, protocol)
		spec := &api.MeshMultiZoneService{Ports: []api.MultiZonePort{{Name: &section, Port: int32(port), AppProtocol: protocol}}}
		spec.Selector.MeshService.MatchLabels = member.Labels
		service = w.named(api.MeshMultiZoneServiceType, ref.TargetRef, spec)
	default:
		service = w.named(api.MeshServiceType, ref.TargetRef, &api.MeshService{})
		spec := service.Spec.(*api.MeshService)
		spec.Selector.DataplaneTags = map[string]string{meshpb.ServiceTag: name}
		spec.Ports = append(slices.DeleteFunc(spec.Ports, func(p api.ServicePort) bool { return p.Port == port }), own)
	}
	w.add(service)
	return service, port
}

func (w *world) build(ctx context.Context) (isSelected bool, config *envoy.Config) {
	GinkgoHelper()
	Expect(w.store.Update(ctx, func(tx store.Tx) error {
		for _, r := range w.resources {
			if _, err := tx.Put(r); err != nil {
				return err
			}
		}
		return nil
	})).Error().NotTo(HaveOccurred())
	w.index.Update(w.store.Snapshot())
	alone, _ := w.index.Build(w.proxy.Key)
	proxy, _ := w.index.Compose(w.proxy.Key, nil)
	Expect(proxy).To(Equal(alone))
	w.identities = proxy.Identities
	GinkgoWriter.Println("problems:", proxy.Problems[1:], envoy.UnmatchedPatches(proxy), w.index.Unresolved(w.policy, api.OriginZone))
	config, err := w.encoder.Config(proxy)
	Expect(err).NotTo(HaveOccurred())
	expectSameAsWhole(config, proxy)
	return slices.ContainsFunc(w.index.Selected(w.policy), func(r *api.Resource) bool { return r.Key == w.proxy.Key }), config
}

// withIdentities adds the certificates that the zone would issue.
func (w *world) withIdentities(config *envoy.Config) *envoy.Config {
	GinkgoHelper()
	for _, wanted := range w.identities {
		leaf, err := identity.Issue(wanted.Issuer, identity.LeafRequest{Now: time.Now(), Lifetime: time.Hour, RSA: wanted.RSA})
		Expect(err).NotTo(HaveOccurred())
		secret, err := envoy.NewEncoder().Secret(plain.Secret{Name: wanted.Name, Cert: leaf.Cert, Key: leaf.Key})
		Expect(err).NotTo(HaveOccurred())
		config.Set(envoy.Reference{Type: envoyproto.Secret, Name: wanted.Name}, secret)
	}
	return config
}
