package nodrop_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

// shiftTo sends what web asks of api-<protocol> to <prefix>-<protocol>.
func shiftTo(prefix string) []string {
	var http []string
	for _, protocol := range []string{"http", "http2", "grpc"} {
		http = append(http, fmt.Sprintf(`{targetRef: {kind: MeshService, name: api-%s}, rules: [{matches: [{path: {type: PathPrefix, value: /}}],
			default: {backendRefs: [{kind: MeshService, name: %s-%[1]s}]}}]}`, protocol, prefix))
	}
	return []string{
		"{type: MeshHTTPRoute, name: shift, spec: {to: [" + strings.Join(http, ", ") + "]}}",
		"{type: MeshTCPRoute, name: shift, spec: {to: [{targetRef: {kind: MeshService, name: api-tcp}, rules: [{default: {backendRefs: [{kind: MeshService, name: " + prefix + "-tcp}]}}]}]}}",
	}
}

func (w *world) clusters() string { return w.envoys["web"].Page("/clusters") }

var _ = Describe("under steady traffic", func() {
	forEachTransport(func(transport string) {
		It("shifts to a new service, and deletes the old", func() {
			w := startWorld(transport, mesh("ca-1", ""))
			w.startLoads("v1")
			w.startServer("v2", "next")
			w.apply(shiftTo("next")...)
			w.delete(w.zone, api.DataplaneType, "v1")
			w.awaitAnswers("v2")
			Eventually(w.clusters).ShouldNot(ContainSubstring("service:api-"))
			w.expectNoFailure("v2")
			Expect(w.stat("^listener_manager.listener_(modified|in_place_updated)")).To(BeZero())
		})

		It("takes new endpoints only once they listen, and lets old ones go", func() {
			w := startWorld(transport, mesh("ca-1", ""))
			w.startLoads("v1")
			for _, turn := range [][2]string{{"v1", "v2"}, {"v2", "v3"}, {"v3", "v4"}} {
				old, next := turn[0], turn[1]
				w.zone.Apply(server(next, "api"))
				w.settle()
				w.awaitAnswers(old)
				w.envoys[next] = bed.Envoy(w.zone, next, transport)
				w.awaitAnswers(next)
				w.delete(w.zone, api.DataplaneType, old)
			}
			w.expectNoFailure("v4")
		})

		It("goes on with a shift that a crash of the zone has cut short", func() {
			w := startWorld(transport, mesh("ca-1", ""))
			w.startServer("v2", "next")
			w.startLoads("v1")
			w.envoys["web"].Signal(syscall.SIGSTOP)
			for _, route := range shiftTo("next") {
				w.zone.Apply(inShop(route))
			}
			Expect(w.zone.Client.ProxiesBehind(context.Background(), w.zone.Revision(), 200*time.Millisecond)).To(ContainElement(HaveField("Name", "web")))
			w.zone.Kill()
			// It now reads the new clusters, and finds nobody to ask for their endpoints.
			w.envoys["web"].Signal(syscall.SIGCONT)
			Eventually(func() float64 { return w.envoys["web"].Stat("^control_plane.connected_state") }).Should(BeZero())
			w.awaitAnswers("v1")
			w.zone.Restart()
			w.awaitAnswers("v2")
			Eventually(w.zone.Proxy("v1")).Should(HaveField("State", rest.Synced))
			Eventually(w.clusters).ShouldNot(ContainSubstring("service:api-"))
			w.expectNoFailure("v2")
		})
	})
})
