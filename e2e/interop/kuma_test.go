//go:build interop

package interop_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/internal/initial"
)

// kuma is a running kuma-cp with its store in memory. Of ControlPlane, only what
// reads resources applies to it.
type kuma struct {
	*testbed.ControlPlane
	kumactl
}

// kumaGlobal starts a global whose KDS is plaintext. Settings are KUMA_* variables.
func kumaGlobal(settings ...string) *kuma {
	GinkgoHelper()
	k := startKuma("", append([]string{"KUMA_MODE=global", "KUMA_MULTIZONE_GLOBAL_KDS_TLS_ENABLED=false"}, settings...))
	Eventually(k.Names(api.GlobalSecretType)).Should(ContainElement("zone-token-signing-key-1"))
	Eventually(k.Names(api.HostnameGeneratorType)).ShouldNot(BeEmpty())
	if !strings.Contains(strings.Join(settings, " "), withoutMesh) {
		k.awaitDefaults()
	}
	return k
}

const withoutMesh = "KUMA_DEFAULTS_SKIP_MESH_CREATION=true"

// kumaZone starts a zone, which runs alone if the global's URL is empty.
func kumaZone(name, globalURL string, settings ...string) *kuma {
	GinkgoHelper()
	return startKuma(name, append([]string{
		"KUMA_MODE=zone", "KUMA_MULTIZONE_ZONE_NAME=" + name, "KUMA_MULTIZONE_ZONE_GLOBAL_ADDRESS=" + globalURL,
	}, settings...))
}

func startKuma(name string, settings []string) *kuma {
	GinkgoHelper()
	home, apiPort, kdsPort := GinkgoT().TempDir(), bed.Port(), bed.Port()
	port := func() string { return strconv.Itoa(bed.Port()) }
	// Kuma has no setting for the address of its KDS, xDS, diagnostics and inter-CP ports.
	env := append([]string{
		"HOME=" + home, "KUMA_GENERAL_WORK_DIR=" + home, "KUMA_STORE_TYPE=memory",
		"KUMA_REPORTS_ENABLED=false", "KUMA_METRICS_OPENTELEMETRY_ENABLED=false",
		"KUMA_API_SERVER_HTTP_INTERFACE=127.0.0.1", "KUMA_API_SERVER_HTTP_PORT=" + strconv.Itoa(apiPort),
		"KUMA_API_SERVER_HTTPS_ENABLED=false", "KUMA_MONITORING_ASSIGNMENT_SERVER_ENABLED=false",
		"KUMA_MULTIZONE_GLOBAL_KDS_GRPC_PORT=" + strconv.Itoa(kdsPort),
		"KUMA_DP_SERVER_PORT=" + port(), "KUMA_DIAGNOSTICS_SERVER_PORT=" + port(),
		"KUMA_INTER_CP_SERVER_PORT=" + port(), "KUMA_INTER_CP_CATALOG_INSTANCE_ADDRESS=127.0.0.1",
		// Kuma polls and backs off in seconds, which is most of a spec's time.
		"KUMA_STORE_CACHE_ENABLED=false", "KUMA_MESH_SERVICE_GENERATION_INTERVAL=200ms",
		"KUMA_MULTIZONE_GLOBAL_KDS_REFRESH_INTERVAL=200ms", "KUMA_MULTIZONE_ZONE_KDS_REFRESH_INTERVAL=200ms",
		"KUMA_GENERAL_RESILIENT_COMPONENT_BASE_BACKOFF=200ms", "KUMA_GENERAL_RESILIENT_COMPONENT_MAX_BACKOFF=1s",
	}, settings...)
	plane := &testbed.ControlPlane{Name: name, URL: "http://" + testbed.Loopback(apiPort), Address: testbed.Loopback(kdsPort)}
	var err error
	plane.Client, err = client.New(plane.URL, client.Options{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(plane.Client.Close)
	plane.Process = bed.Start(filepath.Join(kumaBin, "kuma-cp"), env, "run")
	Eventually(func() error {
		if plane.HasExited() {
			return StopTrying("kuma-cp has exited: " + plane.Log())
		}
		_, err := plane.Client.Index(context.Background())
		return err
	}).Should(Succeed())
	return &kuma{plane, kumactlFor(plane.URL)}
}

// awaitDefaults waits for the default mesh and its policies, whether made here or synced.
func (k *kuma) awaitDefaults() {
	GinkgoHelper()
	Eventually(k.Names(api.MeshType)).Should(ContainElement("default"))
	for _, policy := range initial.Policies(&api.Resource{Key: api.Key{Name: "default"}}) {
		Eventually(k.Names(policy.Type)).Should(ContainElement(policy.Name))
	}
}

// Apply writes documents with kumactl.
func (k *kuma) Apply(documents ...string) {
	GinkgoHelper()
	k.apply(documents...).OK()
}

// put writes without the cost of starting kumactl, and returns Kuma's refusal.
func (k *kuma) put(r *api.Resource) error {
	d := api.NewTypes().Get(r.Type)
	form, err := d.Marshal(r)
	Expect(err).NotTo(HaveOccurred())
	path := "/" + d.Plural + "/" + r.Name
	if d.MeshScoped {
		path = "/meshes/" + r.Mesh + path
	}
	request, err := http.NewRequest(http.MethodPut, k.URL+path, strings.NewReader(string(form)))
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s", response.Status, strings.Join(strings.Fields(string(body)), " "))
	}
	return err
}

// kumactl runs against one API, with a home and a configuration of its own.
type kumactl struct {
	home, config string
}

func kumactlFor(url string) kumactl {
	config := testbed.File("config", fmt.Sprintf(`
controlPlanes: [{name: test, coordinates: {apiServer: {url: %q}}}]
contexts: [{name: test, controlPlane: test}]
currentContext: test
`, url))
	return kumactl{filepath.Dir(config), config}
}

func (k kumactl) run(args ...string) testbed.Result {
	GinkgoHelper()
	return bed.Run("", "/usr/bin/env", append([]string{"HOME=" + k.home, filepath.Join(kumaBin, "kumactl"), "--config-file", k.config}, args...)...)
}

func (k kumactl) apply(documents ...string) testbed.Result {
	GinkgoHelper()
	return k.run("apply", "-f", testbed.File("resources.yaml", strings.Join(documents, "\n---\n")))
}

// export returns the path of an export.
func (k kumactl) export(profile string, flags ...string) string {
	GinkgoHelper()
	return testbed.File("export.yaml", k.run(append([]string{"export", "--profile", profile}, flags...)...).OK())
}
