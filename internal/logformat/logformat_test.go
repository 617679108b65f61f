package logformat_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/internal/logformat"
)

func TestLogFormat(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "logformat")
}

var _ = DescribeTable("a format", func(format, expanded string, mistakes ...string) {
	Expect(logformat.Expand(format, logformat.Values{Mesh: "50%", Address: "::1"})).To(Equal(expanded))
	Expect(logformat.Mistakes(format)).To(HaveExactElements(mistakes))
},
	Entry("with Envoy's variables", "%START_TIME(%Y-%m)% %REQ(A?B):10% %%", "%START_TIME(%Y-%m)% %REQ(A?B):10% %%"),
	Entry("with Kuma's", "%KUMA_MESH% %KUMA_SOURCE_ADDRESS% %%KUMA_MESH%%", "50%% [::1]:0 %%KUMA_MESH%%"),
	Entry("with a lone %", "5% of %DURATION%", "5%% of %DURATION%", "a % that starts no variable is logged as text"),
	Entry("with a mistyped one", "%KUMA_MSH%", "%%KUMA_MSH%%", "%KUMA_MSH% is no variable, so it is logged as text; did you mean %KUMA_MESH%?"),
	Entry("without an argument", "%REQ%", "%%REQ%%", "%REQ% needs an argument in parentheses, so it is logged as text"),
)
