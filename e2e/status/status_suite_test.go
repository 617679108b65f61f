// Package status_test holds waits to their word: when one ends well, the next request through real Envoy shows the change.
package status_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestStatus(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "where a change is")
}

var _ = BeforeSuite(bed.Setup)

// site is a zone in which web calls api.
type site struct {
	*testbed.ControlPlane
	web, api *testbed.Envoy
	// port is web's outbound.
	port int
	// server is the Dataplane of api.
	server string
}

func startSite(global *testbed.ControlPlane, name, transport string) *site {
	GinkgoHelper()
	s := &site{port: bed.Port(), ControlPlane: bed.JoinedZone(global, name,
		"--max-backoff", "200ms", "--reconnect-backoff", "100ms", "--mtls-soak", "50ms", "--cluster-linger", "200ms", "--proxy-grace", "5m")}
	s.server = server("api", inbound("api", name))
	s.Apply(s.server, fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1,
		inbound: [%s], outbound: [{port: %d, tags: {kuma.io/service: api}}]}}`, inbound("web", "web"), s.port))
	s.api, s.web = bed.Envoy(s.ControlPlane, "api", transport), bed.Envoy(s.ControlPlane, "web", transport)
	return s
}

// inbound starts an application that calls itself backend.
func inbound(service, backend string) string {
	return fmt.Sprintf("{port: %d, servicePort: %d, tags: {kuma.io/service: %s, kuma.io/protocol: http}}", bed.Port(), testbed.StartBackend(backend).Port, service)
}

func server(name string, inbounds ...string) string {
	return fmt.Sprintf("{type: Dataplane, name: %s, networking: {address: 127.0.0.1, inbound: [%s]}}", name, strings.Join(inbounds, ", "))
}

// stamp makes web set a header on its calls.
func stamp[V int | string](value V) string {
	return fmt.Sprintf(`{type: MeshHTTPRoute, name: stamp, spec: {targetRef: {kind: MeshSubset, tags: {kuma.io/service: web}},
		to: [{targetRef: {kind: MeshService, name: api}, rules: [{matches: [{path: {type: PathPrefix, value: /}}],
		default: {filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-stamp, value: "%v"}]}}]}}]}]}}`, value)
}

// call makes one request on a new connection.
func (s *site) call() testbed.Answer {
	GinkgoHelper()
	answer, err := testbed.Call(s.port, "GET /")
	Expect(answer, err).To(HaveField("Status", 200))
	return answer
}

func (s *site) stamp() string {
	GinkgoHelper()
	return s.call().Header.Get("x-stamp")
}

// slowInbound concerns api alone.
func slowInbound(seconds int) string {
	return fmt.Sprintf("{type: MeshTimeout, name: inbound, spec: {targetRef: {kind: MeshSubset, tags: {kuma.io/service: api}}, rules: [{default: {connectionTimeout: %ds}}]}}", seconds)
}

func wait(server *testbed.ControlPlane, revision api.Revision) rest.Progress {
	GinkgoHelper()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	progress, err := server.Client.Wait(ctx, rest.ProgressQuery{Revision: revision}, nil)
	Expect(err).NotTo(HaveOccurred(), "%+v", progress)
	return progress
}

func beLive() OmegaMatcher { return HaveField("State", rest.Synced) }

func applyArguments(document string, flags ...string) []string {
	return append([]string{"apply", "--wait", "-f", testbed.File("change.yaml", document)}, flags...)
}

func applyAndWait(server *testbed.ControlPlane, document string, flags ...string) testbed.Result {
	GinkgoHelper()
	return server.Kdsctl(applyArguments(document, flags...)...)
}

func inBackground(server *testbed.ControlPlane, args ...string) *testbed.Process {
	GinkgoHelper()
	return bed.Start("kdsctl", nil, append([]string{"--api", server.URL}, args...)...)
}

func exit(code int, patterns ...string) OmegaMatcher { return testbed.Exit(code, patterns...) }
