//go:build deploy

package deploy_test

import (
	"encoding/json"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// prometheus is the URL of a running one.
type prometheus string

// startPrometheus runs the shipped files in a folder that has their tokens and CAs. Only the targets and the times differ,
// and there is a further job for the replica at an address.
func startPrometheus(folder, replica string, targets ...string) prometheus {
	GinkgoHelper()
	rules := shipped("deploy/prometheus/rules.yaml")
	for pattern, brisk := range map[string]string{`for: \d+m`: "for: 0s", `\[\d+m\]`: "[10s]", `offset \d+m`: "offset 1s"} {
		rules = regexp.MustCompile(pattern).ReplaceAllString(rules, brisk)
	}
	write(filepath.Join(folder, "rules.yaml"), rules)
	config, address := filepath.Join(folder, "prometheus.yaml"), testbed.Loopback(bed.Port())
	settings := strings.NewReplacer(append(targets, "15s", "400ms")...).Replace(shipped("deploy/prometheus/prometheus.yaml"))
	Expect(settings).NotTo(ContainSubstring("example.com"), "every target must be on loopback")
	write(config, settings+"  - {job_name: kds-replica, static_configs: [{targets: ['"+replica+"']}]}\n")
	bed.Start(tool("prometheus", "prometheus"), nil, "--config.file", config, "--storage.tsdb.path", folder, "--web.listen-address", address)
	return prometheus("http://" + address)
}

type labels = map[string]string

// query returns the series of an expression.
func (p prometheus) query(expr string) ([]labels, error) {
	text, err := testbed.Fetch(string(p) + "/api/v1/query?query=" + url.QueryEscape(expr))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data struct{ Result []struct{ Metric labels } }
	}
	err = json.Unmarshal([]byte(text), &answer)
	var series []labels
	for _, result := range answer.Data.Result {
		series = append(series, result.Metric)
	}
	return series, err
}

// firing returns each alert as NAME@JOB.
func (p prometheus) firing() ([]string, error) {
	series, err := p.query(`ALERTS{alertstate="firing"}`)
	var alerts []string
	for _, alert := range series {
		alerts = append(alerts, alert["alertname"]+"@"+alert["job"])
	}
	return alerts, err
}

// namedIn returns the selectors of an expression, and the labels that it filters, groups or joins by.
func namedIn(expr string) (selectors, labelNames []string) {
	const grouping = `\b(?:by|without|on|ignoring) \(([^)]*)\)`
	labelNames = testbed.Submatches(`(\w+)(?:=|!=|=~|!~)"`, expr)
	for _, list := range testbed.Submatches(grouping, expr) {
		labelNames = append(labelNames, strings.Split(list, ", ")...)
	}
	expr = regexp.MustCompile(grouping).ReplaceAllString(expr, "(")
	for _, word := range testbed.Submatches(`(\b[a-zA-Z_][\w:]*(?:\{[^}]*\}|\(| \( )?|\{[^}]*\})`, expr) {
		if isCall := strings.HasSuffix(strings.TrimSpace(word), "("); !isCall && !slices.Contains([]string{"and", "or", "unless", "offset"}, word) {
			selectors = append(selectors, word)
		}
	}
	return selectors, labelNames
}

// unknownIn returns the selectors of an expression that match nothing, and the labels that none of their series has.
// Shown are further labels, which a legend or a summary uses.
func (p prometheus) unknownIn(expr string, shown []string) (unknown []string, err error) {
	if _, err := p.query(expr); err != nil {
		return nil, err
	}
	selectors, labelNames := namedIn(expr)
	var all []labels
	for _, selector := range selectors {
		series, err := p.query(selector)
		if err != nil {
			return nil, err
		}
		if all = append(all, series...); len(series) == 0 {
			unknown = append(unknown, selector)
		}
	}
	for _, name := range append(labelNames, shown...) {
		if !slices.ContainsFunc(all, func(series labels) bool { return series[name] != "" }) {
			unknown = append(unknown, name)
		}
	}
	return unknown, nil
}
