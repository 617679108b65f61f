package edge_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// backendOver asks over an open connection, and returns who answered.
func backendOver(connection net.Conn) (string, error) {
	if _, err := fmt.Fprint(connection, "HEAD / HTTP/1.1\r\nHost: edge\r\n\r\n"); err != nil {
		return "", err
	}
	response, err := http.ReadResponse(bufio.NewReader(connection), &http.Request{Method: http.MethodHead})
	if err != nil {
		return "", err
	}
	return response.Header.Get("x-backend"), response.Body.Close()
}

var _ = Describe("a fleet in two zones", Ordered, func() {
	var (
		global         *testbed.ControlPlane
		east, west     site
		sites          []site
		port, tcpPort  int
		backends       []*testbed.Backend
		eastOnlyPort   int
		settleAllZones = func() {
			GinkgoHelper()
			for _, s := range sites {
				s.Settle(global)
			}
		}
	)
	name := func(version int) string { return fmt.Sprint("v", version%2) }
	// Each version has a cluster of a new name, with and without EDS in turn. Both proxies bind the ports, and share the connections.
	shop := func(version int) string {
		cluster, backend := fmt.Sprint("shop-", version), backends[version%2].Port
		listeners := list("listeners", listener("http", port, httpTo(cluster)), listener("tcp", tcpPort, tcpTo(cluster)))
		if version%3 == 0 {
			return envoyConfig("shop", listeners, list("clusters", staticCluster(cluster, backend)))
		}
		return envoyConfig("shop", listeners, list("clusters", `{name: `+cluster+`, type: eds}`), list("endpoints", assignment(cluster, backend)))
	}
	// loadBoth opens connections until each proxy has some.
	loadBoth := func(headers ...string) (loads []*testbed.Load) {
		GinkgoHelper()
		const requests = `^http\.edge\.downstream_rq_total`
		inEast, inWest := east.envoy.Stat(requests), west.envoy.Stat(requests)
		Eventually(func() float64 {
			loads = append(loads, testbed.StartLoad(port, headers...))
			loads[len(loads)-1].AwaitAnswers(name(0), 20)
			return min(east.envoy.Stat(requests)-inEast, west.envoy.Stat(requests)-inWest)
		}).Should(BeNumerically(">", 0))
		return loads
	}

	BeforeAll(func() {
		global, port, tcpPort, eastOnlyPort = bed.Global(), bed.Port(), bed.Port(), bed.Port()
		backends = []*testbed.Backend{testbed.StartBackend(name(0)), testbed.StartBackend(name(1))}
		global.Apply(shop(0))
		east = startSite(bed.JoinedZone(global, "east", "--cluster-linger", "200ms"), "delta")
		west = startSite(bed.JoinedZone(global, "west", "--cluster-linger", "200ms"), "sotw")
		sites = []site{east, west}
	})

	It("replaces its cluster again and again, with no failed request and no drain", func() {
		loads := loadBoth()
		open, err := net.Dial("tcp", testbed.Loopback(tcpPort))
		Expect(err).NotTo(HaveOccurred())
		defer func() { _ = open.Close() }()
		Expect(backendOver(open)).To(Equal(name(0)))

		const last = 11
		for version := 1; version <= last; version++ {
			global.Apply(shop(version))
			settleAllZones()
			loads[0].AwaitAnswers(name(version), 20)
		}
		for _, s := range sites {
			Eventually(s.envoy.Page).WithArguments("/clusters").ShouldNot(ContainSubstring(fmt.Sprint("shop-", last-1)))
			Eventually(s.envoy.Stat).WithArguments(fmt.Sprint(`^cluster\.shop-`, last, `\.upstream_rq_200`)).Should(BeNumerically(">", 0))
			Expect(s.envoy.Stat(drains)).To(BeZero())
			Expect(s.envoy.Stat(`upstream_rq_retry|update_rejected`)).To(BeZero())
		}
		for _, load := range loads {
			Expect(load.Stop()).To(Succeed())
		}
		Expect(backendOver(open)).To(Equal(name(0)), "the connection has outlived its cluster")
		Eventually(answerAt(tcpPort)).Should(from(name(last)))
	})

	It("renames a listener, and moves it to another port, with no failed request", func() {
		global.Apply(shop(0))
		settleAllZones()
		Eventually(answerAt(port)).MustPassRepeatedly(10).Should(from(name(0)))
		// A rename drains, which would cut a kept connection.
		loads := loadBoth("connection: close")
		global.Apply(strings.Replace(shop(1), "{name: http,", "{name: renamed,", 1))
		settleAllZones()
		for _, load := range loads {
			load.AwaitAnswers(name(1), 20)
			Expect(load.Stop()).To(Succeed())
		}

		moved := bed.Port()
		global.Apply(strings.Replace(shop(2), address(tcpPort), address(moved), 1))
		settleAllZones()
		Eventually(answerAt(moved)).Should(from(name(2)))
		Expect(east.envoy.Stat(`update_rejected`) + west.envoy.Stat(`update_rejected`)).To(BeZero())
	})

	It("loses no request to a zone that restarts with a change waiting", func() {
		global.Apply(shop(12))
		settleAllZones()
		Eventually(answerAt(port)).MustPassRepeatedly(10).Should(from(name(12)))
		loads := loadBoth()
		for _, s := range sites {
			s.Stop()
		}
		global.Apply(shop(13))
		for _, s := range sites {
			s.Restart()
			Eventually(s.envoy.Page).WithArguments("/clusters").Should(And(ContainSubstring("shop-13"), Not(ContainSubstring("shop-12"))))
		}
		for _, load := range loads {
			load.AwaitAnswers(name(13), 20)
			Expect(load.Stop()).To(Succeed())
		}
	})

	It("adds a zone's own to the global's, and shares a cluster that both spell alike", func() {
		global.Apply(shop(15))
		east.Apply(envoyConfig("local", list("listeners", listener("local", eastOnlyPort, httpTo("shop-15"))), list("clusters", staticCluster("shop-15", backends[1].Port))))
		settleAllZones()
		Eventually(answerAt(eastOnlyPort)).Should(from(name(15)))
		Eventually(global.Names(api.EnvoyConfigType)).Should(ConsistOf("shop", "local"))
		Expect(west.Names(api.EnvoyConfigType)()).To(ConsistOf("shop"))
	})

	It("keeps what it has while two clash, and names both", func() {
		before := east.envoy.Page("/listeners")
		east.Apply(envoyConfig("local", list("listeners", listener("local", port, httpTo("shop-15"))), list("clusters", staticCluster("shop-15", backends[0].Port))))
		Eventually(east.Proxy("edge")).Should(And(
			rejectedWith(`this zone's envoyconfig/local: clusters[0]: envoyconfig/shop has another cluster called "shop-15"`),
			rejectedWith(`the port is that of the listener "http" of envoyconfig/shop`)))
		Expect(east.envoy.Page("/listeners")).To(Equal(before))
		Expect(answerAt(eastOnlyPort)()).To(from(name(15)))

		east.Kdsctl("delete", "envoyconfig", "local").OK()
		settleAllZones()
		Eventually(func() error { _, err := answerAt(eastOnlyPort)(); return err }).Should(MatchError(ContainSubstring("refused")))
	})

	It("reports what only Envoy can reject, and goes on with what it had", func() {
		global.Apply(shop(16))
		settleAllZones()
		Eventually(answerAt(port)).MustPassRepeatedly(10).Should(from(name(16)))
		loads := loadBoth()
		global.Apply(strings.Replace(shop(17), "{name: router,", `{name: odd, typed_config: {"@type": type.googleapis.com/example.NoSuchFilter}}, {name: router,`, 1))
		for _, s := range sites {
			Eventually(s.Proxy("edge")).Should(rejectedWith("example.NoSuchFilter"))
			Expect(s.Kdsctl("proxy", "list").Stdout).To(ContainSubstring("example.NoSuchFilter"))
		}
		loads[0].AwaitAnswers(name(16), 50)

		global.Apply(shop(17))
		for _, s := range sites {
			Eventually(s.Proxy("edge")).Should(HaveField("State", rest.Synced))
			Expect(s.envoy.Stat(`lds\.update_rejected`)).To(BeEquivalentTo(1))
		}
		for _, load := range loads {
			load.AwaitAnswers(name(17), 20)
			Expect(load.Stop()).To(Succeed())
		}
	})

	It("is withheld from a peer without the feature, either way, and each end says so", func() {
		west.Stop()
		west.Args = append(west.Args, "--disable-feature", "kds-envoy-config")
		west.Restart()
		west.Apply(envoyConfig("own", list("clusters", staticCluster("own", 1))))
		global.Apply(shop(18))
		west.Settle(global)
		Eventually(func() string { return global.Kdsctl("zone", "show", "west").OK() }).Should(
			MatchRegexp(`envoyconfig/shop\W+the zone lacks the feature kds-envoy-config`))
		Expect(west.Kdsctl("zone", "show", "west").OK()).To(And(
			ContainSubstring("envoyconfig/own is withheld from the global"), ContainSubstring("stays as an earlier global left it")))
		Expect(global.Names(api.EnvoyConfigType)()).To(ConsistOf("shop"))
		Expect(west.envoy.Page("/clusters")).To(And(ContainSubstring("shop-17"), Not(ContainSubstring("shop-18"))))

		west.Kdsctl("delete", "envoyconfig", "shop").OK()
		Expect(east.Kdsctl("delete", "envoyconfig", "shop").Stderr).To(ContainSubstring("owned by the global"))
	})
})
