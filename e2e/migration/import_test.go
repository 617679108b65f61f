package migration_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

const (
	ofGlobal = "testdata/global.yaml"
	ofZone   = "testdata/zone.yaml"
	mesh     = "{type: Mesh, name: default}"
)

type report struct {
	Carried, Skipped        []api.Key
	NotCarried, NotEnforced []rest.Verdict
	Notes                   []string
}

func dryRun(path string, flags ...string) testbed.Result {
	GinkgoHelper()
	return bed.Run("", "kdsctl", append([]string{"import", "-f", path, "--dry-run", "-o", "json"}, flags...)...)
}

func reportOf(path string, flags ...string) (r report) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(dryRun(path, flags...).OK()), &r)).To(Succeed())
	return r
}

func names(keys []api.Key) (texts []string) {
	for _, key := range keys {
		texts = append(texts, key.String())
	}
	return texts
}

func timeouts(count int) (documents []string) {
	for i := range count {
		documents = append(documents, fmt.Sprintf("{type: MeshTimeout, name: t%d, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}]}}", i))
	}
	return documents
}

func exportOf(documents ...string) string {
	return testbed.File("export.yaml", strings.Join(documents, "\n---\n"))
}

var _ = Describe("kdsctl import", func() {
	It("sorts a global's export without a server", func() {
		r := reportOf(ofGlobal)
		Expect(names(r.Carried)).To(ConsistOf("mesh/default", "secret/ca-key", "meshtimeout/slow", "meshmultizoneservice/api", "zone/east"))
		Expect(names(r.Skipped)).To(ConsistOf("meshtimeout/own-v466ffw5czvx5fz4"))
		Expect(r.NotCarried).To(ConsistOf(
			HaveField("Resource", HavePrefix("secret/broken")),
			And(HaveField("Resource", HavePrefix("retry/old")), HaveField("Reason", ContainSubstring("Use MeshRetry"))),
		))
		Expect(r.NotEnforced).To(ContainElement(HaveField("Reason", MatchRegexp(`^networking.outbound.passthrough: .*--allow-unenforced`))))
		Expect(r.Notes).To(BeEmpty())
	})

	It("sorts a zone's export", func() {
		r := reportOf(ofZone, "--zone-resources")
		Expect(names(r.Carried)).To(ConsistOf("dataplane/web", "meshtimeout/own"))
		Expect(names(r.Skipped)).To(ConsistOf("mesh/default", "meshservice/web", "meshtimeout/slow-zfbd2dz67fv2658c"))
		Expect(r.NotCarried).To(ConsistOf(HaveField("Resource", HavePrefix("secret/local"))))
	})

	It("refuses an export that would give resources to the wrong owner", func() {
		refusal := func(advice string) OmegaMatcher {
			return And(HaveField("Code", 1), HaveField("Stderr", ContainSubstring(advice)))
		}
		Expect(dryRun(ofZone)).To(refusal("pass --zone-resources"))
		Expect(dryRun(ofGlobal, "--zone-resources")).To(refusal("leave out --zone-resources"))
		Expect(dryRun(exportOf("{apiVersion: kuma.io/v1alpha1, kind: Mesh, metadata: {name: default}}"))).To(refusal("--format universal"))
	})

	It("says what the profile has left out", func() {
		Expect(reportOf(exportOf("{type: Mesh, name: other}")).Notes).To(ConsistOf(
			ContainSubstring("no policies"), ContainSubstring("no secrets"), ContainSubstring("no Zones"), ContainSubstring("no mesh default")))
	})

	It("says when a list ends where Kuma's first page does", func() {
		Expect(reportOf(exportOf(timeouts(99)...)).Notes).To(BeEmpty())
		Expect(reportOf(exportOf(timeouts(100)...)).Notes).To(ConsistOf(ContainSubstring("GET /meshes/default/meshtimeouts?size=1000")))
	})

	It("writes what would be carried to a new file that only its owner reads", func() {
		path := filepath.Join(GinkgoT().TempDir(), "own.yaml")
		bed.Run("", "kdsctl", "import", "-f", ofGlobal, "--write-to", path).OK()
		Expect(reportOf(path)).To(And(HaveField("Carried", reportOf(ofGlobal).Carried), HaveField("Skipped", BeEmpty())))
		Expect(os.Stat(path)).To(HaveField("Mode()", os.FileMode(0o600)))
		Expect(bed.Run("", "kdsctl", "import", "-f", ofGlobal, "--write-to", path).Stderr).To(ContainSubstring("file exists"))
	})

	It("writes all or nothing, and prints no secret", func() {
		global := bed.Global("--insecure")
		before := global.Revision()
		refused := global.Kdsctl("import", "-f", ofGlobal)
		Expect(refused.Code).To(Equal(1))
		Expect(global.Revision()).To(Equal(before))

		done := global.Kdsctl("import", "-f", ofGlobal, "--allow-unenforced")
		Expect(refused.Stdout + refused.Stderr + done.OK() + done.Stderr).NotTo(MatchRegexp(`b3BlbnNlc2FtZQ|opensesame`))
		Expect(global.Names(api.SecretType)()).To(ConsistOf("ca-key"))
		Expect(global.Link("east").Enabled).To(BeFalse())
	})

	It("leaves a zone that is yet to join no default policies of its own", func() {
		zone := bed.Zone("east", "--insecure")
		zone.Kdsctl("import", "-f", ofZone, "--zone-resources").OK()
		Expect(zone.Names(api.MeshTimeoutType)()).To(ConsistOf("own"))
		Expect(zone.Names(api.DataplaneType)()).To(ConsistOf("web"))
	})

	It("removes the default policies that the export lacks, unless they were edited or it has no policies", func() {
		global := bed.Global("--insecure")
		global.Kdsctl("import", "-f", exportOf(mesh)).OK()
		Expect(global.Names(api.MeshRetryType)()).To(ConsistOf("mesh-retry-all-default"))

		global.Apply(strings.Replace(timeouts(1)[0], "t0", "mesh-timeout-all-default", 1))
		Expect(global.Kdsctl("import", "-f", exportOf(mesh, timeouts(1)[0])).OK()).To(ContainSubstring("meshretry/mesh-retry-all-default deleted"))
		Expect(global.Names(api.MeshRetryType)()).To(BeEmpty())
		Expect(global.Names(api.MeshTimeoutType)()).To(ConsistOf("t0", "mesh-timeout-all-default"))
	})
})

var _ = DescribeTable("a list, for an export that reads one page", func(agent, query string, items int) {
	global := bed.Global("--insecure")
	global.Apply(timeouts(118)...) // and the two defaults
	request, err := http.NewRequest(http.MethodGet, global.URL+"/meshes/default/meshtimeouts"+query, nil)
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set("User-Agent", agent)
	response, err := http.DefaultClient.Do(request)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	var list rest.List
	Expect(json.NewDecoder(response.Body).Decode(&list)).To(Succeed())
	Expect(list.Items).To(HaveLen(items))
},
	Entry("is whole for kumactl", "kumactl/2.14.3 (linux; amd64)", "", 120),
	Entry("is paged for a kumactl that names a size", "kumactl/2.14.3 (linux; amd64)", "?size=7", 7),
	Entry("is paged for others", "curl/8", "", 100),
)
