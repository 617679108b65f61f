package rollout_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/features"
)

var _ = Describe("a pin", Ordered, func() {
	var global *testbed.ControlPlane
	var east, west *site
	editions := func() string { return editionsOf([]*site{east, west}) }
	// of runs a command on the route that stamps requests.
	of := func(at *testbed.ControlPlane, words string) testbed.Result {
		GinkgoHelper()
		return at.Kdsctl(append(strings.Fields(words), "meshhttproute", "stamp", "-m", "shop")...)
	}
	with := func(at *testbed.ControlPlane, words, document string) testbed.Result {
		GinkgoHelper()
		return at.Kdsctl(append(strings.Fields(words), "-f", testbed.File("change.yaml", document))...)
	}
	zonesWithPins := func() float64 { return global.Metric("kds_zones_with_pins") }

	BeforeAll(func() {
		global = bed.Global()
		global.Apply(mesh, stamp("good"), plan("undoing", "Rollback", ""))
		east, west = startSite(global, "one"), startSite(global, "two")
	})

	It("brings back the previous version with the global down, fails no request, and outlasts a crash", func() {
		Expect(of(east.ControlPlane, "pin previous")).To(testbed.Exit(1, "no earlier version.*kdsctl pin absent"))
		with(global, "apply --wait", stamp("bad")).OK()
		global.Kill()
		east.Kill()
		east.Restart()
		Eventually(east.Proxy("web")).Should(HaveField("State", rest.Synced))

		load := testbed.StartHTTPLoad(east.port, false)
		load.AwaitAnswers(east.Name, 4)
		Expect(of(east.ControlPlane, "pin previous --dry-run")).To(testbed.Exit(0, `- +value: bad\n\+ +value: good`))
		Expect(editions()).To(Equal("bad bad"))
		Expect(of(east.ControlPlane, "pin previous --wait --message incident-7")).To(testbed.Exit(0, "1 of 1 affected proxies"))
		Expect(editions()).To(Equal("good bad"))
		load.AwaitAnswers(east.Name, 4)
		Expect(load.Stop()).To(Succeed())

		Expect(os.ReadFile(filepath.Join(east.DataDir, "audit.log"))).To(MatchRegexp(`"user":"localhost".*meshhttproute/stamp.*"outcome":"pinned"`))
		Expect(east.Kdsctl("rollout", "history", "--limit", "1", "--diff")).To(testbed.Exit(0, "pin to the previous version: incident-7", `\+ +value: good`))
		east.Kill()
		east.Restart()
		Eventually(east.Proxy("web")).Should(HaveField("State", rest.Synced))
		Expect(editions()).To(Equal("good bad"))
		Expect(east.Metric("kds_pinned_resources")).To(Equal(1.0))
		Expect(of(east.ControlPlane, "status")).To(testbed.Exit(1, "pinned to its previous version by localhost"))
		Expect(east.Kdsctl("pin", "list")).To(testbed.Exit(0, `one +shop +meshhttproute/stamp +previous +configured .* incident-7`))
	})

	It("shows on the global once that is back, and makes it send nothing again", func() {
		global.Restart()
		const named = `meshhttproute/stamp in mesh shop is pinned to its previous version by localhost since .*incident-7`
		Expect(of(global, "wait")).To(testbed.Exit(1, `one +pinned +`+named, "against zone one: kdsctl pin release meshhttproute stamp -m shop"))
		west.Settle(global)
		Expect(east.Metric(`kds_resources_total{direction="received",type="MeshHTTPRoute"`)).To(BeZero())
		Expect(east.Metric("kds_nacks_total")).To(BeZero())
		Expect(zonesWithPins()).To(Equal(1.0))
		Expect(global.Kdsctl("status")).To(testbed.Exit(1, `meshhttproute/stamp +\d+ +pinned +\d/2 +.*pinned: one`))
		Expect(of(global, "check")).To(testbed.Exit(1, "FAIL +in zone one, "+named, "arrived but pinned"))
		Expect(global.Kdsctl("zone", "list")).To(testbed.Exit(0, `one +pinned .*1 pin`))
		Expect(global.Kdsctl("zone", "show", "one")).To(testbed.Exit(0, named))
		Expect(global.Kdsctl("pin", "list")).To(testbed.Exit(0, `one +shop +meshhttproute/stamp +previous`))
		Expect(with(global, "apply --dry-run", stamp("next"))).To(testbed.Exit(0, `one +0 affected.*\n +no effect here until it is released: `+named, `two +1 affected`))
		Expect(of(global, "pin release")).To(testbed.Exit(1, "against the zone's API"))
		Expect(with(global, "apply --wait", "{type: MeshTimeout, mesh: shop, name: other, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 9s}}]}}")).To(testbed.Exit(0))
	})

	It("holds against later edits, halts their rollout, and gives way to the newest on release", func() {
		Expect(with(global, "apply --wait", stamp("next"))).To(testbed.Exit(1, "pinned in zone one"))
		neverLive := fmt.Sprint(global.Revision())
		of(global, "wait --zone two").OK()
		Expect(editions()).To(Equal("good next"))
		with(global, "apply --rollout undoing", stamp("fixed")).OK()
		Expect(global.Kdsctl("rollout", "status", "--wait")).To(testbed.Exit(1, "halted", `one \(pinned\)`))

		Expect(of(global, "status --revision "+neverLive)).To(testbed.Exit(1, `one +superseded`))

		of(east.ControlPlane, "pin release").OK()
		Eventually(zonesWithPins).Should(BeZero())
		of(global, "wait --zone one").OK()
		Expect(editions()).To(Equal("fixed next"))
		global.Kdsctl("rollout", "resume").OK()
		of(global, "wait").OK()
		Expect(editions()).To(Equal("fixed fixed"))
	})

	It("can be an override, which takes an admin and is validated, and outlasts a deletion", func() {
		writer, err := east.Client.CreateToken(context.Background(), rest.TokenRequest{Grant: rest.Grant{Name: "ci", Role: rest.RoleWriter}, ValidFor: "1h"})
		Expect(err).NotTo(HaveOccurred())
		for _, verb := range []string{"previous", "absent", "release"} {
			Expect(of(east.ControlPlane, "--token "+writer.Secret+" pin "+verb).Stderr).To(ContainSubstring("role writer may not"))
		}
		Expect(with(east.ControlPlane, "--token "+writer.Secret+" pin override", stamp("x")).Stderr).To(ContainSubstring("role writer may not"))
		Expect(with(east.ControlPlane, "pin override", strings.Replace(stamp("x"), "PathPrefix", "Prefix", 1))).To(testbed.Exit(1, "nothing was applied"))
		Expect(with(east.ControlPlane, "pin override", stamp("x")+"\n---\n"+mesh)).To(testbed.Exit(1, "all zones must change together"))
		Expect(east.Client.Pins(context.Background())).To(BeEmpty())

		with(east.ControlPlane, "pin override --wait", strings.Replace(of(east.ControlPlane, "get -o yaml").OK(), "fixed", "edited", 1)).OK()
		Expect(editions()).To(Equal("edited fixed"))
		with(east.ControlPlane, "pin override --wait", stamp("local")).OK()
		Expect(of(global, "delete --wait")).To(testbed.Exit(1, "pinned to an override"))
		of(global, "wait --zone two").OK()
		Expect(editions()).To(Equal("local -"))
		Expect(global.List(api.MeshHTTPRouteType)).To(BeEmpty(), "an override stays in its zone")
		of(east.ControlPlane, "pin release --wait").OK()
		Expect(editions()).To(Equal("- -"))
	})

	It("brings back what the global has deleted, and takes away what it has created", func() {
		of(west.ControlPlane, "pin previous --wait").OK()
		Expect(editions()).To(Equal("- fixed"))
		Expect(with(global, "apply --wait", stamp("new"))).To(testbed.Exit(1, "pinned in zone two"))
		of(global, "wait --zone one").OK()
		of(east.ControlPlane, "pin absent --wait").OK()
		Expect(editions()).To(Equal("- fixed"))
		Expect(of(east.ControlPlane, "status")).To(testbed.Exit(1, "pinned as absent"))
		Expect(of(east.ControlPlane, "check")).To(testbed.Exit(1, "pinned as absent"))
		for _, s := range []*site{east, west} {
			of(s.ControlPlane, "pin release --wait").OK()
		}
		Expect(editions()).To(Equal("new new"))
	})

	It("does not hide that Envoy rejects what a release lets through", func() {
		patch := func(at *testbed.ControlPlane, words string) testbed.Result {
			return at.Kdsctl(append(strings.Fields(words), "meshproxypatch", "patch", "-m", "shop")...)
		}
		with(global, "apply --wait", mended).OK()
		Expect(with(global, "apply --wait --zone one", rejected)).To(testbed.Exit(1, "rejected"))
		patch(east.ControlPlane, "pin previous --wait").OK()
		Eventually(func() testbed.Result { return patch(global, "status --zone one") }).Should(testbed.Exit(1, `one +pinned`))
		patch(east.ControlPlane, "pin release").OK()
		Eventually(zonesWithPins).Should(BeZero())
		Expect(patch(global, "wait --zone one")).To(testbed.Exit(1, "web rejected"))
		patch(global, "delete --wait").OK()
	})

	It("works on a link without the extensions of kds, as to a Kuma global", func() {
		plain := startSite(global, "three", "--disable-feature", features.Watermark, "--disable-feature", features.Batches)
		edition := func() string { return editionsOf([]*site{plain}) }
		with(plain.ControlPlane, "pin override --wait", stamp("local")).OK()
		global.Apply(stamp("newer"))
		plain.Settle(global)
		global.Kill()
		global.Restart()
		plain.Settle(global)
		Expect(edition()).To(Equal("local"))
		Expect(plain.Metric(`kds_resources_total{direction="received",type="MeshHTTPRoute"`)).To(Equal(2.0), "the first and the edit")
		of(plain.ControlPlane, "pin release --wait").OK()
		Expect(edition()).To(Equal("newer"))
	})
})
