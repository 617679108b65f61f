package testbed

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

// Envoy is a running proxy.
type Envoy struct {
	*Process
	// Admin is the URL of its admin port.
	Admin string
}

// Envoy starts an Envoy with two workers for a zone's proxy of any type and mesh,
// from the bootstrap that kdsctl prints, and waits until it has its configuration and may get callers.
// Transport and flags go to `kdsctl proxy bootstrap`; a name that two proxies share needs --mesh or --type.
func (t *Testbed) Envoy(zone *ControlPlane, name, transport string, flags ...string) *Envoy {
	GinkgoHelper()
	port := t.Port()
	args := []string{"proxy", "bootstrap", name, "--transport", transport, "--admin-port", strconv.Itoa(port)}
	if mesh := zone.Proxy(name)().Mesh; mesh != "" {
		args = append(args, "--mesh", mesh)
	}
	bootstrap := zone.Kdsctl(append(args, flags...)...).OK()
	envoy := &Envoy{Admin: "http://" + Loopback(port), Process: t.Start(t.EnvoyPath, nil,
		"-c", File("bootstrap.yaml", bootstrap), "--concurrency", "2", "--disable-hot-restart", "--drain-time-s", "1", "--file-flush-interval-msec", "100", "--log-level", "warn")}
	DeferCleanup(envoy.showTrouble, name)
	Eventually(func() (string, error) { return Fetch(envoy.Admin + "/ready") }).Should(Equal("LIVE\n"))
	Eventually(zone.presenceOf(name)).Should(Or(BeEmpty(), Equal(api.PresenceAssumed)))
	return envoy
}

// presenceOf returns a function, for Eventually, that gives the presence label of a connected proxy.
func (c *ControlPlane) presenceOf(name string) func() (string, error) {
	return func() (string, error) {
		proxies, err := c.Client.Proxies(context.Background(), "")
		label := ""
		for _, proxy := range proxies {
			if proxy.Name != name || proxy.State == rest.Offline || proxy.State == rest.Rejected {
				continue
			}
			stored, err := c.Client.Get(context.Background(), api.Key{Type: proxy.Type, Mesh: proxy.Mesh, Name: name})
			if err != nil {
				return "", err
			}
			label += stored.Labels[api.PresenceLabel]
		}
		return label, err
	}
}

// showTrouble prints, if the spec has failed, the counters that say why a request did.
func (e *Envoy) showTrouble(name string) {
	if !CurrentSpecReport().Failed() {
		return
	}
	stats, _ := Fetch(e.Admin + "/stats?usedonly") // it may have been stopped
	trouble := regexp.MustCompile(`(?m)^.*(fail|error|reject|denied|missing|no_route|no_cluster|no_filter|none_healthy|timeout|overflow|reset|_5xx|retry).*: [1-9]\d*$`)
	GinkgoWriter.Printf("--- trouble of %s\n%s\n", name, strings.Join(trouble.FindAllString(stats, 40), "\n"))
}

// Stat sums the counters and gauges whose name matches a pattern.
func (e *Envoy) Stat(pattern string) float64 {
	GinkgoHelper()
	return sumSamples(e.Admin+"/stats", regexp.MustCompile(pattern+`: \d+\n$`).MatchString)
}

// Page returns a page of the admin port.
func (e *Envoy) Page(path string) string {
	GinkgoHelper()
	text, err := Fetch(e.Admin + path)
	Expect(err).NotTo(HaveOccurred())
	return text
}
