// Package mtls_test changes a mesh's mTLS under steady traffic through real Envoys, with no retries.
package mtls_test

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

func TestMutualTLS(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "mtls")
}

var _ = BeforeSuite(bed.Setup)

type plane = testbed.ControlPlane

// patience is for a whole change, in which Envoys may also have to dial their zone again.
const patience = 2 * time.Minute

// The mesh is not the default one, which has a policy of retries.
const (
	mesh      = "shop"
	plainMesh = "{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*']}"
	allowAll  = "{type: MeshTrafficPermission, mesh: shop, name: all, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}"
)

func meshWithCA(name, mode string) string {
	return fmt.Sprintf("{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*'], mtls: {enabledBackend: %s, backends: [{name: %[1]s, type: builtin, mode: %s}]}}", name, mode)
}

func brisk(flags ...string) []string {
	return append([]string{"--mtls-soak", "500ms", "--reconnect-backoff", "100ms", "--max-backoff", "200ms"}, flags...)
}

func statusAt(p *plane) func() (rest.MutualTLS, error) {
	return func() (rest.MutualTLS, error) { return p.Client.MutualTLS(context.Background(), mesh, 0) }
}

// awaitDone returns the terms that a change has led to.
func awaitDone(p *plane) rest.TLSTerms {
	GinkgoHelper()
	p.Kdsctl("mtls", "wait", "-m", mesh, "--timeout", "2m").OK()
	status, err := statusAt(p)()
	Expect(err).NotTo(HaveOccurred())
	return status.InEffect
}

func waitFor(id string, state rest.State) OmegaMatcher {
	return HaveField("WaitingFor", ContainElement(And(HaveField("ID()", id), HaveField("State", state))))
}

// site is a zone with an application behind a proxy, which serves it over HTTP and over TCP, and a proxy that calls.
type site struct {
	*plane
	application *testbed.Backend
	// httpPort and tcpPort are the server's inbounds.
	httpPort, tcpPort int
	server, client    *testbed.Envoy
	// outbounds holds the client's ports by the site that they call, HTTP first.
	outbounds map[string][2]int
}

func newSite(zone *plane) *site {
	return &site{plane: zone, application: testbed.StartBackend(zone.Name), httpPort: bed.Port(), tcpPort: bed.Port(), outbounds: map[string][2]int{}}
}

func (s *site) serverDataplane(labels string) string {
	return fmt.Sprintf(`{type: Dataplane, mesh: shop, name: %s-server, labels: {%s}, networking: {address: 127.0.0.1, inbound: [
		{port: %d, servicePort: %d, tags: {kuma.io/service: %[1]s-http, kuma.io/protocol: http}},
		{port: %[5]d, servicePort: %[4]d, tags: {kuma.io/service: %[1]s-tcp}}]}}`, s.Name, labels, s.httpPort, s.application.Port, s.tcpPort)
}

// start runs the proxies. The client dials the servers of other sites directly,
// so that calls cross zones in plaintext too, which an ingress cannot carry.
func (s *site) start(others ...*site) {
	GinkgoHelper()
	documents, outbounds := []string{s.serverDataplane("")}, []string{}
	for _, callee := range append(others, s) {
		ports := [2]int{bed.Port(), bed.Port()}
		s.outbounds[callee.Name] = ports
		outbounds = append(outbounds, fmt.Sprintf("{port: %d, tags: {kuma.io/service: %s-http}}, {port: %d, tags: {kuma.io/service: %[2]s-tcp}}", ports[0], callee.Name, ports[1]))
		if callee != s {
			documents = append(documents, callee.serverDataplane(api.PresenceLabel+": "+api.PresenceAssumed))
		}
	}
	s.Apply(append(documents, caller("client", outbounds...))...)
	s.server, s.client = bed.Envoy(s.plane, s.Name+"-server", "delta"), bed.Envoy(s.plane, "client", "sotw")
}

func caller(name string, outbounds ...string) string {
	return fmt.Sprintf(`{type: Dataplane, mesh: shop, name: %s, networking: {address: 127.0.0.1,
		inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: %[1]s}}], outbound: [%[4]s]}}`, name, bed.Port(), bed.Port(), strings.Join(outbounds, ", "))
}

func answerAt(port int) func() (testbed.Answer, error) {
	return func() (testbed.Answer, error) { return testbed.Call(port, "GET /") }
}

// takesPlaintext calls the server past the client's proxy.
func (s *site) takesPlaintext() bool {
	answer, err := answerAt(s.httpPort)()
	return err == nil && answer.Backend == s.Name
}

// traffic is the load on some outbounds, by the site that answers.
type traffic map[string][]*testbed.Load

// add starts kept HTTP connections and, so that handshakes never stop, a TCP connection per request.
func (t traffic) add(from, to *site) traffic {
	GinkgoHelper()
	ports := from.outbounds[to.Name]
	for _, port := range ports {
		Eventually(answerAt(port)).Should(HaveField("Backend", to.Name))
	}
	t[to.Name] = append(t[to.Name], testbed.StartLoad(ports[0], "x-delay: 40ms"), testbed.StartLoad(ports[1], "x-delay: 40ms", "Connection: close"))
	return t
}

func between(sites ...*site) traffic {
	GinkgoHelper()
	t := traffic{}
	for _, from := range sites {
		for _, to := range sites {
			t.add(from, to)
		}
	}
	return t
}

func (t traffic) expectFlowing() {
	GinkgoHelper()
	for backend, loads := range t {
		for _, load := range loads {
			load.AwaitAnswers(backend, 4)
		}
	}
}

func (t traffic) expectNoFailure() {
	GinkgoHelper()
	t.expectFlowing()
	for _, loads := range t {
		for _, load := range loads {
			Expect(load.Stop()).To(Succeed())
		}
	}
}
