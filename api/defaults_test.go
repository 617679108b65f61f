package api_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/initial"
)

var _ = DescribeTable("the default policies are valid, and skipped by type", func(skipped string, want []string) {
	var names []string
	for _, policy := range initial.Policies(resourceOf(api.MeshType, "skipCreatingInitialPolicies: "+skipped)) {
		Expect(policy.Mesh).To(Equal("a"))
		Expect(api.NewTypes().Get(policy.Type).Validate(policy).Of(api.Invalid)).To(BeEmpty())
		names = append(names, policy.Name)
	}
	Expect(names).To(Equal(want))
},
	Entry("none skipped", `[]`, []string{"mesh-timeout-all-a", "mesh-gateways-timeout-all-a", "mesh-retry-all-a", "mesh-circuit-breaker-all-a"}),
	Entry("one type skipped", `[MeshTimeout]`, []string{"mesh-retry-all-a", "mesh-circuit-breaker-all-a"}),
	Entry("all skipped", `["*"]`, nil),
)
