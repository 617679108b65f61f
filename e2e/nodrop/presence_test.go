package nodrop_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/faultproxy"
)

func (w *world) labelsOf(name string) func() (map[string]string, error) {
	return func() (map[string]string, error) {
		dataplane, err := w.zone.Client.Get(context.Background(), api.Key{Type: api.DataplaneType, Mesh: "shop", Name: name})
		if err != nil {
			return nil, err
		}
		return dataplane.Labels, nil
	}
}

var _ = Describe("a proxy whose stream is gone", func() {
	It("keeps its callers if its service has no other, and loses them to the first that comes", func() {
		w := startWorld("delta", mesh("ca-1", ""), "--proxy-grace", "200ms")
		link, err := faultproxy.Start(w.zone.Address)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(link.Close)
		w.zone.Apply(server("v2", "next"))
		bed.Envoy(w.zone, "v2", "delta", "--xds-server", link.Address())
		w.apply(shiftTo("next")...)
		w.startLoads("v2")

		link.Redirect("")
		Eventually(w.labelsOf("v2")).Should(HaveKeyWithValue(api.PresenceLabel, api.PresenceLost))
		w.settle()
		w.awaitAnswers("v2")
		Expect(w.zone.Proxy("web")().Problems).To(ContainElement(ContainSubstring("is lost")))
		w.startServer("v3", "next")
		w.expectNoFailure("v3")
	})

	It("leaves the endpoints after the grace, but not for a restart of the zone", func() {
		const grace = 500 * time.Millisecond
		w := startWorld("delta", mesh("", ""), "--proxy-grace", fmt.Sprint(grace))
		w.startServer("v2", "api")
		members := func() float64 { return w.envoys["web"].Stat(`^cluster.tcp.service.api-tcp.membership_total`) }
		Eventually(members).Should(BeEquivalentTo(2))

		w.envoys["v2"].Kill()
		Eventually(members).Should(BeEquivalentTo(1))
		Expect(w.labelsOf("v2")()).To(HaveKeyWithValue(api.PresenceLabel, api.PresenceLost))
		w.startLoads("v1")

		By("coming back")
		w.envoys["v2"].Start()
		w.awaitAnswers("v2")

		By("restarting the zone, after which the proxies dial at different times")
		Expect(w.zone.Stop()).To(BeZero())
		failures := w.envoys["v1"].Stat("^cluster_manager.cds.update_failure")
		Eventually(func() float64 { return w.envoys["v1"].Stat("^cluster_manager.cds.update_failure") }).Should(BeNumerically(">", failures+3))
		changes := w.envoys["web"].Stat("membership_change")
		w.zone.Restart()
		for name := range w.envoys {
			Eventually(w.zone.Proxy(name)).Should(HaveField("State", rest.Synced))
		}
		Expect(w.envoys["web"].Stat("membership_change")).To(Equal(changes))
		w.expectNoFailure("v2")
	})
})
