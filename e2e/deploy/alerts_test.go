//go:build deploy

package deploy_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/internal/pgserver"
)

// rejected passes Envoy's proto rules, and Envoy rejects it all the same.
const rejected = `{type: MeshProxyPatch, name: patch, spec: {default: {appendModifications: [
	{cluster: {operation: Add, value: "{name: broken, type: EDS, connect_timeout: 1s}"}}]}}}`

func meshWithCA(name, lifetime string) string {
	return fmt.Sprintf(`{type: Mesh, name: default, mtls: {enabledBackend: %[1]s,
		backends: [{name: %[1]s, type: builtin, dpCert: {rotation: {expiration: 4s}}, conf: {caCert: {expiration: %s}}}]}}`, name, lifetime)
}

func timeout(name string) string {
	return fmt.Sprintf(`{type: MeshTimeout, name: %s, spec: {to: [{targetRef: {kind: Mesh}, default: {connectionTimeout: %ds}}]}}`, name, 10+len(name))
}

// certificate returns, as PEM, that of the name "ca", or one for loopback that it has signed. All have the one key.
func certificate(name string, key *ecdsa.PrivateKey, lifetime time.Duration) string {
	GinkgoHelper()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(lifetime), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: name == "ca", BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}}, key.Public(), key)
	Expect(err).NotTo(HaveOccurred())
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
}

var _ = Describe("Prometheus, with the shipped files", Ordered, func() {
	const onGlobal, onEast, onEnvoy, year = "@kds-global", "@kds-zone-east", "@envoy", 365 * 24 * time.Hour
	var (
		// Only the global sees west.
		global, east, west *testbed.ControlPlane
		web                *testbed.Envoy
		server             prometheus
		folder             string
		key                *ecdsa.PrivateKey
		// replica is another global, on PostgreSQL and Kubernetes.
		replica  *testbed.ControlPlane
		database *pgserver.Server
	)
	file := func(name string) string { return filepath.Join(folder, name) }
	serveFor := func(lifetime time.Duration) {
		write(file("tls.crt"), certificate("global", key, lifetime))
		write(file("ca.crt"), certificate("ca", key, lifetime))
	}
	// fault waits for alerts that cause brings about, and for their end after mend.
	fault := func(cause, mend func(), alerts ...string) {
		GinkgoHelper()
		none := Not(ContainElement(BeElementOf(alerts)))
		Eventually(server.firing).Should(none)
		cause()
		Eventually(server.firing).Should(ContainElements(alerts))
		mend()
		Eventually(server.firing).Should(none)
	}
	join := func(name string, flags ...string) *testbed.ControlPlane {
		GinkgoHelper()
		write(file(name+".join"), global.Kdsctl("token", "create", "zone", name).OK())
		zone := bed.Zone(name, append(flags, "--join-file", file(name+".join"), "--reconnect-backoff", "100ms", "--max-backoff", "200ms", "--mtls-soak", "50ms")...)
		zone.Settle(global)
		return zone
	}

	BeforeAll(func() {
		var err error
		folder = GinkgoT().TempDir()
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		Expect(err).NotTo(HaveOccurred())
		encoded, err := x509.MarshalPKCS8PrivateKey(key)
		Expect(err).NotTo(HaveOccurred())
		write(file("tls.key"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
		write(file("global-ca.pem"), certificate("ca", key, year))
		serveFor(year)
		global = bed.Global("--response-timeout", "3s", "--tls-cert-file", file("tls.crt"), "--tls-key-file", file("tls.key"), "--tls-ca-file", file("ca.crt"))
		scraped := bed.Port()
		global.Apply(meshWithCA("first", "10y"), fmt.Sprintf(`{type: MeshMetric, name: all, spec: {default: {backends: [{type: Prometheus, prometheus: {port: %d}}]}}}`, scraped))
		east, west = join("east"), join("west", "--disable-feature", "hash-suffix")
		east.Apply(fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: web}}],
			inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: web, kuma.io/protocol: http}}]}}`, bed.Port(), bed.Port(), bed.Port()))
		write(file("east-ca.pem"), east.Kdsctl("ca").OK())
		for name, process := range map[string]*testbed.ControlPlane{"global": global, "east": east} {
			write(file(name+".token"), process.Kdsctl("token", "create", "user", "prometheus", "--role", "read-only", "--valid-for", "8760h").OK())
		}
		database, err = pgserver.New()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(database.Close)
		replica = bed.Global(append(bed.AbsentCluster(), "--store", database.URL("postgres"))...)
		server = startPrometheus(folder, strings.TrimPrefix(replica.URL, "http://"), "kds-global.example.com:5681", strings.TrimPrefix(global.URL, "http://"),
			"kds-east.example.com:5681", strings.TrimPrefix(east.URL, "http://"), "web-1.example.com:5670", testbed.Loopback(scraped))
		web = bed.Envoy(east, "web", "delta")
		Eventually(server.query).WithArguments("up == 1").Should(HaveLen(4))
		Eventually(server.query).WithArguments("instance:envoy_update_rejected:sum").Should(HaveLen(1))
	})

	It("sees a change that Envoy rejects, from the global, the zone and Envoy itself", func() {
		global.Apply(`{type: RolloutPlan, name: careful, spec: {waves: [{name: first, zones: [east]}]}}`)
		fault(func() {
			global.Kdsctl("apply", "-f", testbed.File("patch.yaml", rejected), "--rollout", "careful").OK()
		}, func() {
			Expect(global.Metric(`kds_proxies_behind{state="rejected"}`)).To(Equal(1.0))
			Expect(east.Metric(`kds_xds_verdicts_total{type="CDS",verdict="nack"}`)).To(BeNumerically(">=", 1))
			Eventually(server.query).WithArguments(`last_over_time(ALERTS{alertname="EnvoyUpdateRejected"}[5m])`).Should(HaveLen(1))
			global.Kdsctl("rollout", "abort").OK()
		}, "KdsProxyRejecting"+onGlobal, "KdsProxyRejecting"+onEast, "KdsRolloutHalted"+onGlobal)
	})

	// This follows the rejection, before which Envoy shows no update_rejected.
	It("has every metric and label that the rules and the dashboard name, and runs each query", func() {
		for _, r := range shippedRules() {
			Eventually(server.unknownIn).WithArguments(r.Expr, testbed.Submatches(`\$labels\.(\w+)`, r.Annotations["summary"])).Should(BeEmpty(), r.Expr)
		}
		for _, p := range shippedPanels() {
			for _, target := range p.Targets {
				expr := strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")
				Eventually(server.unknownIn).WithArguments(expr, testbed.Submatches(`{{(\w+)}}`, target.LegendFormat)).Should(BeEmpty(), expr)
				Eventually(server.query).WithArguments(expr).ShouldNot(BeEmpty(), expr)
			}
		}
		Expect(testbed.Submatches(`# TYPE (envoy_.+_update_rejected) `, web.Page("/stats/prometheus"))).To(ContainElements(
			"envoy_cluster_manager_cds_update_rejected", "envoy_listener_manager_lds_update_rejected", "envoy_cluster_update_rejected",
			"envoy_http_rds_update_rejected", "envoy_sds_update_rejected"))

		By("a check that can fail")
		Expect(server.unknownIn(`sum by (zone) (rate(kdz_links_total[1m])) or kds_zones{state="gone", on!="x"}`, []string{"mesh"})).
			To(ConsistOf("kdz_links_total", `kds_zones{state="gone", on!="x"}`, "zone", "state", "on", "mesh"))
		Expect(server.unknownIn(`sum(kds_zones`, nil)).Error().To(MatchError(ContainSubstring("parse error")))
	})

	It("sees a replica without its cluster, and without its database", func() {
		const onReplica = "@kds-replica"
		Eventually(server.firing).Should(ContainElements("KdsClusterUnlisted"+onReplica, "KdsClusterCallsFailing"+onReplica))
		fault(database.Crash, func() { Expect(database.Start()).To(Succeed()) }, "KdsDatabaseDown"+onReplica)
		Expect(replica.Stop()).To(BeZero())
		replica.Args = slices.DeleteFunc(replica.Args, func(arg string) bool { return strings.HasPrefix(arg, "--kube") || strings.HasPrefix(arg, "--webhook") })
		replica.Restart()
	})

	It("sees a frozen proxy hold up a change, and take no new certificate", func() {
		fault(func() { web.Signal(syscall.SIGSTOP); global.Apply(timeout("frozen")) }, func() {
			Expect(east.Metric(`kds_certificate_expiry_timestamp_seconds{kind="proxy"}`)).To(BeNumerically("~", time.Now().Unix()-30, 32))
			web.Signal(syscall.SIGCONT)
		}, "KdsChangeStuck"+onGlobal, "KdsChangeStuck"+onEast, "KdsProxyCertificateNotRenewed"+onEast)
	})

	It("sees a pin", func() {
		global.Apply(timeout("pinned"))
		east.Settle(global)
		fault(func() { east.Kdsctl("pin", "absent", "meshtimeout", "pinned").OK() },
			func() { east.Kdsctl("pin", "release", "meshtimeout", "pinned").OK() }, "KdsResourcesPinned"+onGlobal, "KdsResourcesPinned"+onEast)
	})

	It("sees a zone that stalls, rejects, or loses its disk", func() {
		fault(func() { west.Signal(syscall.SIGSTOP); global.Apply(timeout("stalled")) }, func() { west.Signal(syscall.SIGCONT) }, "KdsZoneStalled"+onGlobal)
		fault(func() { west.Apply(timeout("taken")); global.Apply(timeout("taken")) },
			func() { global.Kdsctl("delete", "meshtimeout", "taken").OK() }, "KdsResourcesRejected"+onGlobal)
		fault(func() {
			west.Kill()
			Expect(os.RemoveAll(west.DataDir)).To(Succeed())
			west.Restart()
		}, func() { global.Kdsctl("zone", "adopt", "west", "--yes").OK() }, "KdsChangesHeld"+onGlobal)
	})

	It("sees certificates and a token that near their end, and an offline zone that halts a new CA", func(ctx SpecContext) {
		fault(func() {
			serveFor(time.Hour)
			global.Apply(meshWithCA("brief", "1d"))
		}, func() {
			Eventually(server.query).WithArguments(`count by (kind) (ALERTS{alertname="KdsCertificateExpiring", job="kds-global", severity="critical"})`).
				Should(ConsistOf(labels{"kind": "serving"}, labels{"kind": "serving_ca"}, labels{"kind": "mesh_ca"}))
			serveFor(year)
			fault(func() { west.Kill(); global.Apply(meshWithCA("lasting", "10y")) }, west.Restart, "KdsZoneOffline"+onGlobal, "KdsMutualTLSHalted"+onGlobal)
		}, "KdsCertificateExpiring"+onGlobal, "KdsCertificateExpiring"+onEast)

		renew := func(validFor string) {
			tokens, err := global.Client.Tokens(ctx)
			Expect(err).NotTo(HaveOccurred())
			write(file("east.join"), global.Kdsctl("token", "create", "zone", "east", "--valid-for", validFor).OK())
			global.Kdsctl("token", "revoke", tokens[slices.IndexFunc(tokens, func(t rest.Token) bool { return t.Name == "east" && !t.Revoked })].ID).OK()
		}
		fault(func() { renew("24h") }, func() { renew("8760h") }, "KdsZoneTokenExpiring"+onGlobal, "KdsZoneTokenExpiring"+onEast)
	})

	It("sees a store that cannot write", func() {
		var makeRoom func()
		fault(func() {
			makeRoom = global.FillDisk()
			Expect(global.Kdsctl("apply", "-f", testbed.File("refused.yaml", timeout("refused"))).Code).NotTo(BeZero())
		}, func() { makeRoom() }, "KdsStoreFailing"+onGlobal)
	})

	It("sees a global and a zone that are down, and then nothing at all", func() {
		fault(global.Kill, global.Restart, "KdsProcessDown"+onGlobal, "KdsZoneCutOff"+onEast)
		fault(east.Kill, east.Restart, "KdsProcessDown"+onEast, "EnvoyDisconnected"+onEnvoy)
		Eventually(server.firing).Should(BeEmpty())
	})
})
