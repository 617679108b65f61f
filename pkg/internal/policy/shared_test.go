package policy_test

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = Describe("sharing the work on outbounds", func() {
	const outbounds = `outbound: [{port: 1, tags: {kuma.io/service: backend}}, {port: 2, tags: {kuma.io/service: backend, version: v1}},
		{port: 3, backendRef: {kind: MeshService, name: backend, port: 80}}, {port: 4, backendRef: {kind: MeshExternalService, name: outside, port: 443}}]`
	const mesh, service = "kind: Mesh", "kind: MeshService, name: backend"
	var (
		s       store.Store
		index   *policy.Index
		callers []string
	)
	caller := func(name, labels, serving string) {
		callers = append(callers, name)
		fixture.Put(s, fmt.Sprintf("{type: Dataplane, name: %s, labels: {%s}, networking: {address: 10.0.2.%d, %s, %s}}", name, labels, len(callers), serving, outbounds))
	}
	inbound := func(name, tags string) string {
		return "inbound: [{name: " + name + ", port: 80, servicePort: 81, tags: {" + tags + "}}]"
	}
	keyOf := func(name string) api.Key { return api.Key{Type: api.DataplaneType, Mesh: "default", Name: name} }
	composeAll := func(documents ...string) (merges int) {
		fixture.Put(s, documents...)
		index.Update(s.Snapshot())
		before := index.Merges()
		for _, name := range callers {
			index.Compose(keyOf(name), nil)
		}
		return index.Merges() - before
	}
	BeforeEach(func() {
		s, index, callers = memory.New(api.NewTypes()), policy.NewIndex(), nil
		fixture.Put(s, backendService, backend("v1", "10.0.1.1", ""), backend("v2", "10.0.1.2", ""))
	})

	It("gives each proxy what it would get alone, through a series of edits", func() {
		caller("near", "app: near", inbound("main", "kuma.io/service: near, rack: a"))
		caller("far", "", inbound("other", "kuma.io/service: far, rack: b"))
		caller("bare", "", inbound("other", "kuma.io/service: bare"))
		caller("tenant", api.NamespaceLabel+": shop", inbound("main", "kuma.io/service: tenant"))
		caller("edge", "", "gateway: {tags: {kuma.io/service: edge}}")
		for _, edit := range []string{
			timeout("f", "", mesh, mesh, 1),
			timeout("f", "", mesh, mesh, 2),
			timeout("e", "", mesh, service, 3),
			timeout("d", "", mesh+", proxyTypes: [Gateway]", service, 4),
			timeout("c", api.NamespaceLabel+": shop, "+api.PolicyRoleLabel+": consumer", mesh, service, 5),
			timeout("b", "", "kind: Dataplane, labels: {app: near}", mesh, 6),
			timeout("b", "", "kind: MeshSubset, tags: {rack: '*'}", service, 7),
			timeout("b", "", mesh, mesh, 8),
			httpRoute("split", "", "{matches: [{}], default: {backendRefs: [{kind: MeshServiceSubset, name: backend, tags: {version: v2}}, {kind: MeshService, name: late}]}}"),
			"{type: Dataplane, name: late, networking: {address: 10.0.3.1, inbound: [{port: 80, tags: {kuma.io/service: late, kuma.io/protocol: grpc}}]}}",
			"{type: MeshAccessLog, name: log, spec: {to: [{targetRef: {kind: Mesh}, default: {backends: [{type: File, file: {path: /dev/null}}]}}]}}",
			"{type: MeshTrace, name: trace, spec: {default: {backends: [{type: Zipkin, zipkin: {url: 'http://zipkin:9411/api/v2/spans'}}]}}}",
			"{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}",
			"{type: MeshTLS, name: old, spec: {rules: [{default: {tlsVersion: {min: TLS10, max: TLS11}}}]}}",
			"{type: MeshExternalService, name: outside, spec: {match: {type: HostnameGenerator, port: 443, protocol: tcp}, endpoints: [{address: example.com, port: 443}]}}",
			"{type: MeshTrafficPermission, name: out, spec: {targetRef: {kind: MeshService, name: outside}, from: [{targetRef: {kind: MeshSubset, tags: {rack: a}}, default: {action: Allow}}]}}",
			"{type: MeshLoadBalancingStrategy, name: rack, spec: {to: [{targetRef: {kind: Mesh}, default: {localityAwareness: {localZone: {affinityTags: [{key: rack}]}}}}]}}",
		} {
			fixture.Put(s, edit)
			index.Update(s.Snapshot())
			for _, name := range callers {
				alone, topics := index.Build(keyOf(name))
				shared, sharedTopics := index.Compose(keyOf(name), func() {})
				Expect(shared).To(Equal(alone), "%s after %s", name, edit)
				all := slices.Concat(sharedTopics...)
				Expect(slices.DeleteFunc(topics, func(t policy.Topic) bool { return slices.Contains(all, t) })).To(BeEmpty(), "%s after %s", name, edit)
			}
		}
	})

	It("merges once for all who call alike, and again only what an edit concerns", func() {
		var permissions []string
		for i := range 20 {
			name := fmt.Sprint("caller-", i)
			caller(name, "", inbound("main", "kuma.io/service: "+name))
			permissions = append(permissions, fmt.Sprintf(
				"{type: MeshTrafficPermission, name: %s, spec: {targetRef: {kind: Dataplane, name: %[1]s}, from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}", name))
		}
		Expect(composeAll(permissions...)).To(Equal(3), "the fourth outbound leads nowhere")
		Expect(composeAll(backend("v1", "10.0.1.9", ""))).To(BeZero())
		Expect(composeAll(timeout("elsewhere", "", mesh, "kind: MeshService, name: other", 1))).To(BeZero())
		Expect(composeAll(timeout("all", "", mesh, mesh, 1))).To(Equal(3))
	})

	It("answers from the index as it is after a pause", func() {
		caller("web", "", inbound("main", "kuma.io/service: web"))
		index.Update(s.Snapshot())
		pauses := 0
		shared, _ := index.Compose(keyOf("web"), func() {
			pauses++
			fixture.Put(s, timeout("all", "", mesh, mesh, pauses))
			index.Update(s.Snapshot())
		})
		alone, _ := index.Build(keyOf("web"))
		Expect(pauses).To(Equal(4))
		Expect(shared).To(Equal(alone))
	})
})
