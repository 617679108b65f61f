//go:build interop

package interop_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("kuma-dp on a kds zone", Ordered, ContinueOnFailure, func() {
	var (
		zone  site
		token string
	)
	BeforeAll(func() {
		zone = kdsSite(bed.Zone("west"))
		token = kumactlFor(zone.URL).serviceToken("web")
	})

	It("gets ready with a token from kumactl, logs nothing while idle, and drains", func() {
		web := newKumaDP(workload("web", "web", bed.Port()), token).dial(zone)
		awaitReady(web)
		Eventually(zone.Proxy("web")).Should(HaveField("State", rest.Synced))
		Expect(kumactlFor(zone.URL).run("inspect", "dataplane", "web", "--type", "stats").OK()).To(ContainSubstring("server.live: 1"))
		polls := func() float64 { return web.Stat(`^http\.kds_kuma_dp\.downstream_rq_total`) }
		Eventually(polls).Should(BeNumerically(">=", 2))
		quiet, before := web.Log(), polls()
		Eventually(polls).Should(BeNumerically(">=", before+6))
		Expect(web.Log()).To(Equal(quiet))

		web.Signal(syscall.SIGTERM)
		Eventually(find(zone.ControlPlane, api.DataplaneType, "web")).Should(HaveField("Labels", HaveKeyWithValue(api.PresenceLabel, api.PresenceDraining)))
		web.Wait()
		Eventually(zone.Names(api.DataplaneType)).Should(BeEmpty())
	})

	DescribeTable("exits with the zone's reason", func(service, networking, reason string) {
		resource := strings.Replace(workload("refused", service, bed.Port()), "outbound: []", networking, 1)
		refused := newKumaDP(resource, token).dial(zone)
		Expect(refused.Wait()).NotTo(BeZero())
		Expect(refused.Log()).To(ContainSubstring(reason))
	},
		Entry("if it proxies transparently", "web", "transparentProxying: {redirectPortInbound: 15006, redirectPortOutbound: 15001}", "do not proxy transparently"),
		Entry("if its token is another service's", "payments", "outbound: []", "allows the tag kuma.io/service only with"),
	)
})

var _ = DescribeTable("sidecars move from a Kuma zone to a kds zone one at a time, and back, with no failed request", func(mode string) {
	global := kumaGlobal(withoutMesh)
	global.Apply(securedDefault("routing: {localityAwareLoadBalancing: true}, meshServices: {mode: "+mode+"}"), webCallsAll)
	old, next := kumaSite("old", global.ControlPlane), kdsSite(bed.Zone("next", "--global", plaintext(global.ControlPlane)))
	doors, zones := map[string]string{}, map[string]site{"web-1": old, "web-2": old}
	for _, zone := range []site{old, next} {
		Eventually(zone.Names(api.MeshTrafficPermissionType)).ShouldNot(BeEmpty())
		zone.awaitZoneTokenKey()
		port := bed.Port()
		doors[zone.Name] = testbed.Loopback(port)
		awaitReady(newKumaDP(ingress(zone.Name, port), global.zoneToken(zone.Name), "--proxy-type", "ingress").dial(zone))
	}

	const servicePort = 80
	call := func(port int) string { return byTag(port, "backend") }
	if mode == "Exclusive" {
		call = func(port int) string { return byLabels(port, "MeshMultiZoneService", "backend", servicePort) }
		global.Apply(fmt.Sprintf(`{type: MeshMultiZoneService, mesh: default, name: backend,
  spec: {selector: {meshService: {matchLabels: {app: backend}}}, ports: [{port: %d, appProtocol: http}]}}`, servicePort))
		for _, zone := range []site{old, next} {
			// All the proxies are on one machine, so their ports differ, and only a name can stand for them.
			kumactlFor(zone.URL).apply(fmt.Sprintf(`{type: MeshService, mesh: default, name: backend, labels: {kuma.io/origin: zone, app: backend},
  spec: {selector: {dataplaneTags: {kuma.io/service: backend}}, ports: [{port: %d, targetPort: main, appProtocol: http}]}}`, servicePort)).OK()
		}
	}
	proxies, outbounds, loads := map[string]*kumaDP{}, map[string]int{"web-1": bed.Port(), "web-2": bed.Port()}, map[string]*testbed.Load{}
	for _, name := range []string{"backend-1", "backend-2"} {
		resource := strings.Replace(workload(name, "backend", bed.Port()), "servicePort", "name: main, servicePort", 1)
		proxies[name] = newKumaDP(resource, global.serviceToken("backend")).dial(old)
		awaitReady(proxies[name])
	}
	for name, port := range outbounds {
		proxies[name] = newKumaDP(workload(name, "web", bed.Port(), call(port)), global.serviceToken("web")).dial(old)
	}
	startLoad := func(name string) {
		GinkgoHelper()
		awaitReady(proxies[name])
		Eventually(answerAt(outbounds[name])).Should(HaveField("Status", http.StatusOK))
		loads[name] = testbed.StartLoad(outbounds[name], "x-delay: 50ms")
	}
	startLoad("web-1")
	startLoad("web-2")
	authority := find(global.ControlPlane, api.SecretType, "default.ca-builtin-cert-ca")().Spec.(*systempb.Secret).GetData().GetValue()
	trustsKumasCA := ContainSubstring(base64.StdEncoding.EncodeToString(authority))

	// An ingress balances connections, not requests, so a caller behind one may stay with one instance.
	const either = "either backend"
	// The application stops with its sidecar, so a caller that moves sends nothing meanwhile.
	move := func(name string, to site, answers map[string]string) {
		GinkgoHelper()
		By(name + " moves to " + to.Name)
		if loads[name] != nil {
			Expect(loads[name].Stop()).To(Succeed())
		}
		proxies[name].Stop()
		if to == old {
			proxies[name].startAsNotReady()
		}
		awaitReady(proxies[name].dial(to))
		if loads[name] != nil {
			startLoad(name)
		}
		for _, zone := range []site{old, next} {
			Eventually(func() bool { return find(zone.ControlPlane, api.DataplaneType, name)() != nil }).Should(Equal(zone == to))
		}
		// Before the next instance leaves, callers in the other zone must know of this one.
		zones[name] = to
		for caller := range outbounds {
			if loads[name] == nil && zones[caller] != to {
				Eventually(proxies[caller].Page).WithArguments("/clusters").Should(ContainSubstring(doors[to.Name] + "::health_flags::healthy"))
			}
		}
		for caller, backend := range answers {
			By(caller + " reaches " + backend)
			if backend != either {
				loads[caller].AwaitAnswers(backend, 20)
				continue
			}
			answered := func() float64 { return proxies[caller].Stat(`^cluster\.[^ ]*backend[^ ]*\.upstream_rq_200`) }
			Eventually(answered).Should(BeNumerically(">=", answered()+20))
		}
		Expect(proxies[name].Page("/config_dump?resource=dynamic_active_secrets")).To(trustsKumasCA)
	}
	for _, to := range []site{next, old} {
		move("web-1", to, map[string]string{"web-1": either, "web-2": "backend-1"})
		move("backend-1", to, map[string]string{"web-1": "backend-1", "web-2": "backend-2"})
		move("backend-2", to, map[string]string{"web-1": "backend-2", "web-2": either})
		move("web-2", to, map[string]string{"web-1": "backend-1", "web-2": "backend-2"})
	}
	for name, load := range loads {
		Expect(load.Stop()).To(Succeed())
		Expect(proxies[name].Stat(`upstream_rq_retry`)).To(BeZero())
	}
},
	Entry("calling by tag", "Disabled"),
	Entry("calling a MeshMultiZoneService", "Exclusive"),
)
