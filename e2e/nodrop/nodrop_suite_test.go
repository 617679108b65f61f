// Package nodrop_test changes things under steady HTTP/1.1, HTTP/2, gRPC and
// long-lived TCP traffic, with no retries, and lets no request fail.
package nodrop_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestNoDrop(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "no dropped request")
}

var _ = BeforeSuite(bed.Setup)

const allowAll = "{type: MeshTrafficPermission, name: all, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}"

// mesh has no default policies, so nothing is retried. An empty backend means no mTLS.
func mesh(backend, settings string) string {
	mtls := ""
	if backend != "" {
		mtls = fmt.Sprintf(", mtls: {enabledBackend: %s, backends: [{name: %[1]s, type: builtin, %s}]}", backend, settings)
	}
	return "{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*']" + mtls + "}"
}

// inShop moves a document to the mesh of these specs.
func inShop(document string) string { return "{mesh: shop, " + strings.TrimPrefix(document, "{") }

func protocols() []string { return []string{"http", "http2", "grpc", "tcp"} }

// world is a global, and a zone in which web calls one service per protocol, each through a sidecar.
type world struct {
	global, zone *testbed.ControlPlane
	transport    string
	// ports are those of web's outbounds, by protocol.
	ports  map[string]int
	envoys map[string]*testbed.Envoy
	loads  map[string]*testbed.Load
}

func startWorld(transport, meshDocument string, zoneFlags ...string) *world {
	GinkgoHelper()
	w := &world{global: bed.Global(), transport: transport, ports: map[string]int{}, envoys: map[string]*testbed.Envoy{}}
	w.global.Apply(meshDocument, inShop(allowAll))
	w.zone = bed.JoinedZone(w.global, "east", append([]string{"--cluster-linger", "500ms"}, zoneFlags...)...)
	w.startServer("v1", "api")
	var outbounds []string
	for _, protocol := range protocols() {
		w.ports[protocol] = bed.Port()
		outbounds = append(outbounds, fmt.Sprintf("{port: %d, tags: {kuma.io/service: api-%s}}", w.ports[protocol], protocol))
	}
	w.zone.Apply(fmt.Sprintf(`{type: Dataplane, mesh: shop, name: web, networking: {address: 127.0.0.1,
		inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: web, team: front}}], outbound: [%s]}}`, bed.Port(), bed.Port(), strings.Join(outbounds, ", ")))
	w.envoys["web"] = bed.Envoy(w.zone, "web", transport)
	w.settle()
	return w
}

// server is a Dataplane with the services <prefix>-<protocol>, and starts their applications, which answer with its name.
func server(name, prefix string) string {
	web := testbed.StartBackend(name).Port
	applications := map[string]int{"http": web, "http2": web, "grpc": testbed.StartGRPCBackend(name), "tcp": testbed.StartTCPBackend(name)}
	var inbounds []string
	for _, protocol := range protocols() {
		inbounds = append(inbounds, fmt.Sprintf("{port: %d, servicePort: %d, tags: {kuma.io/service: %s-%s, kuma.io/protocol: %[4]s}}",
			bed.Port(), applications[protocol], prefix, protocol))
	}
	return fmt.Sprintf("{type: Dataplane, mesh: shop, name: %s, networking: {address: 127.0.0.1, inbound: [%s]}}", name, strings.Join(inbounds, ", "))
}

func (w *world) startServer(name, prefix string) {
	GinkgoHelper()
	w.zone.Apply(server(name, prefix))
	w.envoys[name] = bed.Envoy(w.zone, name, w.transport)
}

func (w *world) delete(from *testbed.ControlPlane, typ api.Type, name string) {
	GinkgoHelper()
	Expect(from.Client.Delete(context.Background(), api.Key{Type: typ, Mesh: "shop", Name: name})).Error().NotTo(HaveOccurred())
}

func (w *world) settle() {
	GinkgoHelper()
	w.zone.Settle(w.global)
}

// apply writes to the global, and waits until every proxy has acknowledged it.
func (w *world) apply(documents ...string) {
	GinkgoHelper()
	for i, document := range documents {
		documents[i] = inShop(document)
	}
	w.global.Apply(documents...)
	w.settle()
}

func (w *world) startLoads(backend string) {
	GinkgoHelper()
	w.loads = map[string]*testbed.Load{
		"http": testbed.StartHTTPLoad(w.ports["http"], false), "http2": testbed.StartHTTPLoad(w.ports["http2"], true),
		"grpc": testbed.StartGRPCLoad(w.ports["grpc"]), "tcp": testbed.StartTCPLoad(w.ports["tcp"]),
	}
	w.awaitAnswers(backend)
}

func (w *world) awaitAnswers(backend string) {
	GinkgoHelper()
	for _, load := range w.loads {
		load.AwaitAnswers(backend, 5)
	}
	if load := w.loads["tcp"]; load != nil {
		load.AwaitAnswers("kept", 2)
	}
}

// stat sums over all Envoys that run.
func (w *world) stat(pattern string) (sum float64) {
	GinkgoHelper()
	for _, envoy := range w.envoys {
		if !envoy.HasExited() {
			sum += envoy.Stat(pattern)
		}
	}
	return sum
}

// expectNoFailure first outlasts any drain, which would cut what is open at its end.
func (w *world) expectNoFailure(backend string) {
	GinkgoHelper()
	w.settle()
	Eventually(func() float64 { return w.stat("^listener_manager.total_(filter_chains|listeners)_draining") }).Should(BeZero())
	w.awaitAnswers(backend)
	for protocol, load := range w.loads {
		Expect(load.Stop()).To(Succeed(), protocol)
	}
	Expect(w.stat("upstream_rq_retry|update_rejected")).To(BeZero())
}

func forEachTransport(specs func(transport string)) {
	for _, transport := range []string{"delta", "sotw"} {
		Context("over "+transport, func() { specs(transport) })
	}
}
