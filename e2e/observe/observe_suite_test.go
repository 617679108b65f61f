// Package observe_test sends requests through real Envoys, and reads what they log, trace and count, and how patches change them.
package observe_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestObserve(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "observe")
}

var _ = BeforeSuite(bed.Setup)

// mesh is a zone with mTLS in which web calls backend over HTTP, and db over TCP.
type mesh struct {
	zone         *testbed.ControlPlane
	web, backend *testbed.Envoy
	// toBackend and toDB are web's outbounds, and inbound is backend's HTTP port.
	toBackend, toDB, inbound int
	application              *testbed.Backend
	secure                   *collector
}

func startMesh() *mesh {
	GinkgoHelper()
	m := &mesh{secure: startSecureCollector(), zone: bed.Zone("east"), toBackend: bed.Port(), toDB: bed.Port(), inbound: bed.Port(), application: testbed.StartBackend("backend")}
	m.zone.Apply(`{type: Mesh, name: shop, skipCreatingInitialPolicies: ["*"],
		mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin, mode: PERMISSIVE}]}}`,
		policy("MeshTrafficPermission", "all", `from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]`),
		fmt.Sprintf(`{type: Dataplane, mesh: shop, name: backend, labels: {app: backend}, networking: {address: 127.0.0.1, inbound: [
			{port: %d, servicePort: %d, tags: {kuma.io/service: backend, kuma.io/protocol: http}},
			{port: %d, servicePort: %[2]d, tags: {kuma.io/service: db}}]}}`, m.inbound, m.application.Port, bed.Port()),
		fmt.Sprintf(`{type: Dataplane, mesh: shop, name: web, labels: {app: web, kuma.io/workload: site}, networking: {address: 127.0.0.1,
			inbound: [{port: %d, tags: {kuma.io/service: web}}],
			outbound: [{port: %d, tags: {kuma.io/service: backend}}, {port: %d, tags: {kuma.io/service: db}}]}}`, bed.Port(), m.toBackend, m.toDB))
	m.backend, m.web = bed.Envoy(m.zone, "backend", "delta"), bed.Envoy(m.zone, "web", "sotw")
	Eventually(func() (testbed.Answer, error) { return testbed.Call(m.toBackend, "GET /") }).Should(HaveField("Status", http.StatusOK))
	return m
}

func policy(typ api.Type, name, spec string) string {
	return fmt.Sprintf("{type: %s, mesh: shop, name: %s, spec: {%s}}", typ, name, strings.Join(strings.Fields(spec), " "))
}

func on(app string) string { return "targetRef: {kind: Dataplane, labels: {app: " + app + "}}, " }

// apply returns once the policy is in force on every connection, and deletes it after the spec.
func (m *mesh) apply(typ api.Type, name, spec string) {
	GinkgoHelper()
	m.write(typ, name, spec)
	m.settle()
}

func (m *mesh) write(typ api.Type, name, spec string) {
	GinkgoHelper()
	key := api.Key{Type: typ, Mesh: "shop", Name: name}
	if _, err := m.zone.Client.Get(context.Background(), key); err != nil {
		DeferCleanup(func() {
			Expect(m.zone.Client.Delete(context.Background(), key)).Error().NotTo(HaveOccurred())
			m.settle()
		})
	}
	m.zone.Apply(policy(typ, name, spec))
}

func (m *mesh) settle() {
	GinkgoHelper()
	for name, envoy := range map[string]*testbed.Envoy{"web": m.web, "backend": m.backend} {
		Eventually(func() ([]rest.Proxy, error) {
			return m.zone.Client.ProxiesBehind(context.Background(), m.zone.Revision(), 0)
		}).Should(BeEmpty())
		Eventually(m.zone.Proxy(name)).Should(HaveField("State", rest.Synced))
		Eventually(envoy.Stat).WithArguments(`^listener_manager.total_(listeners_warming|listeners_draining|filter_chains_draining)`).Should(BeZero())
	}
}

// listenerEdits counts those that drain.
func (m *mesh) listenerEdits() float64 {
	const edits = `^listener_manager.listener_(modified|removed)`
	return m.web.Stat(edits) + m.backend.Stat(edits)
}

func call(port int, target string, headers ...string) testbed.Answer {
	GinkgoHelper()
	answer, err := testbed.Call(port, target, headers...)
	Expect(err).NotTo(HaveOccurred())
	return answer
}

// keptConnection returns a function that makes a request on one and the same connection.
func keptConnection(port int) func() {
	GinkgoHelper()
	connection, err := net.Dial("tcp", testbed.Loopback(port))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(connection.Close)
	reader := bufio.NewReader(connection)
	use := func() {
		GinkgoHelper()
		Expect(fmt.Fprint(connection, "HEAD /kept HTTP/1.1\r\nHost: kept\r\n\r\n")).Error().NotTo(HaveOccurred())
		response, err := http.ReadResponse(reader, &http.Request{Method: http.MethodHead})
		Expect(response, err).To(And(HaveHTTPStatus(http.StatusOK), HaveField("Close", false)))
		Expect(response.Body.Close()).To(Succeed())
	}
	use()
	return use
}
