package transports_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// jwtStart is how every token begins.
const jwtStart = "eyJhbGciOi"

// tokensOf returns a function that lists the ids of the tokens under a name.
func tokensOf(zone *testbed.ControlPlane, name string) func() []string {
	return func() (ids []string) {
		tokens, err := zone.Client.Tokens(context.Background())
		Expect(err).NotTo(HaveOccurred())
		for _, token := range tokens {
			if token.Name == name {
				ids = append(ids, token.ID)
			}
		}
		return ids
	}
}

var _ = Describe("the token of a proxy", Ordered, ContinueOnFailure, func() {
	var zone *testbed.ControlPlane
	BeforeAll(func() {
		zone = bed.Zone("east")
		zone.Apply(server("v1", "backend", "http", testbed.StartBackend("v1").Port, 0), server("v2", "backend", "http", testbed.StartBackend("v2").Port, 0))
	})

	DescribeTable("is renewed by proxy run, shows nowhere, and is revoked at the stop", func(transport string) {
		port := bed.Port()
		zone.Apply(routeTo("v1"))
		proxy := run(zone, caller("renewed", port, "backend"), "--valid-for", "4s", "--transport", transport)
		Eventually(proxy.Log).Should(ContainSubstring("the proxy is ready"))
		load, first := testbed.StartLoad(port), tokensOf(zone, "renewed")()[0]
		Eventually(tokensOf(zone, "renewed")).ShouldNot(ContainElement(first))
		zone.Apply(routeTo("v2"))
		load.AwaitAnswers("v2", 10)
		Expect(load.Stop()).To(Succeed())

		var dump string
		Eventually(func() string { dump = zone.Kdsctl("proxy", "config", "renewed").Stdout; return dump }).Should(ContainSubstring("dynamic_listeners"))
		Expect(dump + proxy.Log() + zone.Log()).NotTo(ContainSubstring(jwtStart))
		Expect(proxy.Stop()).To(BeZero())
		Expect(tokensOf(zone, "renewed")()).To(BeEmpty())
	}, EntryDescription("over %s"), Entry(nil, "delta"), Entry(nil, "grpc"), Entry(nil, "rest"), Entry(nil, "file"))

	It("may stay out of the bootstrap, in a file", func() {
		port := bed.Port()
		zone.Apply(caller("filed", port, "backend"), routeTo("v1"))
		file := testbed.File("token", zone.Kdsctl("token", "create", "proxy", "filed").OK())
		Expect(zone.Kdsctl("proxy", "bootstrap", "filed", "--proxy-token-file", file).OK()).NotTo(ContainSubstring(jwtStart))
		bed.Envoy(zone, "filed", "delta", "--proxy-token-file", file)
		Eventually(answerAt(port)).Should(from("v1"))
		Expect(tokensOf(zone, "filed")()).To(HaveLen(1))
	})

	It("takes a writer that is meant for proxies, and within its meshes", func() {
		zone.Apply("{type: Mesh, name: shop}")
		create := func(mesh string, scope ...string) testbed.Result {
			writer := zone.Kdsctl(append([]string{"token", "create", "user", "ci", "--role", "writer"}, scope...)...).OK()
			return zone.Kdsctl("token", "create", "proxy", "web", "-m", mesh, "--token", strings.TrimSpace(writer))
		}
		Expect(create("shop").Stderr).To(ContainSubstring("a writer whose --types names Dataplane"))
		Expect(create("default", "--types", "Dataplane", "--meshes", "shop").Stderr).To(ContainSubstring("only in the meshes [shop]"))
		Expect(create("shop", "--types", "Dataplane", "--meshes", "shop").OK()).To(HavePrefix(jwtStart))
	})

	It("is asked of an ingress and an egress too, which are listed with their insights", func() {
		zone.Apply(fmt.Sprintf("{type: ZoneIngress, name: door, networking: {address: 127.0.0.1, port: %d}}", bed.Port()),
			fmt.Sprintf("{type: ZoneEgress, name: door, networking: {address: 127.0.0.1, port: %d}}", bed.Port()))
		Expect(zone.Kdsctl("proxy", "bootstrap", "door").Stderr).To(ContainSubstring("pick one with --type"))
		for _, kind := range []string{"ingress", "egress"} {
			Expect(zone.Kdsctl("proxy", "list").OK()).To(MatchRegexp(`door +east +offline .*\(` + kind + `\)`))
			bed.Start(bed.EnvoyPath, nil, "--disable-hot-restart", "--concurrency", "1", "--log-level", "warn",
				"-c", testbed.File("bootstrap.json", zone.Kdsctl("proxy", "bootstrap", "door", "--type", kind).OK()))
			Eventually(func() string { return zone.Kdsctl("proxy", "list").OK() }).Should(MatchRegexp(`door +east +(synced|pending) .*\(` + kind + `\)`))
		}
	})

	It("ends the stream when it is revoked, and the proxy keeps serving", func() {
		port := bed.Port()
		zone.Apply(caller("revoked", port, "backend"), routeTo("v1"))
		envoy := bed.Envoy(zone, "revoked", "delta")
		Expect(envoy.Page("/config_dump")).NotTo(ContainSubstring(jwtStart))
		zone.Kdsctl("token", "revoke", tokensOf(zone, "revoked")()[0]).OK()
		Eventually(zone.Proxy("revoked")).Should(HaveField("State", rest.Offline))
		zone.Apply(routeTo("v2"))
		audit := func() ([]byte, error) { return os.ReadFile(filepath.Join(zone.DataDir, "audit.log")) }
		Eventually(audit).Should(MatchRegexp(regexp.QuoteMeta(`"xDS as dataplane/revoked","reason":"the token is revoked"`)))
		Expect(answerAt(port)()).To(from("v1"))
	})
})
