package envoy_test

import (
	"net/netip"
	"os"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/internal/logformat"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

var _ = Describe("the variables that a log format may hold without an argument", func() {
	It("are all known to real Envoy", func() {
		listed, err := os.ReadFile("../../../internal/logformat/variables.txt")
		Expect(err).NotTo(HaveOccurred())
		needsArgument := func(name string) bool { return strings.HasSuffix(name, "()") }
		format := logformat.Expand("%"+strings.Join(slices.DeleteFunc(strings.Fields(string(listed)), needsArgument), "% %")+"%", logformat.Values{})
		Expect(format).To(ContainSubstring(" %RESPONSE_CODE% "))
		config, err := envoy.NewEncoder().Config(&plain.Proxy{Listeners: []plain.Listener{{
			Address: netip.MustParseAddrPort("127.0.0.1:10001"),
			Handler: plain.Handler{HTTP: &plain.HTTPProxy{}, Logs: []plain.AccessLog{{File: "/dev/stdout", Entry: plain.LogValue{Text: format}}}},
		}}})
		Expect(err).NotTo(HaveOccurred())
		expectEnvoyTakes(config)
	})
})
