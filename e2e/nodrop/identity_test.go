package nodrop_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// changeMesh makes the one edit, and waits until its phases are over.
func (w *world) changeMesh(document string) {
	GinkgoHelper()
	w.global.Apply(document)
	Eventually(func() (rest.MutualTLS, error) {
		return w.global.Client.MutualTLS(context.Background(), "shop", 5*time.Second)
	}).WithTimeout(time.Minute).Should(HaveField("State", rest.Synced))
	w.awaitAnswers("v1")
}

// callerSeenByBackend is what the server's sidecar says of a new request.
func (w *world) callerSeenByBackend() string {
	GinkgoHelper()
	answer, err := testbed.Call(w.ports["http"], "GET /")
	Expect(err).NotTo(HaveOccurred())
	Expect(answer.Backend).To(Equal("v1"))
	return answer.Header.Get("x-forwarded-client-cert")
}

var _ = Describe("mTLS", func() {
	forEachTransport(func(transport string) {
		It("goes on, changes its CA, goes off and on again, and drains nothing", func() {
			w := startWorld(transport, mesh("", ""), "--mtls-soak", "500ms")
			w.startLoads("v1")
			Expect(w.callerSeenByBackend()).To(BeEmpty())

			w.changeMesh(mesh("ca-1", ""))
			Expect(w.callerSeenByBackend()).To(ContainSubstring("URI=spiffe://shop/web"))
			first := w.envoys["v1"].Page("/certs")

			w.changeMesh(mesh("ca-2", ""))
			Expect(w.envoys["v1"].Page("/certs")).NotTo(Equal(first))

			w.changeMesh(mesh("", ""))
			Expect(w.callerSeenByBackend()).To(BeEmpty())

			w.changeMesh(mesh("ca-1", ""))
			Expect(w.callerSeenByBackend()).NotTo(BeEmpty())
			w.expectNoFailure("v1")
		})

		It("renews certificates with the global down", func() {
			w := startWorld(transport, mesh("ca-1", "dpCert: {rotation: {expiration: 8s}}"))
			w.startLoads("v1")
			w.global.Kill()
			first := w.envoys["v1"].Page("/certs")
			const contextUpdates = `ssl_context_update_by_sds`
			// The certificates that the proxies began with run out meanwhile.
			expired := time.Now().Add(9 * time.Second)
			before := w.stat(contextUpdates)
			Eventually(time.Now).Should(BeTemporally(">", expired))
			Expect(w.stat(contextUpdates)).To(BeNumerically(">", before))
			Expect(w.envoys["v1"].Page("/certs")).NotTo(Equal(first))
			w.awaitAnswers("v1")
			w.global.Restart()
			w.expectNoFailure("v1")
		})
	})
})
