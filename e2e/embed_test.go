package e2e_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/pkg/zone"
	"github.com/kds-mesh/kds/store/memory"
)

// buildOutside builds an example as a module of its own, which can import nothing internal.
func buildOutside(example string) string {
	GinkgoHelper()
	dir, path := GinkgoT().TempDir(), strings.TrimSuffix(module, "/")
	requirements := strings.Replace(page("go.mod"), "module "+path, fmt.Sprintf("module example.com/own\nrequire %s v0.0.0\nreplace %[1]s => %q", path, bed.Root), 1)
	for name, content := range map[string]string{"go.mod": requirements, "go.sum": page("go.sum"), "main.go": page("examples/" + example + "/main.go")} {
		Expect(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)).To(Succeed())
	}
	build := exec.Command("go", "build", "-race", "-ldflags=-w", "-o", "own")
	build.Dir, build.Stderr = dir, GinkgoWriter
	Expect(build.Run()).To(Succeed())
	return filepath.Join(dir, "own")
}

var _ = It("a program outside the module embeds a global, with a filter, a mapper and a feature of its own", func() {
	global := bed.Launch("", testbed.Loopback(bed.Port()), []string{buildOutside("embed")})
	stock, beta := bed.JoinedZone(global, "stock"), memory.New(api.NewTypes())
	config := zone.Config{JoinFile: global.JoinFile("beta"), XDSAddress: "127.0.0.1:0", Common: zone.Common{
		Store: beta, APIAddress: "127.0.0.1:0", Features: features.Of(append(features.Supported().Names(), "beta")...),
	}}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- zone.Run(ctx, config) }()
	DeferCleanup(func() {
		stop()
		Eventually(ended).Should(Receive(Succeed()))
	})

	const spec = `spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 9s}}]}`
	global.Apply(`{type: MeshTimeout, name: all, labels: {example.com/ticket: ops-7}, `+spec+`}`, `{type: MeshTimeout, name: trial, labels: {example.com/beta: "true"}, `+spec+`}`)
	Eventually(func() (names []string) {
		for r := range beta.Snapshot().List(api.MeshTimeoutType, "") {
			names = append(names, r.DisplayName())
		}
		return names
	}).Should(ContainElements("all", "trial"))
	Eventually(stock.Names(api.MeshTimeoutType)).Should(ContainElement("all"))
	Expect(stock.Names(api.MeshTimeoutType)()).NotTo(ContainElement("trial"))
	Expect(stock.List(api.MeshTimeoutType)).To(HaveEach(HaveField("Labels", Not(HaveKey("example.com/ticket")))))
	Expect(global.Stop()).To(BeZero())
})
