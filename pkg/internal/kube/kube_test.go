package kube

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/process"
	"github.com/kds-mesh/kds/pkg/internal/writes"
)

func TestKube(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "kube")
}

// meshNamespaces has every namespace, and each is in the mesh.
type meshNamespaces struct {
	client.Client
}

func (meshNamespaces) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	into.SetLabels(map[string]string{injectionLabel: "enabled"})
	return nil
}

func zoneEast() *Cluster {
	config := process.Config{Insecure: true, Kubernetes: process.KubernetesConfig{SystemNamespace: "kuma-system", ProxyImage: "kds"}}
	return &Cluster{Host: process.Host{Process: &process.Process{Config: config}, Writer: &writes.Writer{Zone: "east"}}, types: api.NewTypes(), client: meshNamespaces{}}
}

var _ = Describe("the annotation of outbounds", func() {
	DescribeTable("names a service", func(entry string, kind api.Kind, port int, name, namespace, zone string) {
		outbound, err := parseOutbound(entry, "shop", "east")
		Expect(err).NotTo(HaveOccurred())
		ref := outbound.GetBackendRef()
		Expect([]string{ref.GetKind(), ref.GetLabels()[api.DisplayNameLabel], ref.GetLabels()[api.NamespaceLabel], ref.GetLabels()[api.ZoneLabel]}).
			To(Equal([]string{string(kind), name, namespace, zone}))
		Expect(ref.GetPort()).To(BeEquivalentTo(port))
	},
		Entry(nil, "1=api:80", api.KindMeshService, 80, "api", "shop", "east"),
		Entry(nil, "1=api.data:80", api.KindMeshService, 80, "api", "data", "east"),
		Entry(nil, "1=api@west:80", api.KindMeshService, 80, "api", "", "west"),
		Entry(nil, "1=MeshMultiZoneService/api:80", api.KindMeshMultiZoneService, 80, "api", "", ""),
		Entry(nil, "1=MeshExternalService/pay.example", api.KindMeshExternalService, 0, "pay.example", "", ""),
	)

	It("takes commas and lines alike", func() {
		Expect(parseOutbounds("1=a:80,\r\n 2=b:80\n3=c:80,\n", "shop", "east")).To(HaveLen(3))
	})

	DescribeTable("is refused", func(text, reason string) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{outboundsAnnotation: text}}}
		Expect(zoneEast().settingsOf(pod)).Error().To(MatchError(ContainSubstring(reason)))
	},
		Entry(nil, "api:80", "must be LOCAL_PORT="),
		Entry(nil, "70000=api:80", "is not a port"),
		Entry(nil, "1=Service/api:80", "the kind must be"),
		Entry(nil, "1=a:80,1=b:80", "port 1 is taken"),
		Entry(nil, "9901=a:80", "port 9901 is taken"),
	)
})

var _ = Describe("the Dataplane of a Pod", func() {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web-1", Namespace: "shop", UID: "uid", Labels: map[string]string{
			proxyLabel: "dataplane", "app": "web", meshpb.ServiceTag: "bank", api.NamespaceLabel: "bank", api.PresenceLabel: api.PresenceAssumed, "to-zone.kds/west": "true",
		}},
		Spec:   corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 80}, {ContainerPort: 10080}}}}},
		Status: corev1.PodStatus{PodIP: "10.0.0.1"},
	}
	serviceTo := func(name string, target intstr.IntOrString) *corev1.Service {
		return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "shop"},
			Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 443, TargetPort: target}}}}
	}
	read := func(services ...*corev1.Service) (*api.Resource, []*meshpb.Inbound) {
		r := zoneEast().readPod(pod, &corev1.Namespace{}, services).resource
		return r, r.Spec.(*meshpb.Dataplane).GetNetworking().GetInbound()
	}

	It("has no label or tag of the mesh's that the Pod has claimed", func() {
		r, inbounds := read()
		Expect(inbounds[0].GetTags()).To(Equal(map[string]string{"app": "web", meshpb.ServiceTag: "default_shop_svc", api.NamespaceLabel: "shop", serviceAccountLabel: "default"}))
		Expect(r.Labels).To(And(HaveKeyWithValue(api.NamespaceLabel, "shop"), Not(HaveKey(api.PresenceLabel)), Not(HaveKey("to-zone.kds/west"))))
	})

	It("says that it does not serve a Service of another mesh", func() {
		foreign := serviceTo("a", intstr.FromInt32(80))
		foreign.Labels = map[string]string{api.MeshLabel: "bank"}
		Expect(zoneEast().readPod(pod, &corev1.Namespace{}, []*corev1.Service{foreign}).warnings).To(ConsistOf(ContainSubstring("Service a, which is in mesh bank")))
	})

	It("is not selected by an ExternalName", func() {
		alias := serviceTo("a", intstr.FromInt32(80))
		Expect(selects(alias, pod)).To(BeTrue())
		alias.Spec.Type = corev1.ServiceTypeExternalName
		Expect(selects(alias, pod)).To(BeFalse())
		Expect(zoneEast().readService(alias, &corev1.Namespace{}).resource).To(BeNil())
	})

	It("keeps the proxy's port when another Service comes, and serves one that names the port or its number", func() {
		byNumber, byName, other := serviceTo("a", intstr.FromInt32(80)), serviceTo("b", intstr.FromString("http")), serviceTo("c", intstr.FromInt32(10080))
		_, alone := read(other)
		r, inbounds := read(byNumber, byName, other)
		Expect([]uint32{inbounds[0].GetPort(), inbounds[1].GetPort(), inbounds[2].GetPort(), alone[0].GetPort()}).To(Equal([]uint32{20080, 20080, 20081, 20081}))
		for i, service := range []*corev1.Service{byNumber, byName, other} {
			port := zoneEast().readService(service, &corev1.Namespace{}).resource.Spec.(*api.MeshService).Ports[0]
			Expect(inventory.Member{Dataplane: r, Inbound: inbounds[i]}.Serves(port)).To(BeTrue())
			Expect(inventory.Member{Dataplane: r, Inbound: inbounds[0]}.Serves(port)).To(Equal(i < 2))
		}
	})
})

var _ = Describe("an injection", func() {
	inject := func(ctx context.Context, pod []byte) []byte {
		var request admission.Request
		request.Namespace, request.Object.Raw = "shop", pod
		answer := zoneEast().inject(ctx, request)
		Expect(answer.Allowed).To(BeTrue(), "%v", answer.Result)
		text, err := json.Marshal(answer.Patches)
		Expect(err).NotTo(HaveOccurred())
		patch, err := jsonpatch.DecodePatch(text)
		Expect(err).NotTo(HaveOccurred())
		patched, err := patch.Apply(pod)
		Expect(err).NotTo(HaveOccurred())
		return patched
	}

	It("keeps the fields of a newer Kubernetes with their containers, and changes nothing the second time", func(ctx context.Context) {
		once := inject(ctx, []byte(`{"metadata":{},"spec":{"initContainers":[{"name":"prepare","future":1}],"containers":[{"name":"app","future":2}]}}`))
		Expect(string(once)).To(MatchRegexp(`"name":"kds-proxy".*\{"name":"prepare","future":1\}.*\{"name":"app","future":2\}`))
		Expect(inject(ctx, once)).To(MatchJSON(once))
	})

	It("keeps the image and the variables that the Pod has given its proxy", func(ctx context.Context) {
		patched := inject(ctx, []byte(`{"metadata":{},"spec":{"initContainers":[{"name":"kds-proxy","image":"mine","env":[{"name":"KDS_CONCURRENCY","value":"8"}],"resources":{}}]}}`))
		Expect(string(patched)).To(And(ContainSubstring(`"image":"mine"`), ContainSubstring("KDS_CONCURRENCY"), ContainSubstring("POD_NAME")))
		Expect(strings.Count(string(patched), `"kds-proxy"`)).To(Equal(1))
	})
})

var _ = DescribeTable("the role of a policy", func(namespace, spec, role string) {
	o := newObject(api.MeshTimeoutType)
	o.Name, o.Namespace, o.Labels = "slow", namespace, map[string]string{api.PolicyRoleLabel: api.RoleSystem}
	o.Spec = json.RawMessage(strings.ReplaceAll(spec, "...", `"default":{"idleTimeout":"1s"}`))
	read := zoneEast().readObject(api.NewTypes().Get(api.MeshTimeoutType), o)
	if role == "" {
		Expect(read.faults).To(ConsistOf(ContainSubstring("write two policies")))
	} else {
		Expect(read.resource.Labels).To(HaveKeyWithValue(api.PolicyRoleLabel, role))
	}
},
	Entry(nil, "kuma-system", `{"to":[{"targetRef":{"kind":"Mesh"},...}]}`, api.RoleSystem),
	Entry(nil, "shop", `{"to":[{"targetRef":{"kind":"Mesh"},...}]}`, api.RoleConsumer),
	Entry(nil, "shop", `{"to":[{"targetRef":{"kind":"MeshService","name":"api"},...}]}`, api.RoleProducer),
	Entry(nil, "shop", `{"to":[{"targetRef":{"kind":"MeshService","name":"api_shop_svc_80"},...}]}`, api.RoleProducer),
	Entry(nil, "shop", `{"to":[{"targetRef":{"kind":"MeshService","name":"api_bank_svc_80"},...}]}`, api.RoleConsumer),
	Entry(nil, "shop", `{"rules":[{...}]}`, api.RoleWorkloadOwner),
	Entry(nil, "shop", `{"to":[{"targetRef":{"kind":"Mesh"},...}],"from":[{"targetRef":{"kind":"Mesh"},...}]}`, ""),
)

var _ = DescribeTable("a file in a policy of a namespace", func(typ api.Type, target, settings string, faults ...OmegaMatcher) {
	o := newObject(typ)
	o.Name, o.Namespace, o.Spec = "logs", "shop", json.RawMessage(`{"to":[{"targetRef":{`+target+`},"default":{`+settings+`}}]}`)
	Expect(zoneEast().readObject(api.NewTypes().Get(typ), o).faults).To(ConsistOf(faults))
},
	Entry("is for its own proxies to write", api.MeshAccessLogType, `"kind":"Mesh"`, `"backends":[{"type":"File","file":{"path":"/tmp/a"}}]`),
	Entry("may be its callers' output", api.MeshAccessLogType, `"kind":"MeshService","name":"api"`, `"backends":[{"type":"File","file":{"path":"/dev/stdout"}}]`),
	Entry("is no access log of its callers", api.MeshAccessLogType, `"kind":"MeshService","name":"api"`, `"backends":[{"type":"File","file":{"path":"/tmp/a"}}]`,
		HavePrefix("spec.to[0].default.backends[0].file.path: must be")),
	Entry("is no event log of its callers", api.MeshHealthCheckType, `"kind":"MeshService","name":"api"`, `"eventLogPath":"/tmp/a","tcp":{}`,
		HavePrefix("spec.to[0].default.eventLogPath: must be")),
)

var _ = DescribeTable("Live, after generation 1 was live in revision 5", func(generation, revision int, state rest.State, wanted metav1.ConditionStatus, count int) {
	explain := func() string { return "" }
	before := statusOf(objectStatus{}, verdict{generation: 1}, rest.MatrixRow{Revision: 5, State: rest.Synced}, explain)
	after := statusOf(before, verdict{generation: int64(generation)}, rest.MatrixRow{Revision: api.Revision(revision), State: state}, explain)
	Expect(after.Conditions).To(And(HaveLen(count), ContainElement(And(HaveField("Type", liveCondition), HaveField("Status", wanted)))))
},
	Entry("stays while a proxy starts", 1, 5, rest.Pending, metav1.ConditionTrue, 2),
	Entry("stays while a zone is offline", 1, 5, rest.Offline, metav1.ConditionTrue, 2),
	Entry("ends with a rejection", 1, 5, rest.Rejected, metav1.ConditionFalse, 3),
	Entry("does not carry over to a new generation", 2, 6, rest.Pending, metav1.ConditionFalse, 3),
	Entry("does not carry over to new labels", 1, 6, rest.Pending, metav1.ConditionFalse, 3),
	Entry("is not claimed of a Kuma zone", 2, 6, rest.Unknown, metav1.ConditionUnknown, 2),
)
