package crosszone_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestCrossZone(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "crosszone")
}

var _ = BeforeSuite(bed.Setup)

const mutualTLS = `mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}`

// shortConnections lets callers see soon what an ingress or egress picks for a new connection.
const shortConnections = `{type: MeshTimeout, mesh: a, name: short, spec: {to: [{targetRef: {kind: Mesh}, default: {http: {maxConnectionDuration: 50ms}}}]}}`

// mesh has no default policies, so no request is retried.
func mesh(name string, settings ...string) string {
	return fmt.Sprintf(`{type: Mesh, name: %s, skipCreatingInitialPolicies: ['*'], meshServices: {mode: Everywhere}, %s}`, name, strings.Join(settings, ", "))
}

func allowAll(mesh string) string {
	return `{type: MeshTrafficPermission, mesh: ` + mesh + `, name: all, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}`
}

// zone is a zone with the global that it has joined.
type zone struct {
	*testbed.ControlPlane
	global *testbed.ControlPlane
}

func join(global *testbed.ControlPlane, name string, flags ...string) zone {
	GinkgoHelper()
	return zone{bed.JoinedZone(global, name, flags...), global}
}

// run registers a proxy and starts its Envoy.
func (z zone) run(name, resource string) *testbed.Envoy {
	GinkgoHelper()
	z.Settle(z.global)
	z.Apply(resource)
	return bed.Envoy(z.ControlPlane, name, "delta")
}

func ingressAt(name string, port, advertisedPort int) string {
	return fmt.Sprintf(`{type: ZoneIngress, name: %s, networking: {address: 127.0.0.1, port: %d, advertisedAddress: 127.0.0.1, advertisedPort: %d}}`, name, port, advertisedPort)
}

func (z zone) ingress(name string) *testbed.Envoy {
	GinkgoHelper()
	port := bed.Port()
	return z.run(name, ingressAt(name, port, port))
}

func (z zone) egress() *testbed.Envoy {
	GinkgoHelper()
	return z.run("egress", fmt.Sprintf(`{type: ZoneEgress, name: egress, networking: {address: 127.0.0.1, port: %d}}`, bed.Port()))
}

// instance is one inbound, whose application answers with name.
func instance(name, service string, tags ...string) string {
	return fmt.Sprintf(`{port: %d, servicePort: %d, name: http, tags: {kuma.io/service: %s, kuma.io/protocol: http, %s}}`,
		bed.Port(), testbed.StartBackend(name).Port, service, strings.Join(tags, ", "))
}

func server(mesh, name string, instances ...string) string {
	return fmt.Sprintf(`{type: Dataplane, mesh: %s, name: %s, networking: {address: 127.0.0.1, inbound: [%s]}}`, mesh, name, strings.Join(instances, ", "))
}

// meshService has the port 80, which leads to the inbounds with a tag.
func meshService(mesh, name, tag string) string {
	return fmt.Sprintf(`{type: MeshService, mesh: %s, name: %s, labels: {app: %[2]s}, spec: {selector: {dataplaneTags: {%s}},
		ports: [{port: 80, targetPort: http, appProtocol: http}]}}`, mesh, name, tag)
}

func multiZoneService(mesh, name string) string {
	return fmt.Sprintf(`{type: MeshMultiZoneService, mesh: %s, name: %s, spec: {selector: {meshService: {matchLabels: {app: %[2]s}}}, ports: [{port: 80, appProtocol: http}]}}`, mesh, name)
}

// caller is a proxy with outbounds, whose ports it knows by a word.
type caller struct {
	*testbed.Envoy
	ports map[string]int
}

// call starts a caller. Each outbound is given as all but its port.
func (z zone) call(mesh, name string, outbounds map[string]string, tags ...string) caller {
	GinkgoHelper()
	c := caller{ports: map[string]int{}}
	var written []string
	for word, outbound := range outbounds {
		c.ports[word] = bed.Port()
		written = append(written, fmt.Sprintf(`{port: %d, %s}`, c.ports[word], outbound))
	}
	c.Envoy = z.run(name, fmt.Sprintf(`{type: Dataplane, mesh: %s, name: %s, networking: {address: 127.0.0.1, inbound: [%s], outbound: [%s]}}`,
		mesh, name, instance(name, name, tags...), strings.Join(written, ", ")))
	return c
}

func byTag(service string, tags ...string) string {
	return fmt.Sprintf(`tags: {kuma.io/service: %s, %s}`, service, strings.Join(tags, ", "))
}

func inZone(name, zone string) string {
	return fmt.Sprintf(`backendRef: {kind: MeshService, labels: {kuma.io/display-name: %s, kuma.io/zone: %s}, port: 80}`, name, zone)
}

func multiZone(name string) string {
	return `backendRef: {kind: MeshMultiZoneService, name: ` + name + `, port: 80}`
}

// answer gives the name of the backend that answers, or else what went wrong.
func (c caller) answer(word string) func() string {
	return func() string {
		switch answer, err := testbed.Call(c.ports[word], "GET /"); {
		case err != nil:
			return "error"
		case answer.Status != 200:
			return fmt.Sprint(answer.Status)
		default:
			return answer.Backend
		}
	}
}

// tally counts the answers to some requests.
func (c caller) tally(word string, requests int) func() map[string]int {
	return func() map[string]int {
		counts := map[string]int{}
		for range requests {
			counts[c.answer(word)()]++
		}
		return counts
	}
}

func only(backend string) OmegaMatcher { return And(HaveLen(1), HaveKey(backend)) }

// finish ends a load, none of whose requests may have failed or been repeated.
func (c caller) finish(load *testbed.Load) {
	GinkgoHelper()
	Expect(load.Stop()).To(Succeed())
	Expect(c.Stat(`upstream_rq_retry`)).To(BeZero())
}

func hasProblem(text string) OmegaMatcher {
	return HaveField("Problems", ContainElement(ContainSubstring(text)))
}

func (z zone) ingressSpec(name string) func() *meshpb.ZoneIngress {
	return func() *meshpb.ZoneIngress {
		for _, r := range z.List(api.ZoneIngressType) {
			if r.DisplayName() == name {
				return r.Spec.(*meshpb.ZoneIngress)
			}
		}
		return nil
	}
}

// offered lists the service tags that a zone knows an ingress to have.
func (z zone) offered(ingress string) func() []string {
	return func() []string {
		var services []string
		for _, service := range z.ingressSpec(ingress)().GetAvailableServices() {
			services = append(services, service.GetTags()[meshpb.ServiceTag])
		}
		return services
	}
}

func remove(from *testbed.ControlPlane, typ api.Type, mesh, name string) {
	GinkgoHelper()
	_, err := from.Client.Delete(context.Background(), api.Key{Type: typ, Mesh: mesh, Name: name})
	Expect(err).NotTo(HaveOccurred())
}

func isSynced() OmegaMatcher { return HaveField("State", rest.Synced) }
