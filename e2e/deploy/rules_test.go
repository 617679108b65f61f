//go:build deploy

package deploy_test

import (
	"encoding/json"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"go.yaml.in/yaml/v3"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

const manual = "https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#"

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

func shippedRules() (rules []rule) {
	GinkgoHelper()
	var file struct{ Groups []struct{ Rules []rule } }
	Expect(yaml.Unmarshal([]byte(shipped("deploy/prometheus/rules.yaml")), &file)).To(Succeed())
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	Expect(rules).NotTo(BeEmpty())
	return rules
}

type panel struct {
	Links   []struct{ URL string }
	Targets []struct{ Expr, LegendFormat string }
}

func shippedPanels() []panel {
	GinkgoHelper()
	var dashboard struct{ Panels []panel }
	Expect(json.Unmarshal([]byte(shipped("deploy/grafana/kds.json")), &dashboard)).To(Succeed())
	Expect(dashboard.Panels).To(ContainElement(HaveField("Targets", Not(BeEmpty()))))
	return dashboard.Panels
}

var _ = Describe("the rules", func() {
	It("pass promtool, with a case in which each alert fires", func() {
		promtool, folder := tool("promtool", "prometheus"), filepath.Join(bed.Root, "deploy/prometheus")
		bed.Run("", promtool, "check", "rules", "--lint-fatal", filepath.Join(folder, "rules.yaml")).OK()
		bed.Run("", promtool, "test", "rules", filepath.Join(folder, "rules_test.yaml")).OK()
		tested := testbed.Submatches(`alertname="(\w+)"`, shipped("deploy/prometheus/rules_test.yaml"))
		for _, r := range shippedRules() {
			Expect(r.Alert).To(Or(BeEmpty(), BeElementOf(tested)))
		}
	})

	It("link to sections of the manual that say what to run, as does the dashboard", func() {
		sections := map[string]string{}
		for _, section := range strings.Split(shipped("docs/troubleshooting.md"), "\n### ")[1:] {
			title, text, _ := strings.Cut(section, "\n")
			sections[manual+strings.ToLower(title)] = text
		}
		linked := map[string]bool{}
		for _, r := range shippedRules() {
			if link := r.Annotations["runbook_url"]; r.Alert != "" {
				Expect(link).To(Equal(manual + strings.ToLower(r.Alert)))
				Expect(sections[link]).To(ContainSubstring("\n$ "), link)
				linked[link] = true
			}
		}
		Expect(sections).To(HaveLen(len(linked)), "each section has an alert")
		for _, p := range shippedPanels() {
			for _, link := range p.Links {
				Expect(linked).To(HaveKey(link.URL))
			}
		}
	})
})
