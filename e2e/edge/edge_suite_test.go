package edge_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestEdge(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "edge")
}

var _ = BeforeSuite(bed.Setup)

const (
	extensions = "type.googleapis.com/envoy.extensions."
	edgeProxy  = `{type: Dataplane, name: edge, labels: {app: edge}, networking: {address: 127.0.0.1}}`
	// The counters that move when a listener or one of its chains drains.
	drains = `listener_manager\.(listener_modified|listener_in_place_updated|listener_removed)`
)

func envoyConfig(name string, members ...string) string {
	return fmt.Sprintf(`{type: EnvoyConfig, name: %s, spec: {targetRef: {kind: Dataplane, labels: {app: edge}}, %s}}`, name, strings.Join(members, ", "))
}

func list(field string, items ...string) string {
	return field + ": [" + strings.Join(items, ", ") + "]"
}

func address(port int) string {
	return fmt.Sprintf(`address: {socket_address: {address: 127.0.0.1, port_value: %d}}`, port)
}

// listener has one chain, with these members.
func listener(name string, port int, chain ...string) string {
	return fmt.Sprintf(`{name: %s, %s, filter_chains: [{%s}]}`, name, address(port), strings.Join(chain, ", "))
}

func filter(typ, settings string) string {
	return `filters: [{name: only, typed_config: {"@type": ` + extensions + `filters.network.` + typ + `, ` + settings + `}}]`
}

func manager(routes string, before ...string) string {
	router := `{name: router, typed_config: {"@type": ` + extensions + `filters.http.router.v3.Router}}`
	return filter("http_connection_manager.v3.HttpConnectionManager", `stat_prefix: edge, `+routes+`, `+list("http_filters", append(before, router)...))
}

func hostsTo(cluster string) string {
	return `virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: ` + cluster + `}}]}]`
}

// httpTo is the filters of a chain whose routes are inline.
func httpTo(cluster string, before ...string) string {
	return manager(`route_config: {`+hostsTo(cluster)+`}`, before...)
}

func tcpTo(cluster string) string {
	return filter("tcp_proxy.v3.TcpProxy", `stat_prefix: tcp, cluster: `+cluster)
}

func assignment(cluster string, port int) string {
	return fmt.Sprintf(`{cluster_name: %s, endpoints: [{lb_endpoints: [{endpoint: {%s}}]}]}`, cluster, address(port))
}

func staticCluster(name string, port int) string {
	return `{name: ` + name + `, load_assignment: ` + assignment(name, port) + `}`
}

// answerAt is for Eventually: an ACK means that Envoy has queued a change to its workers, not that they have applied it.
func answerAt(port int) func() (testbed.Answer, error) {
	return func() (testbed.Answer, error) { return testbed.Call(port, "GET /") }
}

func from(backend string) OmegaMatcher { return HaveField("Backend", backend) }

func rejectedWith(text string) OmegaMatcher {
	return And(HaveField("State", rest.Rejected), HaveField("Rejection", ContainSubstring(text)))
}

// site is a zone with one edge proxy.
type site struct {
	*testbed.ControlPlane
	envoy *testbed.Envoy
}

func startSite(zone *testbed.ControlPlane, transport string) site {
	GinkgoHelper()
	zone.Apply(edgeProxy)
	return site{zone, bed.Envoy(zone, "edge", transport)}
}

// serve applies documents to a zone that runs alone, and waits until its proxies have acknowledged them.
func (s site) serve(documents ...string) {
	GinkgoHelper()
	Expect(s.Client.ProxiesBehind(GinkgoT().Context(), s.Apply(documents...), 30*time.Second)).To(BeEmpty())
}
