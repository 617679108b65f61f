package promises_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var record = flag.Bool("record", false, "add what is new to the listings in testdata")

func missing(wanted, offered []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(line string) bool { return slices.Contains(offered, line) })
}

func listing(name string) []string {
	GinkgoHelper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	Expect(err).NotTo(HaveOccurred())
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// expectListed holds that nothing in a listing is gone, and that nothing is offered unlisted, and so unguarded.
func expectListed(name string, offered []string) {
	GinkgoHelper()
	path, listed := filepath.Join("testdata", name), listing(name)
	Expect(missing(listed, offered)).To(BeEmpty(), "programs may depend on these, so they must stay")
	if *record {
		slices.Sort(offered)
		Expect(os.WriteFile(path, []byte(strings.Join(slices.Compact(offered), "\n")+"\n"), 0o600)).To(Succeed())
		return
	}
	Expect(missing(offered, listed)).To(BeEmpty(), "if these are meant to stay for good, run: go test -tags postgres ./e2e/promises -record")
}

// commandLines lists a command, its flags and those below it. Variables and keys of settings files follow from the flags.
func commandLines(program string, words ...string) []string {
	GinkgoHelper()
	help, command := bed.Run("", program, append(slices.Clone(words), "--help")...).OK(), strings.Join(append([]string{program}, words...), " ")
	lines := []string{command}
	own, _, _ := strings.Cut(help, "\nGlobal Flags:")
	for _, flags := range testbed.Submatches(`(?m)^ {2,6}((?:-\w, )?--[a-z-]+)`, own) {
		for name := range strings.SplitSeq(flags, ", ") {
			lines = append(lines, command+" "+name)
		}
	}
	for _, section := range testbed.Submatches(`(?s)Commands:\n(.*?)\n\n`, help) {
		for _, word := range testbed.Submatches(`(?m)^  ([a-z-]+) `, section) {
			lines = append(lines, commandLines(program, append(slices.Clone(words), word)...)...)
		}
	}
	return lines
}

func routesOf(process *testbed.ControlPlane) (lines []string) {
	GinkgoHelper()
	var description struct {
		Paths map[string]map[string]struct{ Parameters []struct{ Name, In string } }
	}
	text, err := testbed.Fetch(process.URL + "/openapi.json")
	Expect(json.Unmarshal([]byte(text), &description), err).To(Succeed())
	for path, operations := range description.Paths {
		for method, operation := range operations {
			route := strings.ToUpper(method) + " " + path
			lines = append(lines, route)
			for _, parameter := range operation.Parameters {
				if parameter.In == "query" {
					lines = append(lines, route+"?"+parameter.Name)
				}
			}
		}
	}
	return lines
}

func metricsOf(global, zone *testbed.ControlPlane) (lines []string) {
	GinkgoHelper()
	for role, process := range map[string]*testbed.ControlPlane{"global": global, "zone": zone} {
		text, err := testbed.Fetch(process.URL + "/metrics")
		Expect(err).NotTo(HaveOccurred())
		for _, metric := range testbed.Submatches(`# TYPE (kds_\w+ \w+)`, text) {
			lines = append(lines, role+" "+metric)
		}
	}
	return lines
}

// expectFurtherMetrics lists the metrics that processes have only with some flags.
func expectFurtherMetrics(name string, flags func() []string, zoneFlags ...string) {
	GinkgoHelper()
	expectListed(name, missing(metricsOf(bed.Global(flags()...), bed.Zone("east", append(flags(), zoneFlags...)...)), listing("metrics.txt")))
}

var _ = Describe("programs keep working", func() {
	It("with the Go API", func() { expectListed("go.txt", goAPI()) })

	It("with the commands and their flags", func() {
		expectListed("commands.txt", slices.Concat(commandLines("kds-global"), commandLines("kds-zone"), commandLines("kdsctl")))
	})

	It("with the routes and metrics of a global and a zone", func() {
		global := bed.Global()
		east := bed.JoinedZone(global, "east")
		// A metric with labels appears with its first sample.
		east.Apply(fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, inbound: [{port: %d, servicePort: 1, tags: {kuma.io/service: web}}]}}`, bed.Port()))
		bed.Envoy(east, "web", "delta")
		Eventually(east.Proxy("web")).Should(HaveField("State", rest.Synced))
		global.Apply(`{type: MeshTimeout, name: slow, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 9s}}]}}`)
		east.Settle(global)
		expectListed("routes.txt", append(routesOf(global), routesOf(east)...))
		expectListed("metrics.txt", metricsOf(global, east))
	})

	It("with the metrics of Kubernetes", func() {
		expectFurtherMetrics("metrics-kubernetes.txt", bed.AbsentCluster, "--proxy-image=kds", "--proxy-xds-server=127.0.0.1:5678")
	})
})
