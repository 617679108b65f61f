// Package link_test breaks, restores and guards the link between real processes.
package link_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/internal/faultproxy"
)

var bed testbed.Testbed

func TestLink(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "link")
}

var _ = BeforeSuite(bed.Setup)

type plane = testbed.ControlPlane

// eager makes a zone retry at once, so that no spec waits for a backoff.
func eager(flags ...string) []string {
	return append([]string{"--reconnect-backoff", "100ms", "--max-backoff", "200ms"}, flags...)
}

func timeout(name string, seconds int) string {
	return fmt.Sprintf(`{type: MeshTimeout, name: %s, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: %ds}}]}}`, name, seconds)
}

func service(name string) string {
	return `{type: MeshService, name: ` + name + `, spec: {ports: [{port: 80}]}}`
}

func proxyTo(global *plane) *faultproxy.Proxy {
	GinkgoHelper()
	proxy, err := faultproxy.Start(global.Address)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(proxy.Close)
	return proxy
}

// link returns a function, for Eventually, that gives the link of the zone east as a process sees it.
func link(at *plane) func() rest.Link { return func() rest.Link { return at.Link("east") } }

func awaitState(state rest.State, at ...*plane) {
	GinkgoHelper()
	for _, process := range at {
		Eventually(link(process)).Should(HaveField("State", state))
	}
}

func awaitError(at *plane, pattern string) {
	GinkgoHelper()
	Eventually(link(at)).Should(And(HaveField("State", rest.Offline), HaveField("Error", MatchRegexp(pattern))))
}

func remove(at *plane, typ api.Type, name string) {
	GinkgoHelper()
	Expect(at.Client.Delete(context.Background(), api.Key{Type: typ, Mesh: api.DefaultMesh, Name: name})).Error().NotTo(HaveOccurred())
}

func contentOf(path string) string {
	GinkgoHelper()
	content, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}

func overwrite(path, content string) {
	GinkgoHelper()
	Expect(os.WriteFile(path+".new", []byte(content), 0o600)).To(Succeed())
	Expect(os.Rename(path+".new", path)).To(Succeed())
}

// flagOf returns the value with which a process was started.
func flagOf(process *plane, flag string) string {
	return process.Args[slices.Index(process.Args, flag)+1]
}

// refusalToStart runs a zone that must not start, and returns why.
func refusalToStart(flags ...string) string {
	GinkgoHelper()
	result := bed.Run("", "kds-zone", append([]string{"run", "--data-dir", GinkgoT().TempDir(), "--api-addr", "127.0.0.1:0", "--xds-addr", "127.0.0.1:0"}, flags...)...)
	Expect(result.Code).NotTo(BeZero())
	return result.Stderr
}
