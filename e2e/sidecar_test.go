package e2e_test

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("kdsctl proxy run", func() {
	var (
		zone *testbed.ControlPlane
		port int
	)
	BeforeEach(func() {
		zone, port = bed.Zone("east"), bed.Port()
		zone.Apply(caller("web", port, "backend"), server("steady", "backend", "http", testbed.StartBackend("steady").Port, 0))
		bed.Envoy(zone, "web", "delta")
	})
	run := func(dataplane string, flags ...string) *testbed.Process {
		return bed.Start("kdsctl", nil, append([]string{"--api", zone.URL, "proxy", "run", "-f", testbed.File("dataplane.yaml", dataplane)}, flags...)...)
	}

	It("joins and leaves under steady requests, and fails none", func() {
		load, application := testbed.StartLoad(port), testbed.StartBackend("passing")
		for _, transport := range []string{"delta", "sotw", "delta"} {
			proxy := run(server("passing", "backend", "http", bed.Port(), application.Port), "--transport", transport)
			load.AwaitAnswers("passing", 50)
			Expect(proxy.Stop()).To(BeZero())
			Expect(zone.Names(api.DataplaneType)()).To(ConsistOf("web", "steady"))
		}
		Expect(load.Stop()).To(Succeed())
	})

	It("lets an open request finish before it stops Envoy", func() {
		application, inbound := testbed.StartBackend("slow"), bed.Port()
		proxy := run(server("slow", "other", "http", inbound, application.Port))
		Eventually(proxy.Log).Should(ContainSubstring("the proxy is ready"))
		answers := make(chan testbed.Answer, 1)
		go func() { answer, _ := testbed.Call(inbound, "GET /", "x-delay: 3s"); answers <- answer }()
		Eventually(application.Requests).Should(BeEquivalentTo(1))
		proxy.Signal(syscall.SIGINT)
		Eventually(answers).Should(Receive(from("slow")))
		Expect(proxy.Wait()).To(BeZero())
		Expect(testbed.Call(inbound, "GET /")).Error().To(MatchError(syscall.ECONNREFUSED))
	})

	It("never becomes an endpoint if its port is taken, and says so", func() {
		load := testbed.StartLoad(port)
		_, taken := testbed.Listen()
		proxy := run(server("blocked", "backend", "http", taken, 1))
		Expect(proxy.Wait()).To(Equal(2))
		Expect(proxy.Log()).To(MatchRegexp("the proxy rejected LDS: .*Address already in use"))
		Expect(zone.Names(api.DataplaneType)()).NotTo(ContainElement("blocked"))
		Expect(load.Stop()).To(Succeed())
	})

	It("puts back the Dataplane that it found if the start fails", func() {
		_, taken := testbed.Listen()
		Expect(run(server("steady", "backend", "http", taken, 1)).Wait()).To(Equal(2))
		Eventually(func() (testbed.Answer, error) { return testbed.Call(port, "GET /") }).Should(from("steady"))
	})

	It("says what has no effect, and leaves in order when its terminal closes", func() {
		// Under nohup the child would inherit an ignored SIGHUP, which a handler here prevents.
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
		proxy := run(caller("lonely", bed.Port(), "nobody"))
		Eventually(proxy.Log).Should(ContainSubstring("the proxy is ready"))
		Expect(proxy.Log()).To(ContainSubstring("tcp:service:nobody has no ready endpoint"))
		proxy.Signal(syscall.SIGHUP)
		Expect(proxy.Wait()).To(BeZero())
		Expect(zone.Names(api.DataplaneType)()).NotTo(ContainElement("lonely"))
	})

	It("leaves alone a Dataplane that another Envoy serves", func() {
		second := run(caller("web", port, "backend"), "--timeout", "2s")
		Expect(second.Wait()).To(Equal(3))
		Expect(second.Log()).To(ContainSubstring("another Envoy is connected as dataplane/web"))
		Expect(zone.Names(api.DataplaneType)()).To(ContainElement("web"))
	})
})

var _ = Describe("kdsctl demo", func() {
	It("shifts the traffic of both zones, crosses and fails over between them, and leaves nothing behind", func() {
		// The wrapper notes the process id of each Envoy.
		scratch, pids := GinkgoT().TempDir(), testbed.File("pids", "")
		envoy := filepath.Join(GinkgoT().TempDir(), "envoy")
		Expect(os.WriteFile(envoy, []byte("#!/bin/sh\n[ $1 = --version ] || echo $$ >>'"+pids+"'\nexec '"+bed.EnvoyPath+"' \"$@\"\n"), 0o700)).To(Succeed())
		demo := bed.Start("kdsctl", []string{"TMPDIR=" + scratch, "KDS_ENVOY=" + envoy}, "demo")
		Expect(demo.Wait()).To(BeZero())
		for _, zone := range []string{"east", "west"} {
			Expect(demo.Log()).To(MatchRegexp(zone + `  got meshhttproute/backend-\w{16}; first answer from v2 after \S+; requests: \d+ to v1, \d+ to v2, 0 failed`))
		}
		Expect(demo.Log()).To(ContainSubstring("east  called the backend of west, which saw the caller spiffe://default/web\n"))
		Expect(demo.Log()).To(MatchRegexp(`west  first answer from east after \S+; requests: \d+ to west, \d+ to east, 0 failed`))
		Expect(demo.Log()).To(MatchRegexp(`(?s)east  rejected\n  web rejected envoyconfig/echo: .*Address already in use.*east  synced.*none failed`))
		Expect(os.ReadDir(scratch)).To(BeEmpty())
		started, err := os.ReadFile(pids)
		Expect(err).NotTo(HaveOccurred())
		Expect(strings.Fields(string(started))).To(HaveLen(8))
		for pid := range strings.FieldsSeq(string(started)) {
			Expect(bed.Run("", "/bin/sh", "-c", "kill -0 "+pid).Code).NotTo(BeZero())
		}
	})
})
