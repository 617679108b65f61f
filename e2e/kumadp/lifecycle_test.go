package kumadp_test

import (
	"context"
	"fmt"
	"net/http"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("the Dataplane that kuma-dp carries", Ordered, func() {
	const grace = 500 * time.Millisecond
	var (
		zone          *testbed.ControlPlane
		outbound      int
		first         request
		web, one, two *testbed.Envoy
	)
	BeforeAll(func() {
		zone, outbound = startZone("--proxy-grace", grace.String()), bed.Port()
		first = sidecar("one", "backend", testbed.StartBackend("one").Port, "")
		second := sidecar("two", "backend", testbed.StartBackend("two").Port, "")
		second.Features = []string{"feature-delta-grpc"}
		one, two = run(zone, first), run(zone, second)
		web = run(zone, sidecar("web", "web", bed.Port(), fmt.Sprintf("outbound: [{port: %d, tags: {kuma.io/service: backend}}]", outbound)))
	})

	It("is stored like any other, and is called under mTLS", func() {
		Expect(labelsOf(zone, first)()).To(And(HaveKeyWithValue(api.CarriedLabel, "true"), HaveKeyWithValue(api.ZoneLabel, "east")))
		Expect([]string{zone.Proxy("one")().Transport, zone.Proxy("two")().Transport}).To(Equal([]string{"sotw", "delta"}))
		Eventually(func() (testbed.Answer, error) { return testbed.Call(outbound, "GET /") }).Should(HaveField("Backend", "one"))
		Expect(one.Stat(`^listener\..*ssl\.handshake`)).To(BeNumerically(">", 0))
		Expect(zone.Kdsctl("proxy", "config", "one").OK()).To(ContainSubstring("ListenersConfigDump"))
	})

	It("outlasts restarts of the zone, even if its proxy is slow to come back", func() {
		revision := zone.Revision()
		Expect(zone.Stop()).To(BeZero())
		two.Signal(syscall.SIGSTOP)
		zone.Restart()
		zone.Kill()
		zone.Restart()
		Eventually(zone.Proxy("one")).Should(HaveField("State", rest.Synced))
		Consistently(zone.Names(api.DataplaneType)).WithTimeout(3 * grace).Should(ConsistOf("one", "two", "web"))
		two.Signal(syscall.SIGCONT)
		for _, name := range []string{"two", "web"} {
			Eventually(zone.Proxy(name)).Should(HaveField("State", rest.Synced))
		}
		Expect(zone.Revision()).To(Equal(revision))
	})

	It("loses its callers and no request while it drains, and then goes", func() {
		load := testbed.StartLoad(outbound)
		load.AwaitAnswers("one", 10)
		Expect(post(http.DefaultClient, one.Admin+"/healthcheck/fail", "", nil)).To(HaveField("Status", http.StatusOK))
		Eventually(labelsOf(zone, first)).Should(HaveKeyWithValue(api.PresenceLabel, api.PresenceDraining))
		Expect(zone.Client.ProxiesBehind(context.Background(), zone.Revision(), 30*time.Second)).To(BeEmpty())
		load.AwaitAnswers("two", 100)
		Eventually(func() float64 { return one.Stat(`^http\.inbound.*downstream_rq_active`) }).Should(BeZero())
		one.Kill()
		Eventually(zone.Names(api.DataplaneType)).Should(ConsistOf("two", "web"))
		load.AwaitAnswers("two", 20)
		Expect(load.Stop()).To(Succeed())
		Expect(web.Stat(`upstream_rq_retry`)).To(BeZero())
	})

	It("goes after the grace when its proxy dies, unlike one that was applied", func() {
		applied := sidecar("applied", "backend", bed.Port(), "")
		zone.Apply(applied.Resource)
		applied.Resource = ""
		run(zone, applied).Kill()
		Eventually(labelsOf(zone, applied)).Should(HaveKeyWithValue(api.PresenceLabel, api.PresenceLost))
		two.Kill()
		Eventually(zone.Names(api.DataplaneType)).Should(ConsistOf("applied", "web"))
		run(zone, first)
		Eventually(func() (testbed.Answer, error) { return testbed.Call(outbound, "GET /") }).Should(HaveField("Backend", "one"))
	})
})
