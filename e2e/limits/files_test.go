//go:build linux

package limits_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a program under the cap", func() {
	It("dies if it reads without end, so the cap holds", func() {
		Expect(run(64, "tail /dev/zero")).To(And(HaveField("Code", Not(BeZero())), HaveField("Stderr", MatchRegexp("(?i)memory"))))
	})

	const ports = " --store memory --api-addr 127.0.0.1:0"
	DescribeTable("refuses a file that never ends", func(script string, code int, reason string) {
		Expect(run(memoryCap, script)).To(testbed.Exit(code, reason))
	},
		Entry("of resources", "yes '# more' | kdsctl validate -f -", 1, "stdin: the input is larger than the limit of 32 MiB"),
		Entry("of settings", "kdsctl validate --config /dev/zero", 2, "--config: /dev/zero is larger than the limit of 1 MiB"),
		Entry("of contexts", "kdsctl context list --contexts-file /dev/zero", 2, "limit of 1 MiB"),
		Entry("of a CA", "kdsctl context add a --api https://127.0.0.1 --contexts-file contexts --ca-file /dev/zero", 2, "limit of 1 MiB"),
		Entry("of a join string", "kds-zone run --xds-addr 127.0.0.1:0 --join-file /dev/zero"+ports, 2, "--join-file: .* limit of 1 MiB"),
		Entry("of a certificate", "kds-global run --kds-addr 127.0.0.1:0 --tls-cert-file /dev/zero --tls-key-file /dev/zero"+ports, 2, "limit of 1 MiB"),
		Entry("that is no backup", "yes | kdsctl restore --dry-run -", 1, "it is not a backup of kds"),
	)

	DescribeTable("refuses resources", func(text func() string, reason string) {
		Expect(run(memoryCap, "kdsctl validate -f "+testbed.File("in.yaml", text()))).To(testbed.Exit(1, reason))
	},
		Entry("that are too large", func() string { return "a" + strings.Repeat("\n", 4*mebibyte) }, "in.yaml:1:1: .* limit of 1 MiB"),
		Entry("that nest too deep in JSON", func() string { return strings.Repeat("[", mebibyte) }, "limit of 64 levels"),
		Entry("that nest too deep in YAML", func() string { return strings.Repeat("- ", mebibyte/2-1) }, "limit of 64 levels"),
		Entry("with too many items", func() string { return strings.Repeat("-\n", mebibyte/2-1) }, "at most 10000 keys and list items"),
		Entry("with a long key above many values", func() string {
			return strings.Repeat("k", mebibyte/2) + ": [" + strings.Repeat("a, ", 9000) + "]"
		}, "limit of 2048 bytes"),
		Entry("whose aliases multiply", func() string {
			text := "a0: &a0 x\n"
			for i := range 40 {
				text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
			}
			return text
		}, "limit of 10000 values"),
		Entry("with too many values in JSON", func() string {
			return "[" + strings.Repeat("["+strings.Repeat("[],", 300_000)+"[]],", 30)
		}, "at most 2000000 values"),
		Entry("with too many errors", func() string { return strings.Repeat("x\n---\n", 200_000) }, "stopped after 200 errors"),
		Entry("with too long a name", func() string { return "{type: Mesh, name: " + strings.Repeat("a", 254) + "}" }, "the limit is 253"),
		Entry("with too many waves", func() string {
			return "{type: RolloutPlan, name: a, spec: {waves: [" + strings.Repeat("{name: a, zones: [a]}, ", 21) + "]}}"
		}, "spec.waves: .*20"),
	)
})
