package transports_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestTransports(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "transports")
}

var _ = BeforeSuite(bed.Setup)

// server is a Dataplane of a service. With servicePort 0 callers reach the application directly, and it needs no Envoy.
func server(name, service, protocol string, port, servicePort int) string {
	return fmt.Sprintf(`{type: Dataplane, name: %s, networking: {address: 127.0.0.1, inbound: [
		{port: %d, servicePort: %d, tags: {kuma.io/service: %s, kuma.io/protocol: %s, version: %[1]s}}]}}`, name, port, servicePort, service, protocol)
}

// caller is a Dataplane with one outbound.
func caller(name string, port int, service string) string {
	return fmt.Sprintf(`{type: Dataplane, name: %s, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: %s}}]}}`, name, port, service)
}

func routeTo(version string) string {
	return `{type: MeshHTTPRoute, name: shift, spec: {to: [{targetRef: {kind: MeshService, name: backend}, rules: [{matches: [{path: {type: PathPrefix, value: /}}],
		default: {backendRefs: [{kind: MeshServiceSubset, name: backend, tags: {version: ` + version + `}}]}}]}]}}`
}

func answerAt(port int) func() (testbed.Answer, error) {
	return func() (testbed.Answer, error) { return testbed.Call(port, "GET /") }
}

func from(backend string) OmegaMatcher { return HaveField("Backend", backend) }

// run starts `kdsctl proxy run`.
func run(zone *testbed.ControlPlane, resource string, flags ...string) *testbed.Process {
	GinkgoHelper()
	return bed.Start("kdsctl", []string{"TMPDIR=" + GinkgoT().TempDir()},
		append([]string{"--api", zone.URL, "proxy", "run", "-f", testbed.File("proxy.yaml", resource)}, flags...)...)
}
