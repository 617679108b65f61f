//go:build deploy

package deploy_test

import (
	"fmt"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("the systemd units", func() {
	// installed has the programs where the testbed has them, since verify looks for those.
	installed := func(name string) string {
		return strings.ReplaceAll(shipped("deploy/systemd/"+name), "/usr/local/bin", bed.Bin)
	}
	// Verify only warns of a setting that it does not know, so any output is a failure.
	lint := func(name, unit string) (verify, security testbed.Result) {
		analyze, path := tool("systemd-analyze", "systemd"), testbed.File(name, unit)
		return bed.Run("", analyze, "verify", path), bed.Run("", analyze, "security", "--offline=true", "--threshold=20", path)
	}

	DescribeTable("pass systemd-analyze, with an exposure of at most 2.0", func(name string) {
		verify, security := lint(name, installed(name))
		Expect(verify).To(BeZero())
		Expect(security.OK()).To(ContainSubstring("Overall exposure level"))

		By("checks that can fail")
		verify, security = lint(name, strings.ReplaceAll(installed(name), "\nProtect", "\nProtekt"))
		Expect(verify.Stderr).To(ContainSubstring("ProtektHome"))
		Expect(security.Code).NotTo(BeZero())
	}, Entry(nil, "kds-global.service"), Entry(nil, "kds-zone.service"), Entry(nil, "kds-proxy@.service"))

	It("have command lines that, with the shipped settings, bring up a proxy and take it away at SIGTERM", func() {
		etc := filepath.Dir(testbed.File("web.yaml", fmt.Sprintf(
			`{type: Dataplane, name: web, networking: {address: 127.0.0.1, inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: web}}]}}`, bed.Port(), bed.Port())))
		commandOf := func(unit string) []string {
			settings := filepath.Join(bed.Root, "deploy")
			line := testbed.Submatches(`(?m)^ExecStart=(.*)`, installed(unit))[0]
			return strings.Fields(strings.NewReplacer("/etc/kds/proxies", etc, "%i", "web", "/etc/kds", settings, "${CREDENTIALS_DIRECTORY}", settings).Replace(line))
		}
		// The testbed adds flags that put the ports on loopback and the data in a temporary folder.
		flagsOf := func(program string) []string {
			command := commandOf(program + ".service")
			Expect(command[:2]).To(HaveExactElements(filepath.Join(bed.Bin, program), "run"))
			return command[2:]
		}
		global := bed.Global(flagsOf("kds-global")...)
		east := bed.JoinedZone(global, "east", append(flagsOf("kds-zone"), "--global", "grpcs://"+global.Address)...)
		token := east.Kdsctl("token", "create", "user", "web", "--role", "writer", "--meshes", "default", "--types", "Dataplane").OK()
		// A dynamic user has no home.
		command := commandOf("kds-proxy@.service")
		proxy := bed.Start(command[0], []string{"HOME=", "XDG_CONFIG_HOME=", "KDS_CONTEXTS_FILE=", "KDS_DRAIN_TIME=1s", "KDS_API=" + east.URL, "KDS_TOKEN=" + strings.TrimSpace(token)}, command[1:]...)
		Eventually(east.Proxy("web")).Should(HaveField("State", rest.Synced))
		Expect(proxy.Stop()).To(BeZero())
		Expect(east.List(api.DataplaneType)).To(BeEmpty())
	})
})
