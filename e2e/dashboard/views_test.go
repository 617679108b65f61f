//go:build browser

package dashboard_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

const markup = "<img src=x onerror=alert(1)>"

// brokenCluster is rejected by the Envoy of web, in words that repeat the cluster's name.
func brokenCluster(name string) string {
	return fmt.Sprintf(`{type: MeshProxyPatch, name: tracing, spec: {targetRef: {kind: MeshSubset, tags: {kuma.io/service: web}},
		default: {appendModifications: [{cluster: {operation: Add, value: "{name: '%s', type: EDS, connect_timeout: 1s}"}}]}}}`, name)
}

func timeout(seconds int) string {
	return fmt.Sprintf(`{type: MeshTimeout, name: calls, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: %ds}}]}}`, seconds)
}

func dataplane(name string) string {
	return fmt.Sprintf(`{type: Dataplane, name: %s, networking: {address: 127.0.0.1, inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: %[1]s}}],
		outbound: [{port: %[4]d, tags: {kuma.io/service: api}}]}}`, name, bed.Port(), bed.Port(), bed.Port())
}

func applyWith(at *testbed.ControlPlane, options client.ChangeOptions, document string) api.Revision {
	GinkgoHelper()
	applied, err := at.Client.Apply(context.Background(), testbed.Parse(document), client.ApplyOptions{ChangeOptions: options})
	Expect(err).NotTo(HaveOccurred())
	return applied.Revision
}

var _ = Describe("The views", Ordered, ContinueOnFailure, func() {
	var global, east, west *testbed.ControlPlane
	var page *tab
	var broken api.Revision
	// A process that a spec starts ends with that spec, so the zones start here.
	BeforeAll(func() {
		global = bed.Global()
		page = open(global.URL)

		By("saying what to do while there is nothing to show")
		for view, text := range map[string]string{
			"zones": "No zone has joined yet.*kdsctl token create zone", "proxies": "No proxies", "rollouts": "No staged rollouts", "history": "kdsctl rollout history",
			"resources": "mesh/default", "zone?name=nowhere": `Not found there is no zone "nowhere"`, "revision?n=999": "Not found", "constructor": "no such view",
		} {
			page.visit("/" + view)
			page.shows(text)
			page.photograph("empty-" + strings.Split(view, "?")[0])
		}

		page.visit("/zones")
		east, west = bed.JoinedZone(global, "east"), bed.JoinedZone(global, "west")
		bed.JoinedZone(global, "north")
		east.Apply(dataplane("web"), dataplane("api"))
		bed.Envoy(east, "web", "delta")
		bed.Envoy(east, "api", "delta")
	})

	It("show zones as they join, without a reload", func() {
		page.shows("No zone needs attention", "3 of 3 zones connected", "east synced 2 now", "kdsctl zone list", "Live")
		page.photograph("healthy-zones")
	})

	It("follow a staged change through its waves", func() {
		global.Apply(timeout(5), `{type: RolloutPlan, name: careful, spec: {waves: [{name: canary, zones: [east]}, {name: others, waitForPromote: true}]}}`)
		staged := applyWith(global, client.ChangeOptions{Rollout: "careful", Message: "Close idle calls sooner"}, timeout(3))
		page.click("Rollouts")
		page.shows("Under way", "canary: completed others: waiting")
		page.photograph("rollouts")
		page.click(fmt.Sprint("Revision ", staged))
		page.shows("canary completed east", "west held", "started wave canary", "stored zone east", "live zone east", `- +idleTimeout: 5s \+ +idleTimeout: 3s`)
		Expect(page.runCommand(global)).To(ContainSubstring("canary"))
		page.photograph("staged-revision")

		promote := regexp.MustCompile(`kdsctl (rollout promote --revision \d+)`).FindStringSubmatch(page.text())
		Expect(promote).To(HaveLen(2))
		global.Kdsctl(strings.Fields(promote[1])...).OK()
		page.shows(fmt.Sprintf("Revision %d ?completed", staged), "promoted .*by localhost", "in force in 3 of 3 zones")
	})

	It("put a rejecting proxy and an offline zone first, with the reasons", func() {
		page.click("Zones")
		west.Kill()
		broken = applyWith(global, client.ChangeOptions{Message: "Add the collector", Commit: "4f2a9c1"}, brokenCluster("collector"))
		page.shows("2 zones need attention", "east synced 2 1 rejected .*web rejected .*EDS.* west offline .*1 healthy zone")
		page.photograph("zones")
		page.click("west")
		page.shows("west ?offline", "kdsctl zone show west")
		page.photograph("zone")
	})

	It("lead from a cell of the matrix to the proxy and Envoy's own words", func() {
		page.click("Resources")
		page.shows("Resource east west All zones meshproxypatch/tracing rejected: 1 proxy offline")
		Expect(page.runCommand(global)).To(ContainSubstring("tracing"))
		page.photograph("resources")
		page.click("rejected: 1 proxy")
		page.shows("web rejected .*EDS.*caused by meshproxypatch/tracing", "kdsctl status meshproxypatch tracing")
		Expect(page.runCommand(global)).To(ContainSubstring("cannot create an EDS cluster"))
		page.photograph("resource")
		page.click("web")
		page.shows("web ?rejected", "CDS rejected .*cannot create an EDS cluster without an EDS config", "LDS ", "idleTimeout 3s meshtimeout/calls")
		Expect(page.runCommand(global)).To(ContainSubstring("cannot create an EDS cluster"))
		page.photograph("proxy")
		page.click("Proxies")
		page.shows("Proxies that need attention .*web rejected .*1 healthy proxy")
		page.photograph("proxies")
	})

	It("are on a zone too, with its proxies' acknowledgements", func() {
		own := open(east.URL)
		own.shows("zone east", "web rejected")
		own.photograph("own-zones")
		own.click("web")
		own.shows("web ?rejected", "Transport delta")
		own.photograph("own-proxy")
		own.click("Resources")
		own.shows("meshproxypatch/tracing rejected")
		own.click("History")
		own.shows("dataplane/web created")
	})

	It("work by keyboard, and keep a search in the address", func() {
		keyboard := open(global.URL)
		keyboard.shows("zones connected")
		keyboard.press("4")
		keyboard.shows("1 healthy proxy")
		keyboard.press("/api")
		keyboard.shows("api synced")
		Expect(keyboard.text()).NotTo(ContainSubstring("web rejected"))
		keyboard.do(chromedp.Reload())
		keyboard.shows("api synced")
		Expect(keyboard.text()).NotTo(ContainSubstring("web rejected"))
		keyboard.press("jj\r")
		keyboard.shows("Dataplane in zone east")
		Expect(evaluate[string](keyboard, "document.title")).To(Equal("api · global · kds"))
	})

	It("have each change's author, outcome and diff, and a command that undoes it", func() {
		page.click("History")
		page.shows(fmt.Sprintf("Revision %d rejected meshproxypatch/tracing created Add the collector 4f2a9c1 localhost", broken))
		Expect(page.runCommand(global)).To(ContainSubstring("Add the collector"))
		page.photograph("history")
		page.click(fmt.Sprint("Revision ", broken))
		page.shows("rejected proxy web in east", `\+type: MeshProxyPatch`)
		Expect(page.runCommand(global)).To(ContainSubstring("cannot create an EDS cluster"))
		page.photograph("revision")
		undo := evaluate[string](page, `document.querySelector("[data-copy*=undo]").dataset.copy`)
		global.Kdsctl(strings.Fields(undo)[1:]...).OK()
		page.shows("superseded", "overwritten by revision")
		page.click("Zones")
		page.shows("0 proxies rejecting")
	})

	It("show messages and Envoy's words as text, and no secret even to an admin", func() {
		revision := applyWith(global, client.ChangeOptions{Message: markup}, brokenCluster(markup)+"\n---\n{type: Secret, name: db, data: aHVudGVyMg==}")
		page.visit(fmt.Sprint("/revision?n=", revision))
		page.shows("“"+regexp.QuoteMeta(markup), "web rejected [^“]*"+regexp.QuoteMeta(markup)+".*Timeline", `\+type: Secret`)
		Expect(page.count("main img")).To(BeZero())
		Expect(evaluate[string](page, "document.body.textContent")).NotTo(Or(ContainSubstring("aHVudGVyMg"), ContainSubstring("hunter2")))
	})

	It("quote a name from a link in the command that they offer", func() {
		page.visit("/history?type=MeshTimeout&name=a%3Bb%27c")
		page.shows(regexp.QuoteMeta(`kdsctl rollout history meshtimeout 'a;b'\''c'`))
	})

	It("have a dark and a light theme", func() {
		background := func() string { return evaluate[string](page, "getComputedStyle(document.body).backgroundColor") }
		before := background()
		page.switchTheme()
		Expect(background()).NotTo(Equal(before))
	})
})
