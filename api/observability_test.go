package api_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
)

var _ = DescribeTable("a setting that Envoy would reject is found on write", func(typ api.Type, spec string, severity api.Severity, reason string) {
	reader := manifest.NewReader(api.NewTypes(), manifest.Options{})
	Expect(reader.Read("in.yaml", strings.NewReader("{type: "+string(typ)+", name: it, spec: {"+spec+"}}"))).To(Succeed())
	Expect(reader.Diagnostics()).To(ConsistOf(And(HaveField("Severity", severity), HaveField("Reason", ContainSubstring(reason)))))
},
	Entry("a variable", api.MeshAccessLogType, `rules: [{default: {backends: [{type: File, file: {path: /log, format: {type: Plain, plain: "%DURATON%"}}}]}}]`,
		api.Warning, "did you mean %DURATION%?"),
	Entry("an address", api.MeshAccessLogType, `rules: [{default: {backends: [{type: Tcp, tcp: {address: logs}}]}}]`, api.Warning, "needs a port"),
	Entry("a field of a patch", api.MeshProxyPatchType, `default: {appendModifications: [{cluster: {operation: Patch, value: "conect_timeout: 1s"}}]}`,
		api.Invalid, `did you mean "connect_timeout"`),
	Entry("a filter after the last", api.MeshProxyPatchType, `default: {appendModifications: [{httpFilter: {operation: AddLast, value: "name: late"}}]}`,
		api.Warning, "use AddBefore"),
)
