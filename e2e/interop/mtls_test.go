//go:build interop

package interop_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

const defaultWithCA = "{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}"

var _ = Describe("a change of mTLS", func() {
	It("halts for a Kuma zone, which keeps the former Mesh until the override and takes our keys", func() {
		global := bed.Global("--insecure")
		zone := kumaZone("east", "grpc://"+global.Address)
		zone.awaitDefaults()
		zone.Apply(dataplane("web"))
		Eventually(global.Names(api.DataplaneType)).Should(ContainElement("web"))
		Expect(zone.run("generate", "dataplane-token", "--name", "web", "--valid-for", "1h").OK()).To(HavePrefix("ey"))

		global.Apply(defaultWithCA)
		Expect(global.Kdsctl("mtls", "wait")).To(And(HaveField("Code", 1), HaveField("Stdout", ContainSubstring("east (unknown)"))))
		Expect(specOf(zone.ControlPlane, api.MeshType, "default")()).NotTo(ContainSubstring("mtls"))

		global.Kdsctl("mtls", "proceed").OK()
		global.Kdsctl("mtls", "wait").OK()
		Eventually(specOf(zone.ControlPlane, api.MeshType, "default")).Should(ContainSubstring("enabledBackend"))
		Expect(zone.Names(api.SecretType)()).To(ContainElements("default.ca-builtin-cert-ca", "default.ca-builtin-key-ca"))
	})

	It("reaches a kds zone from a Kuma global, with Kuma's CA", func() {
		global := kumaGlobal()
		east := bed.Zone("east", "--insecure", "--global", "grpc://"+global.Address)
		Eventually(east.Names(api.MeshType)).Should(ContainElement("default"))
		global.Apply(defaultWithCA)
		Eventually(func() (rest.MutualTLS, error) { return east.Client.MutualTLS(context.Background(), "default", 0) }).Should(
			And(HaveField("State", rest.Synced), HaveField("InEffect.Mode", "strict"), HaveField("InEffect.Issuer", Not(BeEmpty()))))
	})
})
