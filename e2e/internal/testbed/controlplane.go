package testbed

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/rest"
)

// ControlPlane is a running kds-global or kds-zone.
type ControlPlane struct {
	*Process
	Client *client.Client
	// Name is a zone's. URL is the API's, and Address the HOST:PORT of KDS or xDS.
	Name, URL, Address, DataDir string

	testbed *Testbed
}

// Loopback returns 127.0.0.1:port.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Global starts a global, which has TLS and tokens unless flags has --insecure.
func (t *Testbed) Global(flags ...string) *ControlPlane {
	GinkgoHelper()
	return t.controlPlane("kds-global", "", "--kds-addr", flags)
}

// Zone starts a zone. Flags say how it reaches its global, if it has one.
func (t *Testbed) Zone(name string, flags ...string) *ControlPlane {
	GinkgoHelper()
	return t.controlPlane("kds-zone", name, "--xds-addr", append([]string{"--name", name}, flags...))
}

// JoinedZone starts a zone with a join string of the global, and waits until it is synced.
func (t *Testbed) JoinedZone(global *ControlPlane, name string, flags ...string) *ControlPlane {
	GinkgoHelper()
	zone := t.Zone(name, append([]string{"--join-file", global.JoinFile(name)}, flags...)...)
	Eventually(func() rest.Link { return global.Link(name) }).Should(HaveField("State", rest.Synced))
	return zone
}

// Launch starts a global, or a zone if it has a name, with a command line of the caller's. The testbed's ports and folder override those in it.
func (t *Testbed) Launch(name, address string, command []string) *ControlPlane {
	GinkgoHelper()
	addressFlag := "--kds-addr"
	if name != "" {
		addressFlag = "--xds-addr"
	}
	apiAddress := Loopback(t.Port())
	c := &ControlPlane{Name: name, URL: "http://" + apiAddress, Address: address, DataDir: GinkgoT().TempDir(), testbed: t}
	c.start(append(command, "--data-dir", c.DataDir, "--api-addr", apiAddress, addressFlag, address))
	return c
}

func (t *Testbed) controlPlane(program, name, addressFlag string, flags []string) *ControlPlane {
	GinkgoHelper()
	apiAddress := Loopback(t.Port())
	c := &ControlPlane{Name: name, URL: "http://" + apiAddress, Address: Loopback(t.Port()), DataDir: GinkgoT().TempDir(), testbed: t}
	c.start(append([]string{program, "run", "--data-dir", c.DataDir, "--api-addr", apiAddress, addressFlag, c.Address}, flags...))
	return c
}

func (c *ControlPlane) start(command []string) {
	GinkgoHelper()
	var err error
	c.Client, err = client.New(c.URL, client.Options{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(c.Client.Close)
	c.Process = c.testbed.Start(command[0], nil, command[1:]...)
	c.awaitReady()
}

// Restart starts the process again after Kill or Stop, on the same ports and directory.
func (c *ControlPlane) Restart() {
	GinkgoHelper()
	c.Client.Close()
	c.Start()
	c.awaitReady()
}

func (c *ControlPlane) awaitReady() {
	GinkgoHelper()
	Eventually(func() error {
		if c.HasExited() {
			return StopTrying("it has exited: " + c.Log())
		}
		_, err := Fetch(c.URL + "/ready")
		return err
	}).Should(Succeed())
}

// Fetch returns the body of a GET that answers 200.
func Fetch(url string) (string, error) {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}).Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// Kdsctl runs kdsctl against the process.
func (c *ControlPlane) Kdsctl(args ...string) Result {
	GinkgoHelper()
	return c.testbed.Run("", "kdsctl", append([]string{"--api", c.URL}, args...)...)
}

// JoinFile returns the path of a new join string for a zone.
func (c *ControlPlane) JoinFile(zone string) string {
	GinkgoHelper()
	issued, err := c.Client.CreateToken(context.Background(), rest.TokenRequest{Grant: rest.Grant{Name: zone, Role: rest.RoleZone}, ValidFor: "1h"})
	Expect(err).NotTo(HaveOccurred())
	return File(zone+".join", issued.Secret)
}

// Parse returns the resources of a valid text.
func Parse(text string) []*api.Resource {
	GinkgoHelper()
	reader := manifest.NewReader(api.NewTypes(), manifest.Options{})
	Expect(reader.Read("spec", strings.NewReader(text))).To(Succeed())
	Expect(reader.ErrorCount()).To(BeZero(), "%v", reader.Diagnostics())
	var resources []*api.Resource
	for _, document := range reader.Documents() {
		resources = append(resources, document.Resource)
	}
	return resources
}

// Apply writes documents in one transaction, and returns its revision.
func (c *ControlPlane) Apply(documents ...string) api.Revision {
	GinkgoHelper()
	applied, err := c.Client.Apply(context.Background(), Parse(strings.Join(documents, "\n---\n")), client.ApplyOptions{})
	Expect(err).NotTo(HaveOccurred())
	return applied.Revision
}

// List returns the resources of a type in all meshes.
func (c *ControlPlane) List(typ api.Type) []*api.Resource {
	GinkgoHelper()
	listing, err := c.Client.List(context.Background(), typ, client.ListOptions{})
	Expect(err).NotTo(HaveOccurred())
	return listing.Resources
}

// Names returns a function, for Eventually, that lists the display names of a type.
func (c *ControlPlane) Names(typ api.Type) func() []string {
	return func() []string {
		var names []string
		for _, r := range c.List(typ) {
			names = append(names, r.DisplayName())
		}
		return names
	}
}

// Link returns a zone's link, or the zero one if the process knows no such zone.
func (c *ControlPlane) Link(zone string) rest.Link {
	GinkgoHelper()
	link, err := c.Client.Link(context.Background(), zone)
	if !client.HasStatus(err, http.StatusNotFound) {
		Expect(err).NotTo(HaveOccurred())
	}
	return link
}

// Proxy returns a function, for Eventually, that gives the state of a proxy.
func (c *ControlPlane) Proxy(name string) func() rest.Proxy {
	return func() rest.Proxy {
		proxies, err := c.Client.Proxies(context.Background(), "")
		Expect(err).NotTo(HaveOccurred())
		for _, proxy := range proxies {
			if proxy.Name == name {
				return proxy
			}
		}
		return rest.Proxy{}
	}
}

// Revision is the newest of the process's store.
func (c *ControlPlane) Revision() api.Revision {
	GinkgoHelper()
	process, err := c.Client.Process(context.Background())
	Expect(err).NotTo(HaveOccurred())
	return process.Revision
}

// Settle waits until a zone has all that the global has for it, and its proxies have acknowledged that.
func (c *ControlPlane) Settle(global *ControlPlane) {
	GinkgoHelper()
	Eventually(func() rest.Link { return global.Link(c.Name) }).WithPolling(2 * time.Millisecond).Should(HaveField("State", rest.Synced))
	Expect(c.Client.ProxiesBehind(context.Background(), c.Revision(), 30*time.Second)).To(BeEmpty())
}

// Metric sums the samples whose line starts with prefix.
func (c *ControlPlane) Metric(prefix string) float64 {
	GinkgoHelper()
	return sumSamples(c.URL+"/metrics", func(line string) bool { return strings.HasPrefix(line, prefix) })
}

func sumSamples(url string, wanted func(line string) bool) (sum float64) {
	GinkgoHelper()
	text, err := Fetch(url)
	Expect(err).NotTo(HaveOccurred())
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); wanted(line) {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			Expect(err).NotTo(HaveOccurred())
			sum += value
		}
	}
	return sum
}
