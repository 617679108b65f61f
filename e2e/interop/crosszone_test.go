//go:build interop

package interop_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = DescribeTableSubtree("traffic between a Kuma zone and a kds zone", Ordered, ContinueOnFailure, func(mesh string, startGlobal func() writer) {
	// outbounds has the port by which a service of a zone calls the other zone in some way.
	type route struct{ zone, caller, way string }
	var (
		outbounds map[route]int
		passages  map[string]*testbed.Envoy
	)
	viaEgress := strings.Contains(mesh, "zoneEgress")
	other := map[string]string{"kuma": "kds", "kds": "kuma"}

	BeforeAll(func() {
		global := startGlobal()
		global.apply(securedDefault(mesh), webCallsAll)
		ctl := kumactlFor(global.URL)
		outbounds, passages = map[route]int{}, map[string]*testbed.Envoy{}
		zoneToken, ports := ctl.zoneToken("kuma"), map[string]int{"kuma": bed.Port(), "kds": bed.Port()}
		for zone, port := range ports {
			global.apply(fmt.Sprintf(`{type: MeshMultiZoneService, mesh: default, name: any-%s,
  spec: {selector: {meshService: {matchLabels: {kuma.io/display-name: api-%[1]s}}}, ports: [{port: %d, appProtocol: http}]}}`, zone, port))
		}
		theirs, ours := kumaSite("kuma", global.ControlPlane), ourZone("kds", plaintext(global.ControlPlane))
		Eventually(theirs.Names(api.MeshMultiZoneServiceType)).Should(HaveLen(2))
		Eventually(theirs.Names(api.SecretType)).Should(ContainElements("dataplane-token-signing-key-default-1", "default.ca-builtin-key-ca"))
		theirs.awaitZoneTokenKey()
		Eventually(ours.Names(api.MeshType)).Should(ContainElement("default"))

		var started []*kumaDP
		// Kuma's proxies are run by kuma-dp, and ours are plain Envoys.
		start := func(zone, name, resource string, token func() string, flags ...string) *testbed.Envoy {
			if zone == "kds" {
				ours.Apply(strings.Replace(resource, "ADMIN", strconv.Itoa(bed.Port()), 1))
				return bed.Envoy(ours, name, "delta")
			}
			started = append(started, newKumaDP(resource, token(), flags...).dial(theirs))
			return started[len(started)-1].Envoy
		}
		for zone, far := range other {
			passages[zone+" in"] = start(zone, "in-"+zone, ingress("in-"+zone, bed.Port()), func() string { return zoneToken }, "--proxy-type", "ingress")
			if viaEgress {
				passages[zone+" out"] = start(zone, "out-"+zone, egress("out-"+zone), func() string { return zoneToken }, "--proxy-type", "egress")
			}
			start(zone, "api-"+zone, workload("api-"+zone, "api-"+zone, ports[zone]), func() string { return ctl.serviceToken("api-" + zone) })
			for _, caller := range []string{"web", "stranger"} {
				port := func(way string) int {
					outbounds[route{zone, caller, way}] = bed.Port()
					return outbounds[route{zone, caller, way}]
				}
				start(zone, caller+"-"+zone, workload(caller+"-"+zone, caller, bed.Port(), byTag(port("tag"), "api-"+far),
					byLabels(port("MeshService"), "MeshService", "api-"+far, ports[far]),
					byLabels(port("MeshMultiZoneService"), "MeshMultiZoneService", "any-"+far, ports[far])), func() string { return ctl.serviceToken(caller) })
			}
		}
		// Kuma's egress gets ready only once it has somewhere to lead.
		awaitReady(started...)
	})

	for _, zone := range []string{"kds", "kuma"} {
		DescribeTable("from the "+zone+" zone reaches the other, if it is permitted,", func(way string) {
			received := func(passage string) float64 { return passages[passage].Stat(`^tcp\..*downstream_cx_rx_bytes_total`) }
			awaitOnly(outbounds[route{zone, "web", way}], "api-"+other[zone])
			on := []string{other[zone] + " in"}
			// Kuma's proxies take only calls by tag through their egress.
			if viaEgress && (zone == "kds" || way == "tag") {
				on = append(on, zone+" out")
			}
			for _, passage := range on {
				before := received(passage)
				Expect(answerAt(outbounds[route{zone, "web", way}])()).To(HaveField("Backend", "api-"+other[zone]))
				Expect(received(passage)).To(BeNumerically(">", before), passage)
			}
			Eventually(answerAt(outbounds[route{zone, "stranger", way}])).Should(HaveField("Status", http.StatusForbidden))
		},
			Entry("by tag", "tag"), Entry("by MeshService", "MeshService"), Entry("by MeshMultiZoneService", "MeshMultiZoneService"),
		)
	}
},
	Entry("under a Kuma global", "meshServices: {mode: Everywhere}", func() writer { return kumaWriter(kumaGlobal(withoutMesh)) }),
	Entry("under a kds global, through egresses", "meshServices: {mode: Everywhere}, routing: {zoneEgress: true}",
		func() writer { return kdsWriter(bed.Global("--insecure")) }),
)
