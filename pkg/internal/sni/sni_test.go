package sni_test

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/sni"
)

func TestSNI(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "sni")
}

func resource(typ api.Type, mesh, name string, labels map[string]string) *api.Resource {
	return &api.Resource{Key: api.Key{Type: typ, Mesh: mesh, Name: name}, Labels: labels}
}

var _ = Describe("a server name", func() {
	DescribeTable("is the one in Kuma's own tests", func(r *api.Resource, port int, name string) {
		Expect(sni.OfResource(r, uint32(port))).To(Equal(name))
	},
		Entry("MeshService", resource(api.MeshServiceType, "default", "backend", nil), 80, "a601e0c00295a9fbe.backend.80.default.ms"),
		Entry("a synced copy", resource(api.MeshServiceType, "default", "backend-4v8cd2f7b9xw5z6c", map[string]string{api.DisplayNameLabel: "backend"}),
			80, "a601e0c00295a9fbe.backend.80.default.ms"),
		Entry("MeshExternalService", resource(api.MeshExternalServiceType, "mesh-1", "meshexternalservice-1", nil), 9090, "a45e197ed7825551b.meshexternalservice-1.9090.mesh-1.mes"),
		Entry("MeshMultiZoneService", resource(api.MeshMultiZoneServiceType, "demo", "backend", nil), 8080, "ae10a8071b8a8eeb8.backend.8080.demo.mzms"),
	)

	It("has the namespace of a MeshService alone", func() {
		labels := map[string]string{api.DisplayNameLabel: "backend", api.NamespaceLabel: "shop"}
		Expect(sni.OfResource(resource(api.MeshServiceType, "demo", "backend.shop", labels), 80)).To(MatchRegexp(`^a\w{16}\.backend\.shop\.80\.demo\.ms$`))
		Expect(sni.OfResource(resource(api.MeshMultiZoneServiceType, "demo", "backend.shop", labels), 8080)).To(Equal("ae10a8071b8a8eeb8.backend.8080.demo.mzms"))
	})

	It("cuts long names after hashing them", func() {
		of := func(end string) string {
			return sni.OfResource(resource(api.MeshServiceType, "demo", strings.Repeat("n", 62)+end, nil), 80)
		}
		Expect(of("a")).To(And(HaveSuffix("."+strings.Repeat("n", 62)+"x.80.demo.ms"), Not(Equal(of("b")))))
	})

	It("spells tags in order, with the mesh, and reads them back", func() {
		tags := map[string]string{"kuma.io/service": "backend", "version": "v2"}
		Expect(sni.OfTags("mesh1", tags)).To(Equal("backend{mesh=mesh1,version=v2}"))
		mesh, parsed := sni.ParseTags("backend{mesh=mesh1,version=v2}")
		Expect(mesh).To(Equal("mesh1"))
		Expect(parsed).To(Equal(tags))
	})
})
