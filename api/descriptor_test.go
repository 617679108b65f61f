package api_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/internal/legacy"
)

var _ = Describe("the table of types", func() {
	types := api.NewTypes()

	It("gives each spelling to one type", func() {
		for _, d := range types.All() {
			for _, spelling := range []string{string(d.Type), d.Plural, d.PluralAlias, d.ShortName} {
				if spelling != "" {
					Expect(types.Find(spelling)).To(BeIdenticalTo(d), spelling)
				}
			}
		}
	})

	It("has a schema for each type", func() {
		for _, d := range types.All() {
			Expect(manifest.Schema(d)).To(ContainSubstring(`"properties"`), "%s", d.Type)
		}
	})

	DescribeTable("syncs as Kuma does", func(flow api.Flow, want ...api.Type) {
		var found []api.Type
		for _, d := range types.All() {
			if d.IsPolicy() {
				Expect(d.Flow).To(Equal(api.FlowDown | api.FlowUp | api.FlowAcross))
			} else if d.Flow == flow {
				found = append(found, d.Type)
			}
		}
		Expect(found).To(ConsistOf(want))
	},
		Entry("down", api.FlowDown, api.MeshType, api.SecretType, api.GlobalSecretType, api.ConfigType, api.MeshMultiZoneServiceType, api.MeshPhaseType),
		Entry("up", api.FlowUp, api.DataplaneType, api.ZoneEgressType, api.WorkloadType,
			api.DataplaneInsightType, api.ZoneIngressInsightType, api.ZoneEgressInsightType),
		Entry("up and across", api.FlowUp|api.FlowAcross, api.ZoneIngressType, api.MeshServiceType, api.MeshZoneAddressType),
		Entry("down and up", api.FlowDown|api.FlowUp, api.MeshExternalServiceType, api.HostnameGeneratorType,
			api.MeshIdentityType, api.MeshTrustType, api.MeshOpenTelemetryBackendType),
	)

	for _, retired := range legacy.RetiredTypes() {
		It("refuses a "+string(retired.Type)+" with its replacement", func() {
			reader := manifest.NewReader(types, manifest.Options{})
			Expect(reader.Read("in.yaml", strings.NewReader("name: a\ntype: "+string(retired.Type)))).To(Succeed())
			Expect(reader.ErrorCount()).To(Equal(1))
			Expect(reader.Diagnostics()[0].Problem).To(problemAt("type", retired.Replacement))
		})
	}
})
