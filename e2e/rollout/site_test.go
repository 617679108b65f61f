package rollout_test

import (
	"cmp"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// site is a zone with one proxy, which calls its own service.
type site struct {
	*testbed.ControlPlane
	envoy *testbed.Envoy
	port  int
}

func brisk(flags ...string) []string {
	return append(flags, "--reconnect-backoff", "100ms", "--max-backoff", "200ms")
}

func startSite(global *testbed.ControlPlane, name string, flags ...string) *site {
	GinkgoHelper()
	s := &site{ControlPlane: bed.JoinedZone(global, name, brisk(flags...)...), port: bed.Port()}
	s.Apply(fmt.Sprintf(`{type: Dataplane, mesh: shop, name: web, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: web}}],
		inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: web, kuma.io/protocol: http}}]}}`, s.port, bed.Port(), testbed.StartBackend(name).Port))
	s.envoy = bed.Envoy(s.ControlPlane, "web", "delta")
	Eventually(func() (testbed.Answer, error) { return testbed.Call(s.port, "GET /") }).Should(HaveField("Backend", name))
	return s
}

// editionsOf makes one request in each site, and gives the stamps that they got. None shows as "-".
func editionsOf(sites []*site) string {
	GinkgoHelper()
	var seen []string
	for _, s := range sites {
		answer, err := testbed.Call(s.port, "GET /")
		Expect(answer, err).To(HaveField("Status", 200))
		seen = append(seen, cmp.Or(answer.Header.Get("x-edition"), "-"))
	}
	return strings.Join(seen, " ")
}
