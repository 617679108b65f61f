package e2e_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestE2E(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "e2e")
}

var _ = BeforeSuite(bed.Setup)

// bootstrapClusters are the zone and Envoy's own admin port.
const bootstrapClusters = 2

const meshWithServices = "{type: Mesh, name: default, meshServices: {mode: Exclusive}}"

// server is a Dataplane of a service. With servicePort 0 callers reach the application directly, and it needs no Envoy.
func server(name, service, protocol string, port, servicePort int) string {
	return fmt.Sprintf(`{type: Dataplane, name: %s, labels: {app: %s}, networking: {address: 127.0.0.1, inbound: [
		{port: %d, servicePort: %d, tags: {kuma.io/service: %[2]s, kuma.io/protocol: %[5]s, version: %[1]s}}]}}`, name, service, port, servicePort, protocol)
}

// caller is a Dataplane with one outbound, by service tag.
func caller(name string, port int, service string) string {
	return fmt.Sprintf(`{type: Dataplane, name: %s, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: %s}}]}}`, name, port, service)
}

// routeWith is a MeshHTTPRoute for calls to the service tag "backend".
func routeWith(name, rules string) string {
	return fmt.Sprintf(`{type: MeshHTTPRoute, name: %s, spec: {to: [{targetRef: {kind: MeshService, name: backend}, rules: [%s]}]}}`, name, rules)
}

func version(name string) string {
	return "{kind: MeshServiceSubset, name: backend, tags: {version: " + name + "}}"
}

func routeTo(name string) string {
	return routeWith("shift", "{matches: [{path: {type: PathPrefix, value: /}}], default: {backendRefs: ["+version(name)+"]}}")
}

// site is a zone in which web calls backend, whose versions v1 and v2 answer with their names.
type site struct {
	*testbed.ControlPlane
	web      *testbed.Envoy
	port     int
	backends map[string]*testbed.Backend
}

func startSite(global *testbed.ControlPlane, name, transport string, flags ...string) *site {
	GinkgoHelper()
	s := &site{ControlPlane: bed.JoinedZone(global, name, flags...), port: bed.Port(), backends: map[string]*testbed.Backend{}}
	for _, version := range []string{"v1", "v2"} {
		s.backends[version] = testbed.StartBackend(version)
		s.Apply(server(version, "backend", "http", s.backends[version].Port, 0))
	}
	s.Apply(caller("web", s.port, "backend"))
	s.web = bed.Envoy(s.ControlPlane, "web", transport)
	return s
}

// call makes one request that must get some answer.
func call(port int, target string, headers ...string) testbed.Answer {
	GinkgoHelper()
	answer, err := testbed.Call(port, target, headers...)
	Expect(err).NotTo(HaveOccurred())
	return answer
}

// answerAt is for Eventually: an ACK means that Envoy has queued a change to its workers, not that they have applied it.
func answerAt(port int, target string, headers ...string) func() (testbed.Answer, error) {
	return func() (testbed.Answer, error) { return testbed.Call(port, target, headers...) }
}

func from(backend string) OmegaMatcher { return HaveField("Backend", backend) }

func forEachTransport(specs func(transport string)) {
	for _, transport := range []string{"delta", "sotw"} {
		Context("over "+transport, func() { specs(transport) })
	}
}
