package e2e_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func syncedAs(name, displayName, origin, zone string) OmegaMatcher {
	return And(HaveField("Name", name), HaveField("DisplayName()", displayName), HaveField("Zone()", zone),
		HaveField("Labels", HaveKeyWithValue(api.OriginLabel, origin)))
}

var _ = Describe("sync between a global and two zones", Ordered, func() {
	var global, east, west *testbed.ControlPlane
	BeforeAll(func() {
		global = bed.Global()
		global.Apply(meshWithServices)
		east, west = bed.JoinedZone(global, "east"), bed.JoinedZone(global, "west")
	})
	list := func(process *testbed.ControlPlane, typ api.Type) func() []*api.Resource {
		return func() []*api.Resource { return process.List(typ) }
	}

	It("sends policies and secrets down, under Kuma's names", func() {
		global.Apply(timeoutNamed("slow"), "{type: Secret, name: key, data: aGk=}")
		for _, zone := range []*testbed.ControlPlane{east, west} {
			Eventually(list(zone, api.MeshTimeoutType)).Should(ContainElements(
				syncedAs("slow-zfbd2dz67fv2658c", "slow", "global", ""),
				syncedAs("mesh-timeout-all-default-bv8z44b7bzb99xc7", "mesh-timeout-all-default", "global", "")))
			Expect(zone.List(api.SecretType)).To(ConsistOf(syncedAs("key", "key", "global", "")))
		}
	})

	It("sends Dataplanes and a zone's own policies up, and no further", func() {
		east.Apply(server("web-1", "web", "http", 8080, 8081), timeoutNamed("local"))
		Eventually(global.Names(api.DataplaneType)).Should(ConsistOf("web-1"))
		dataplane := global.List(api.DataplaneType)[0]
		Expect(dataplane).To(syncedAs(dataplane.Name, "web-1", "zone", "east"))
		Expect(dataplane.Spec.(*meshpb.Dataplane).TagSets()).To(ConsistOf(HaveKeyWithValue("kuma.io/zone", "east")))
		Expect(global.Names(api.MeshTimeoutType)()).To(ContainElement("local"))
		west.Settle(global)
		Expect(west.List(api.DataplaneType)).To(BeEmpty())
		Expect(west.Names(api.MeshTimeoutType)()).NotTo(ContainElement("local"))
	})

	It("takes a generated MeshService across, and nothing back", func() {
		Eventually(list(west, api.MeshServiceType)).Should(ConsistOf(syncedAs("web-vwcv4542475475v9", "web", "global", "east")))
		east.Settle(global)
		Eventually(func() rest.Link { return west.Link("west") }).Should(HaveField("State", rest.Synced))
		Expect(east.List(api.MeshServiceType)).To(ConsistOf(syncedAs("web", "web", "zone", "east")))
		Expect(global.List(api.MeshServiceType)).To(HaveLen(1))
		Expect(west.Metric(`kds_resources_total{direction="sent"`)).To(BeZero())
	})

	It("finds a copy by the name that was written, and refuses to change it there", func() {
		Expect(east.Kdsctl("get", "meshtimeout", "slow").OK()).To(MatchRegexp(`default +slow +global`))
		Expect(east.Kdsctl("delete", "meshtimeout", "slow")).To(And(HaveField("Code", 1), HaveField("Stderr", ContainSubstring("owned by the global"))))
		copied := global.Kdsctl("get", "dataplane", "web-1", "-o", "yaml").OK()
		Expect(global.Kdsctl("apply", "-f", testbed.File("copy.yaml", copied))).To(And(HaveField("Code", 1), HaveField("Stderr", ContainSubstring("owned by zone east"))))
	})

	It("lists the zones and their proxies", func() {
		Expect(global.Kdsctl("zone", "list").OK()).To(MatchRegexp(`\neast +synced +\S+ +0 +1 .*\nwest +synced +\S+ +0 +0 `))
		Expect(global.Kdsctl("proxy", "list").OK()).To(MatchRegexp(`default +web-1 +east +offline`))
		bed.Envoy(east, "web-1", "delta")
		Eventually(global.Proxy("web-1")).Should(And(HaveField("State", rest.Synced), HaveField("Envoy", HavePrefix("1."))))
	})

	It("carries deletions both ways", func() {
		global.Kdsctl("delete", "mt/slow").OK()
		east.Kdsctl("delete", "meshtimeouts", "local").OK()
		for _, process := range []*testbed.ControlPlane{global, east, west} {
			Eventually(process.Names(api.MeshTimeoutType)).ShouldNot(Or(ContainElement("slow"), ContainElement("local")))
		}
	})
})

var _ = Describe("MeshServices", func() {
	It("let one policy of the global move each zone's traffic to that zone's own service", func() {
		global := bed.Global()
		global.Apply(meshWithServices)
		ports := map[string]int{}
		for _, name := range []string{"east", "west"} {
			zone, old, next := bed.JoinedZone(global, name), testbed.StartBackend("old in "+name), testbed.StartBackend("next in "+name)
			ports[name] = bed.Port()
			zone.Apply(server("old", "backend", "http", old.Port, 0), server("next-1", "tagged-otherwise", "http", next.Port, 0),
				fmt.Sprintf(`{type: MeshService, name: next, spec: {selector: {dataplaneLabels: {matchLabels: {app: tagged-otherwise}}},
					ports: [{port: 80, targetPort: %d, appProtocol: http}]}}`, next.Port),
				fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, outbound: [
					{port: %d, backendRef: {kind: MeshService, name: backend, port: %d}}]}}`, ports[name], old.Port))
			bed.Envoy(zone, "web", "delta")
			Eventually(answerAt(ports[name], "GET /")).Should(from("old in " + name))
		}
		global.Apply(`{type: MeshHTTPRoute, name: shift, spec: {to: [{targetRef: {kind: MeshService, labels: {kuma.io/display-name: backend}},
			rules: [{matches: [{path: {type: PathPrefix, value: /}}],
				default: {backendRefs: [{kind: MeshService, labels: {kuma.io/display-name: next}, port: 80}]}}]}]}}`)
		for name, port := range ports {
			Eventually(answerAt(port, "GET /")).Should(from("next in " + name))
		}
	})
})
