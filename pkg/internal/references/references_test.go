package references_test

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/references"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestReferences(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "references")
}

const (
	web = `{type: Dataplane, name: web, labels: {app: web}, networking: {address: 127.0.0.1,
  inbound: [{port: 80, servicePort: 81, tags: {kuma.io/service: web, kuma.io/protocol: http, version: v1}}]}}`
	cart    = `{type: Dataplane, name: cart, labels: {app: cart}, networking: {address: 127.0.0.1, inbound: [{port: 90, tags: {kuma.io/service: cart, version: v2}}]}}`
	service = `{type: MeshService, name: cart, spec: {ports: [{port: 80, name: http}]}}`
)

func timeout(target, to string) string {
	return `{type: MeshTimeout, name: it, spec: {targetRef: ` + target + `, to: [{targetRef: ` + to + `, default: {http: {requestTimeout: 1s}}}]}}`
}

func route(settings string) string {
	return `{type: MeshHTTPRoute, name: it, spec: {to: [{targetRef: {kind: MeshService, name: web}, rules: [{matches: [{method: GET}], default: ` + settings + `}]}]}}`
}

func caller(outbound string) string {
	return `{type: Dataplane, name: it, networking: {address: 127.0.0.1, inbound: [{port: 1, tags: {kuma.io/service: it}}], outbound: [{port: 2, ` + outbound + `}]}}`
}

func patch(modification string) string {
	return `{type: MeshProxyPatch, name: it, spec: {default: {appendModifications: [{listener: {operation: Patch, value: "{}"}}, ` + modification + `]}}}`
}

var _ = Describe("a Checker", func() {
	var (
		s       store.Store
		checker *references.Checker
	)
	BeforeEach(func() {
		s = memory.New(api.NewTypes())
		checker = references.NewChecker(s)
		fixture.Put(s, `{type: Mesh, name: default}`, web)
	})

	DescribeTable("reports a reference until what it names is written", func(document, field, reason string, remedy ...string) {
		fixture.Put(s, document)
		key := fixture.Parse(document)[0].Key
		Expect(checker.Unresolved(key, api.OriginZone)).To(ConsistOf(And(HaveField("Field", field), HaveField("Reason", ContainSubstring(reason)))))
		fixture.Put(s, remedy...)
		Expect(checker.Unresolved(key, api.OriginZone)).To(BeEmpty())
	},
		Entry("proxies", timeout(`{kind: Dataplane, labels: {app: cart}}`, `{kind: Mesh}`), "spec.targetRef", "selects no proxy", cart),
		Entry("a service tag", timeout(`{kind: Mesh}`, `{kind: MeshService, name: cart}`), "spec.to[0].targetRef", "no MeshService cart", cart),
		Entry("a MeshService", timeout(`{kind: Mesh}`, `{kind: MeshService, labels: {kuma.io/display-name: cart}, sectionName: http}`),
			"spec.to[0].targetRef", "no MeshService has the labels", service),
		Entry("a route", timeout(`{kind: Mesh}`, `{kind: MeshHTTPRoute, name: cart}`), "spec.to[0].targetRef", "no MeshHTTPRoute cart",
			`{type: MeshHTTPRoute, name: cart, spec: {to: [{targetRef: {kind: MeshService, name: web}, rules: [{matches: [{method: GET}], default: {}}]}]}}`),
		Entry("a backend", route(`{backendRefs: [{kind: MeshService, name: web}, {kind: MeshService, name: cart, port: 80}]}`),
			"spec.to[0].rules[0].default.backendRefs[1]", "no MeshService cart", service),
		Entry("a subset", route(`{backendRefs: [{kind: MeshServiceSubset, name: cart, tags: {version: v2}}]}`),
			"spec.to[0].rules[0].default.backendRefs[0]", "no inbound has the tags {kuma.io/service: cart, version: v2}", cart),
		Entry("a subset in another zone", route(`{filters: [{type: RequestMirror, requestMirror: {backendRef: {kind: MeshServiceSubset, name: web, tags: {version: v2}}}}]}`),
			"spec.to[0].rules[0].default.filters[0].requestMirror.backendRef", "no inbound has the tags",
			`{type: ZoneIngress, name: west, zone: west, networking: {address: 127.0.0.1, port: 1},
  availableServices: [{mesh: default, instances: 1, tags: {kuma.io/service: web, version: v2}}]}`),
		Entry("an outbound's backend", caller(`backendRef: {kind: MeshService, name: cart, port: 80}`), "networking.outbound[0].backendRef", "no MeshService cart", service),
		Entry("a MeshService that is about to be generated", caller(`backendRef: {kind: MeshService, name: web, port: 80}`),
			"networking.outbound[0].backendRef", "no MeshService web", `{type: Mesh, name: default, meshServices: {mode: Everywhere}}`),
		Entry("an outbound's tag", caller(`tags: {kuma.io/service: cart}`), "networking.outbound[0].tags", "service tag cart", cart),
		Entry("members", `{type: MeshMultiZoneService, name: it, spec: {selector: {meshService: {matchLabels: {kuma.io/display-name: cart}}}, ports: [{port: 80}]}}`,
			"spec.selector", "no MeshService has", service),
		Entry("a Secret", `{type: MeshExternalService, name: it, spec: {match: {type: HostnameGenerator, port: 80}, endpoints: [{address: 127.0.0.1, port: 1}],
  tls: {enabled: true, verification: {caCert: {secret: roots}}}}}`, "spec.tls.verification.caCert.secret", "no Secret roots", `{type: Secret, name: roots, data: eA==}`),
		Entry("a collector", `{type: MeshTrace, name: it, spec: {default: {backends: [{type: OpenTelemetry,
  openTelemetry: {backendRef: {kind: MeshOpenTelemetryBackend, labels: {tier: main}}}}]}}}`, "spec.default.backends[0].openTelemetry.backendRef", "{tier: main}",
			`{type: MeshOpenTelemetryBackend, name: main, labels: {tier: main}, spec: {}}`),
		Entry("the match of a patch", patch(`{cluster: {operation: Remove, match: {name: cart}}}`), "spec.default.appendModifications[1]", "matches nothing",
			caller(`tags: {kuma.io/service: cart}`)),
	)

	It("names the port that a service lacks, and the proxy on which a patch fails", func() {
		fixture.Put(s, service, route(`{backendRefs: [{kind: MeshService, name: cart, port: 81}]}`),
			patch(`{cluster: {operation: Patch, jsonPatches: [{op: move, from: /absent, path: /name}]}}`))
		Expect(checker.Unresolved(api.Key{Type: api.MeshHTTPRouteType, Mesh: "default", Name: "it"}, api.OriginZone)).To(
			ConsistOf(HaveField("Reason", ContainSubstring("no such port; it has [80/http]"))))
		Expect(checker.Unresolved(api.Key{Type: api.MeshProxyPatchType, Mesh: "default", Name: "it"}, api.OriginZone)).To(
			ConsistOf(HaveField("Reason", MatchRegexp(`fails on dataplane/web.*cannot move at /name`))))
	})

	It("holds a zone's policy to that zone's proxies on the global", func(ctx context.Context) {
		policy := fixture.Parse(timeout(`{kind: Dataplane, labels: {app: web}}`, `{kind: Mesh}`))[0]
		for zone, expected := range map[string]int{"east": 0, "west": 1, "": 0} {
			policy = policy.Clone()
			policy.Labels[api.ZoneLabel] = zone
			Expect(s.Update(ctx, func(tx store.Tx) error { _, err := tx.Put(policy); return err })).Error().NotTo(HaveOccurred())
			Expect(checker.Unresolved(policy.Key, api.OriginGlobal)).To(HaveLen(expected), zone)
		}
	})
})
