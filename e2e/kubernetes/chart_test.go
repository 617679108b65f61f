//go:build kubernetes

package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func hasDefinition(d *api.Descriptor) bool { return !d.Sensitive && !d.Insight }

var _ = Describe("the chart", func() {
	DescribeTable("passes helm lint", func(values string) {
		bed.Run("", tools.helm, "lint", "--strict", chart(), "--kube-version=1.30.0", "--set", "image=kds,"+values).OK()
	}, Entry(nil, "mode=global"), Entry(nil, "zone.name=east,ingress.enabled=true,egress.enabled=true,postgresSecret=db,replicas=3"))

	DescribeTable("refuses values that would have no effect", func(values, reason string) {
		Expect(bed.Run("", tools.helm, "template", chart(), "--kube-version=1.30.0", "--set", values)).To(testbed.Exit(1, reason))
	},
		Entry(nil, "zone.name=east", "image is needed"),
		Entry(nil, "image=kds,zone.name=east,replica=2", "replica"),
		Entry(nil, "image=kds,zone.name=east,replicas=2", "needs postgresSecret"),
		Entry(nil, "image=kds,mode=global,ingress.enabled=true", "no effect on a global"),
	)

	It("has definitions that take each valid manifest in KDS_CORPUS, and keep all of it", func() {
		if os.Getenv("KDS_CORPUS") == "" {
			Skip("KDS_CORPUS is not set")
		}
		files, err := filepath.Glob(filepath.Join(os.Getenv("KDS_CORPUS"), "*", "*.yaml"))
		Expect(files, err).NotTo(BeEmpty())
		c, types := startCluster(), api.NewTypes()
		c.kubectl("create", "-f", filepath.Join(chart(), "crds")).OK()
		c.kubectl("wait", "--for=condition=Established", "crds", "--all").OK()
		var written []*api.Resource
		var namespaces []string
		args := []string{"create", "--dry-run=server", "-o", "json"}
		for _, file := range files {
			reader := manifest.NewReader(types, manifest.Options{})
			Expect(reader.ReadPath(file)).To(Succeed())
			if found := reader.Documents(); reader.ErrorCount() == 0 && len(found) == 1 && found[0].IsKubernetes() && hasDefinition(types.Get(found[0].Resource.Type)) {
				written, args = append(written, found[0].Resource), append(args, "-f", file)
				if namespace := found[0].Resource.Namespace(); namespace != "" {
					namespaces = append(namespaces, fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, namespace))
				}
			}
		}
		Expect(len(written)).To(BeNumerically(">", 50))
		AddReportEntry("manifests", len(written))
		c.apply(namespaces...).OK()
		answers := json.NewDecoder(strings.NewReader(c.kubectl(args...).OK()))
		for _, r := range written {
			var answer json.RawMessage
			Expect(answers.Decode(&answer)).To(Succeed())
			Expect(testbed.Parse(string(answer))[0].Spec).To(Equal(r.Spec), "%s", r.Key)
		}
	})
})
