package mtls_test

import (
	"context"
	"fmt"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

var _ = Describe("who is behind a revision, asked of the global", Ordered, func() {
	var (
		global *plane
		east   *site
	)
	BeforeAll(func() {
		global = bed.Global()
		global.Apply(plainMesh)
		east = newSite(bed.JoinedZone(global, "east", brisk("--proxy-grace", "1s")...))
		east.start()
		east.Apply(caller("never-started"))
	})
	behind := func(revision api.Revision, timeout time.Duration) func() ([]rest.Proxy, error) {
		return func() ([]rest.Proxy, error) {
			return global.Client.ProxiesBehind(context.Background(), revision, timeout)
		}
	}
	only := func(name string, state rest.State) OmegaMatcher {
		return ConsistOf(And(HaveField("Zone", "east"), HaveField("Name", name), HaveField("State", state)))
	}
	mark := func(value string) api.Revision {
		return global.Apply(fmt.Sprintf(`{type: MeshHTTPRoute, mesh: shop, name: mark, spec: {to: [{targetRef: {kind: MeshService, name: east-http}, rules: [{matches: [{path: {type: PathPrefix, value: /}}],
			default: {filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-mark, value: %s}]}}]}}]}]}}`, value))
	}
	expectMark := func(value string) {
		GinkgoHelper()
		Expect(east.client.Page("/config_dump")).To(ContainSubstring(value))
	}

	It("is nobody once the proxies have it, and the idle zone then says nothing", func() {
		Expect(behind(mark("mark-one"), time.Minute)()).To(BeEmpty())
		expectMark("mark-one")
		reports := func() float64 { return global.Metric("kds_watermarks_total") }
		Consistently(reports).WithTimeout(time.Second).Should(Equal(reports()))
	})

	It("is a proxy that does not answer, for a deletion too, but not for what came before", func() {
		before := global.Revision()
		Expect(behind(before, time.Minute)()).To(BeEmpty())
		east.client.Signal(syscall.SIGSTOP)
		global.Kdsctl("delete", "meshhttproute", "mark", "-m", mesh).OK()
		Eventually(behind(global.Revision(), 0)).Should(only("client", rest.Pending))
		Expect(behind(before, 0)()).To(BeEmpty())
		east.client.Signal(syscall.SIGCONT)
		Expect(behind(global.Revision(), time.Minute)()).To(BeEmpty())
		Expect(east.client.Page("/config_dump")).NotTo(ContainSubstring("mark-one"))
	})

	It("is the offline zone, and after its restart the proxy that is not back", func() {
		east.client.Signal(syscall.SIGSTOP)
		east.Kill()
		revision := mark("mark-two")
		Eventually(behind(revision, 0)).Should(only("", rest.Offline))
		east.Restart()
		Eventually(func() ([]rest.Proxy, error) {
			proxies, err := behind(revision, 0)()
			Expect(proxies).NotTo(BeEmpty())
			return proxies, err
		}).WithTimeout(patience).Should(only("client", rest.Offline))
		east.client.Signal(syscall.SIGCONT)
		Expect(behind(revision, patience)()).To(BeEmpty())
		expectMark("mark-two")
	})

	It("is not a dead proxy that the zone has given up", func(ctx SpecContext) {
		east.client.Kill()
		Expect(behind(mark("mark-three"), time.Minute)()).To(BeEmpty())
		Expect(east.Client.Get(ctx, api.Key{Type: api.DataplaneType, Mesh: mesh, Name: "client"})).To(
			HaveField("Labels", HaveKeyWithValue(api.PresenceLabel, api.PresenceLost)))
	})
})
