// Package policies_test shows each traffic policy at work, by requests through real Envoy.
package policies_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestPolicies(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "traffic policies")
}

var _ = BeforeSuite(bed.Setup)

const (
	plaintextMesh = "{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*']}"
	mtlsMesh      = "{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*'], mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}"
	allowAll      = "{type: MeshTrafficPermission, mesh: shop, name: all, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}"
)

// site is a zone by itself. Each spec adds services of its own to the proxies that run there.
type site struct {
	*testbed.ControlPlane
	web *sidecar
}

// sidecar is a Dataplane and its Envoy.
type sidecar struct {
	*testbed.Envoy
	site                *site
	name                string
	inbounds, outbounds []string
}

func startSite(documents ...string) *site {
	GinkgoHelper()
	s := &site{ControlPlane: bed.Zone("east", "--cluster-linger", "500ms")}
	s.Apply(documents...)
	s.web = s.startSidecar("web", "team: front")
	return s
}

// startSidecar starts a proxy that has its name as a service tag, and more tags.
func (s *site) startSidecar(name, tags string) *sidecar {
	GinkgoHelper()
	p := &sidecar{site: s, name: name}
	p.inbounds = []string{fmt.Sprintf("{port: %d, servicePort: %d, tags: {kuma.io/service: %s, %s}}", bed.Port(), bed.Port(), name, tags)}
	s.Apply(p.document())
	p.Envoy = bed.Envoy(s.ControlPlane, name, "delta")
	return p
}

func (p *sidecar) document() string {
	return fmt.Sprintf("{type: Dataplane, mesh: shop, name: %s, networking: {address: 127.0.0.1, inbound: [%s], outbound: [%s]}}",
		p.name, strings.Join(p.inbounds, ", "), strings.Join(p.outbounds, ", "))
}

// calls adds an outbound, in one write with the documents, and returns its port.
func (p *sidecar) calls(service string, documents ...string) int {
	GinkgoHelper()
	port := bed.Port()
	p.outbounds = append(p.outbounds, fmt.Sprintf("{port: %d, tags: {kuma.io/service: %s}}", port, service))
	p.site.apply(append(documents, p.document())...)
	return port
}

// serves adds an inbound in front of an application, in one write with the documents, and returns its port.
func (p *sidecar) serves(service, protocol string, application int, documents ...string) int {
	GinkgoHelper()
	port := bed.Port()
	p.inbounds = append(p.inbounds, fmt.Sprintf("{name: %s, port: %d, servicePort: %d, tags: {kuma.io/service: %[1]s, kuma.io/protocol: %[4]s}}", service, port, application, protocol))
	p.site.apply(append(documents, p.document())...)
	return port
}

// clusterStat is a statistic of the clusters of a service.
func (p *sidecar) clusterStat(service, name string) func() float64 {
	return func() float64 { return p.Stat(`^cluster\.[a-z2]+_service_` + service + `\.` + name) }
}

// apply waits until every proxy has acknowledged the documents.
func (s *site) apply(documents ...string) {
	GinkgoHelper()
	Expect(s.Client.ProxiesBehind(context.Background(), s.Apply(documents...), 30*time.Second)).To(BeEmpty())
}

func (s *site) delete(typ api.Type, name string) {
	GinkgoHelper()
	Expect(s.Client.Delete(context.Background(), api.Key{Type: typ, Mesh: "shop", Name: name})).Error().NotTo(HaveOccurred())
}

// instances is a Dataplane whose applications callers reach directly. They are tagged version: v1, v2 and so on.
func instances(service, protocol string, ports ...int) string {
	var inbounds []string
	for i, port := range ports {
		inbounds = append(inbounds, fmt.Sprintf("{port: %d, tags: {kuma.io/service: %s, kuma.io/protocol: %s, version: v%d}}", port, service, protocol, i+1))
	}
	return fmt.Sprintf("{type: Dataplane, mesh: shop, name: %s, networking: {address: 127.0.0.1, inbound: [%s]}}", service, strings.Join(inbounds, ", "))
}

// to is a policy for the calls to a service, and is named after that.
func to(typ api.Type, service, settings string) string {
	return fmt.Sprintf("{type: %s, mesh: shop, name: %s, spec: {to: [{targetRef: {kind: MeshService, name: %[2]s}, default: {%[3]s}}]}}", typ, service, settings)
}

// on is a policy for the inbounds of a service, and is named after that.
func on(typ api.Type, service, lists string) string {
	return fmt.Sprintf("{type: %s, mesh: shop, name: %s, spec: {targetRef: {kind: Dataplane, sectionName: %[2]s}, %[3]s}}", typ, service, lists)
}

// onRoute is a MeshHTTPRoute for the path /route of a service, with a policy for that route alone.
func onRoute(typ api.Type, service, settings string) string {
	return fmt.Sprintf(`{type: MeshHTTPRoute, mesh: shop, name: %[2]s, spec: {to: [{targetRef: {kind: MeshService, name: %[2]s},
		rules: [{matches: [{path: {type: Exact, value: /route}}], default: {backendRefs: [{kind: MeshService, name: %[2]s}]}}]}]}}`+"\n---\n"+
		"{type: %[1]s, mesh: shop, name: %[2]s-route, spec: {to: [{targetRef: {kind: MeshHTTPRoute, name: %[2]s}, default: {%[3]s}}]}}", typ, service, settings)
}

// call makes one request that must get some answer.
func call(port int, target string, headers ...string) testbed.Answer {
	GinkgoHelper()
	answer, err := testbed.Call(port, target, headers...)
	Expect(err).NotTo(HaveOccurred())
	return answer
}

// tally counts the results of n calls.
func tally[R comparable](n int, result func() R) map[R]int {
	counts := map[R]int{}
	for range n {
		counts[result()]++
	}
	return counts
}

func statusOf(port int, headers ...string) func() int {
	return func() int { return call(port, "GET /", headers...).Status }
}

// backendOf gives "" for a request that fails.
func backendOf(port int, target string, headers ...string) func() string {
	return func() string { return call(port, target, headers...).Backend }
}

// tcpBackendOf gives "" for a connection that fails.
func tcpBackendOf(port int) func() string {
	return func() string {
		name, _ := testbed.AskTCP(port)
		return name
	}
}

// only matches a tally with exactly these results.
func only[R comparable](results ...R) OmegaMatcher {
	matchers := []OmegaMatcher{HaveLen(len(results))}
	for _, result := range results {
		matchers = append(matchers, HaveKey(result))
	}
	return And(matchers...)
}
