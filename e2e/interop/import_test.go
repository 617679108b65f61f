//go:build interop

package interop_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("kdsctl import of a real export", Ordered, ContinueOnFailure, func() {
	var global, zone, alone *kuma
	BeforeAll(func() {
		global = kumaGlobal()
		global.Apply(exclusiveMesh, securedMesh, secret, legacyRetry, timeout("slow", api.OriginGlobal, "7s"))
		remove(global.ControlPlane, api.MeshRetryType, "mesh-retry-all-default")
		zone, alone = kumaZone("east", plaintext(global.ControlPlane)), kumaZone("east", "")
		alone.awaitDefaults()
		Eventually(zone.Names(api.MeshTimeoutType)).Should(ContainElement("slow"))
		Eventually(zone.Names(api.MeshType)).Should(ContainElement("default"))
		for _, k := range []*kuma{zone, alone} {
			k.Apply(dataplane("web"), service("api", 80), timeout("own", api.OriginZone, "3s"))
		}
		Eventually(global.Names(api.MeshServiceType)).Should(ConsistOf("web", "api"))
		Eventually(global.Names(api.MeshTimeoutType)).Should(ContainElement("own"))
	})

	DescribeTable("from a global", func(profile string) {
		export := global.export(profile, "--include-admin")
		listed := bed.Run("", "kdsctl", "import", "-f", export, "--dry-run").OK()
		Expect(listed).To(And(MatchRegexp(`not carried:\n  retry/old .*Use MeshRetry.\ncarried`), MatchRegexp(`mesh/secured .*--allow-unenforced`)))

		ours := bed.Global("--insecure")
		Expect(ours.Kdsctl("import", "-f", export)).To(HaveField("Code", 1))
		imported := ours.Kdsctl("import", "-f", export, "--allow-unenforced")
		Expect(listed + imported.OK() + imported.Stderr).NotTo(MatchRegexp(`b3BlbnNlc2FtZQ|opensesame|LS0tLS1CRUdJT|PRIVATE KEY`))
		Expect(contents(ours, specText, api.SecretType)).To(Equal(contents(global.ControlPlane, specText, api.SecretType)))
		Expect(ours.Names(api.MeshType)()).To(ConsistOf("default", "secured"))
		Expect(ours.Names(api.HostnameGeneratorType)()).To(HaveEach(HavePrefix("synced-")))
		if profile == "federation" {
			Expect(listed).To(ContainSubstring("the export has no policies"))
			return
		}
		Expect(ours.Names(api.MeshTimeoutType)()).To(And(ContainElement("slow"), Not(ContainElement("own"))))
		Expect(ours.Names(api.MeshRetryType)()).To(ConsistOf("mesh-retry-all-secured"))
	},
		Entry(nil, "federation"), Entry(nil, "federation-with-policies"), Entry(nil, "no-dataplanes"), Entry(nil, "all"),
	)

	DescribeTable("from a zone", func(profile string, carried ...string) {
		export := zone.export(profile)
		Expect(bed.Run("", "kdsctl", "import", "-f", export, "--dry-run")).To(HaveField("Stderr", ContainSubstring("pass --zone-resources")))
		ours := ourZone("east", plaintext(bed.Global("--insecure")))
		before := contents(ours, specText, everyday()...)
		ours.Kdsctl("import", "-f", export, "--zone-resources").OK()
		var added []string
		for key := range contents(ours, specText, everyday()...) {
			if before[key] == "" {
				added = append(added, key)
			}
		}
		Expect(added).To(ConsistOf(carried))
		Expect(ours.Names(api.HostnameGeneratorType)()).To(HaveEach(HavePrefix("local-")))
	},
		Entry(nil, "federation"),
		Entry(nil, "federation-with-policies", "meshtimeout/own"),
		Entry(nil, "no-dataplanes", "meshtimeout/own", "meshservice/api"),
		Entry(nil, "all", "meshtimeout/own", "meshservice/api", "dataplane/web"),
	)

	It("from a zone that runs alone, into one that does", func() {
		ours := bed.Zone("east", "--insecure")
		ours.Kdsctl("import", "-f", alone.export("all", "--include-admin"), "--zone-resources").OK()
		for _, typ := range everyday() {
			Expect(ours.Names(typ)()).To(ConsistOf(alone.Names(typ)()))
		}
	})

	It("from a zone that runs alone, into a global", func() {
		ours := bed.Global("--insecure")
		ours.Kdsctl("import", "-f", alone.export("federation-with-policies")).OK()
		Expect(ours.Names(api.MeshTimeoutType)()).To(ConsistOf(alone.Names(api.MeshTimeoutType)()))
	})

	It("refuses the Kubernetes form, in which a zone's policy looks like the global's", func() {
		Expect(bed.Run("", "kdsctl", "import", "-f", global.export("all", "--format", "kubernetes"), "--dry-run")).
			To(And(HaveField("Code", 1), HaveField("Stderr", ContainSubstring("--format universal"))))
	})

	It("says when kumactl has cut a list short, and takes the rest from Kuma's API", func() {
		for i := range 120 {
			Expect(global.put(testbed.Parse(timeout(fmt.Sprint("many-", i), api.OriginGlobal, "1s"))[0])).To(Succeed())
		}
		const list = "/meshes/default/meshtimeouts?size=1000"
		ours := bed.Global("--insecure", "--allow-unenforced")
		Expect(ours.Kdsctl("import", "-f", global.export("all")).OK()).To(And(ContainSubstring("GET "+list), ContainSubstring("has no secrets")))
		rest, err := testbed.Fetch(global.URL + list)
		Expect(err).NotTo(HaveOccurred())
		ours.Kdsctl("import", "-f", testbed.File("rest.json", rest)).OK()
		Expect(append(ours.Names(api.MeshTimeoutType)(), "own")).To(ConsistOf(global.Names(api.MeshTimeoutType)()))
	})
})
