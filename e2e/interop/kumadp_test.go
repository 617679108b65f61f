//go:build interop

package interop_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// site is a zone of either kind, as kuma-dp sees it.
type site struct {
	*testbed.ControlPlane
	// dialled is the HOST:PORT for proxies, and caFile what signed its certificate.
	dialled, caFile string
}

func kdsSite(zone *testbed.ControlPlane) site {
	return site{zone, zone.Address, testbed.File("ca.pem", zone.Kdsctl("ca").OK())}
}

func kumaSite(name string, global *testbed.ControlPlane) site {
	GinkgoHelper()
	port, workDir := strconv.Itoa(bed.Port()), GinkgoT().TempDir()
	zone := kumaZone(name, plaintext(global), "KUMA_DP_SERVER_PORT="+port, "KUMA_GENERAL_WORK_DIR="+workDir,
		"KUMA_XDS_SERVER_DATAPLANE_CONFIGURATION_REFRESH_INTERVAL=200ms", "KUMA_XDS_DATAPLANE_DEREGISTRATION_DELAY=1s",
		"KUMA_DP_SERVER_HDS_INTERVAL=500ms", "KUMA_DP_SERVER_HDS_REFRESH_INTERVAL=500ms", "KUMA_MULTIZONE_ZONE_INGRESS_UPDATE_INTERVAL=200ms",
		"KUMA_CORE_RESOURCES_STATUS_MESH_SERVICE_INTERVAL=200ms", "KUMA_CORE_RESOURCES_STATUS_MESH_MULTI_ZONE_SERVICE_INTERVAL=200ms",
		"KUMA_XDS_SERVER_DATAPLANE_STATUS_FLUSH_INTERVAL=500ms")
	return site{zone.ControlPlane, "127.0.0.1:" + port, filepath.Join(workDir, "kuma-cp.crt")}
}

func (s site) awaitZoneTokenKey() {
	GinkgoHelper()
	Eventually(s.List).WithArguments(api.GlobalSecretType).Should(ContainElement(HaveField("Name", "zone-token-signing-public-key-1")))
}

// kumaDP is a kuma-dp with all that stays the same when it moves to another zone.
type kumaDP struct {
	*testbed.Envoy
	args          []string
	readinessPort int
}

// newKumaDP takes a resource with ADMIN in the place of its admin port.
func newKumaDP(resource, token string, flags ...string) *kumaDP {
	GinkgoHelper()
	// The folder of a spec is too long for the path of a Unix socket.
	workDir, err := os.MkdirTemp("", "dp")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(os.RemoveAll, workDir)
	// In a Kuma zone, only the Unix socket has all the pages of the admin port.
	admin := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "localhost"}) },
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", filepath.Join(workDir, "kuma-envoy-admin.sock"))
		}},
	})
	DeferCleanup(admin.Close)
	return &kumaDP{Envoy: &testbed.Envoy{Admin: admin.URL}, readinessPort: bed.Port(), args: append([]string{
		"run", "--dataplane-file", testbed.File("proxy.yaml", strings.Replace(resource, "ADMIN", strconv.Itoa(bed.Port()), 1)),
		"--dataplane-token-file", testbed.File("token", token), "--work-dir", workDir, "--binary-path", bed.EnvoyPath,
		"--concurrency", "2", "--envoy-log-level", "warn", "--dns-enabled=false", "--drain-time", "6s",
	}, flags...)}
}

// dial starts it, or starts it again once it has stopped.
func (d *kumaDP) dial(zone site) *kumaDP {
	GinkgoHelper()
	args := append([]string{"--cp-address", "https://" + zone.dialled, "--ca-cert-file", zone.caFile}, d.args...)
	if d.Process != nil {
		d.Args = args
		d.Start()
		return d
	}
	d.Process = bed.Start(filepath.Join(kumaBin, "kuma-dp"), []string{
		"TMPDIR=" + GinkgoT().TempDir(), fmt.Sprint("KUMA_READINESS_PORT=", d.readinessPort), "KUMA_CONTROL_PLANE_RETRY_BACKOFF=200ms",
	}, args...)
	return d
}

// startAsNotReady edits the Dataplane for a Kuma zone, which would send it callers before its Envoy listens.
// Kuma makes it ready once Envoy is.
func (d *kumaDP) startAsNotReady() {
	GinkgoHelper()
	file := &d.args[slices.Index(d.args, "--dataplane-file")+1]
	*file = testbed.File("proxy.yaml", strings.Replace(readFile(*file), "servicePort", "state: NotReady, health: {ready: false}, servicePort", 1))
}

func (d *kumaDP) readiness() (string, error) {
	if d.HasExited() {
		return "", StopTrying("kuma-dp has exited")
	}
	return testbed.Fetch("http://" + testbed.Loopback(d.readinessPort) + "/ready")
}

func awaitReady(all ...*kumaDP) {
	GinkgoHelper()
	for _, d := range all {
		// Kuma makes an RSA key for each proxy, which can take long on a busy machine.
		Eventually(d.readiness).WithTimeout(2 * time.Minute).Should(Equal("LIVE\n"))
	}
}

// workload is the Dataplane of an HTTP service, for newKumaDP.
func workload(name, service string, port int, outbounds ...string) string {
	return fmt.Sprintf(`{type: Dataplane, mesh: default, name: %s, networking: {address: 127.0.0.1, admin: {port: ADMIN},
  inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: %s, kuma.io/protocol: http}}], outbound: [%s]}}`,
		name, port, testbed.StartBackend(name).Port, service, strings.Join(outbounds, ", "))
}

func ingress(name string, port int) string {
	return fmt.Sprintf(`{type: ZoneIngress, name: %s, networking: {address: 127.0.0.1, port: %d, advertisedAddress: 127.0.0.1, advertisedPort: %[2]d,
  admin: {port: ADMIN}}}`, name, port)
}

func egress(name string) string {
	return fmt.Sprintf(`{type: ZoneEgress, name: %s, networking: {address: 127.0.0.1, port: %d, admin: {port: ADMIN}}}`, name, bed.Port())
}

func byTag(port int, service string) string {
	return fmt.Sprintf("{port: %d, tags: {kuma.io/service: %s}}", port, service)
}

// byLabels calls a MeshService or a MeshMultiZoneService, wherever it was written.
func byLabels(port int, kind, name string, servicePort int) string {
	return fmt.Sprintf("{port: %d, backendRef: {kind: %s, labels: {kuma.io/display-name: %s}, port: %d}}", port, kind, name, servicePort)
}

func (k kumactl) serviceToken(service string) string {
	GinkgoHelper()
	return k.run("generate", "dataplane-token", "--mesh", "default", "--tag", "kuma.io/service="+service, "--valid-for", "1h").OK()
}

func (k kumactl) zoneToken(zone string) string {
	GinkgoHelper()
	return k.run("generate", "zone-token", "--zone", zone, "--scope", "ingress,egress", "--valid-for", "1h").OK()
}

// securedDefault has no retries, so that none hides a failed request.
func securedDefault(more string) string {
	return "{type: Mesh, name: default, skipCreatingInitialPolicies: ['*'], mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}, " + more + "}"
}

const webCallsAll = `{type: MeshTrafficPermission, mesh: default, name: web-calls-all, spec: {targetRef: {kind: Mesh},
  from: [{targetRef: {kind: MeshSubset, tags: {kuma.io/service: web}}, default: {action: Allow}}]}}`

func answerAt(port int) func() (testbed.Answer, error) {
	return func() (testbed.Answer, error) { return testbed.Call(port, "GET /") }
}
