package e2e_test

import (
	"os/exec"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const module = "github.com/kds-mesh/kds/"

// layers lists the folders from the top. A package may import its own layer and those below.
func layers() [][]string {
	return [][]string{
		{"e2e"}, {"cmd", "examples"}, {"pkg/cli"}, {"pkg/global", "pkg/zone", "pkg/kubernetes"}, {"pkg/internal"},
		{"mux"}, {"reconcile"}, {"internal/audience", "internal/peerrecord"}, {"store"}, {"features"},
		{"api", "internal/initial", "internal/legacy", "internal/policyrole"}, {"internal"},
	}
}

func layerOf(path string) int {
	return slices.IndexFunc(layers(), func(folders []string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", module+folder+"/") })
	})
}

// breach says why one package may not import another, or returns "".
func breach(importer, imported string) string {
	switch name := strings.TrimPrefix(importer, module); {
	case layerOf(importer) < 0:
		return "it is in no layer"
	case strings.HasPrefix(imported, module) && layerOf(imported) < layerOf(importer):
		return "imports point only down"
	case strings.HasPrefix(imported, "github.com/envoyproxy/") && slices.Contains([]string{"pkg/internal/policy", "pkg/internal/plain"}, name):
		return "policies are settled before any Envoy type appears"
	case strings.HasPrefix(imported, "google.golang.org/grpc") && (name == "reconcile" || name == "store"):
		return "only mux touches the network"
	case strings.HasPrefix(imported, "github.com/envoyproxy/go-control-plane/pkg/") && name != "e2e/bench/internal/snapshotcache":
		return "go-control-plane's cache and server keep no order between types"
	default:
		return ""
	}
}

var _ = Describe("the layering", func() {
	It("holds for every package, and each introduces itself", func() {
		list := exec.Command("go", "list", "-f", "{{if .GoFiles}}{{.ImportPath}}|{{join .Imports \" \"}}|{{.Doc}}{{end}}", "./...")
		list.Dir = bed.Root
		output, err := list.Output()
		Expect(string(output), err).To(ContainSubstring(module + "mux|"))
		for line := range strings.Lines(string(output)) {
			parts := strings.SplitN(strings.TrimSpace(line), "|", 3)
			Expect(parts[2]).NotTo(BeEmpty(), "%s has no package comment", parts[0])
			for imported := range strings.FieldsSeq(parts[1]) {
				Expect(breach(parts[0], imported)).To(BeEmpty(), "%s imports %s", parts[0], imported)
			}
		}
	})

	It("is checked by a rule that can fail", func() {
		Expect(breach(module+"store/bolt", module+"mux")).NotTo(BeEmpty())
		Expect(breach(module+"util", "fmt")).NotTo(BeEmpty())
	})
})
