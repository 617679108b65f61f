package formats_test

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// unstable matches the facts that change when a link ends or a restore pauses a rollout.
var unstable = regexp.MustCompile(`^/zone-insights\.items\[\d+]\.(modificationTime|healthCheck|subscriptions\[\d+]\.status)|` +
	`^/_rollouts\.items\[0]\.(events has|(waves\[1]\.)?state = "waiting")`)

// expectWhole holds a copy of a fixture to all that recordFixture has put into it.
func expectWhole(f fixture, load func(content []byte) []string) {
	By("each process says by itself all that it said then")
	global := bed.Global(load(f.Global.Store)...)
	Expect(f.Global.Answers.lostBy(global, unstable)).To(BeEmpty())
	Expect(global.Stop()).To(BeZero())
	east := startZone("east", f.EastJoin, global, load(f.East.Store))
	Expect(f.East.Answers.lostBy(east, unstable)).To(BeEmpty())

	By("the zone resumes with its old token and CA, and neither end holds or sends anything")
	global.Restart()
	awaitLink(global, "east", rest.Synced)
	awaitLink(east, "east", rest.Synced)
	for _, process := range []*plane{global, east} {
		Expect(testbed.Submatches(`(?m)^kds_resources_total\{direction="received",type="(\w+)"} [1-9]`, ask(process, "/metrics"))).To(BeEmpty())
	}
	Expect(east.Metric("kds_held_resources")).To(BeZero())

	By("tokens keep their rights and their revocations")
	Expect(global.Kdsctl("get", "meshes", "--token", f.User)).To(testbed.Exit(0, "library"))
	Expect(global.Kdsctl("delete", "meshtimeout", "edited", "-m", "library", "--token", f.User)).To(testbed.Exit(2, "only in the meshes"))
	Expect(global.Kdsctl("get", "meshes", "--token", f.RevokedUser)).To(testbed.Exit(2, "revoked"))

	expectLastGood(east, f.Proxy)
	expectHistoryAndPins(global, east)
	expectHoldAndRollouts(global, east, f.WestJoin)
}

func expectLastGood(east *plane, token string) {
	By("a proxy gets its last good configuration, and a certificate of the old CA")
	web := bed.Envoy(east, "web", "delta", "--proxy-token-file", testbed.File("token", token))
	Eventually(web.Page).WithArguments("/clusters").Should(ContainSubstring("last-good::"))
	Eventually(east.Proxy("web")).Should(HaveField("Rejection", ContainSubstring("broken")))
	Eventually(web.Page).WithArguments("/certs").Should(ContainSubstring("spiffe://shop/web"))
	web.Kill()
}

// idleTimeout returns a function, for Eventually, that gives the value of a policy made by timeout.
func idleTimeout(process *plane, name string) func() string {
	return func() string {
		for _, r := range process.List(api.MeshTimeoutType) {
			if spec, err := json.Marshal(r.Spec); r.DisplayName() == name && err == nil {
				return strings.Join(testbed.Submatches(`"idleTimeout":"(\w+)"`, string(spec)), "")
			}
		}
		return ""
	}
}

func expectHistoryAndPins(global, east *plane) {
	By("pins give way to what they hid, and go back to what the global had replaced or deleted")
	Expect(idleTimeout(east, "pinned")()).To(Equal("1s"))
	kdsctl(east, "pin release meshtimeout pinned -m library")
	Expect(idleTimeout(east, "pinned")()).To(Equal("2s"))
	for name, previous := range map[string]string{"released": "1s", "deleted": "2s"} {
		kdsctl(east, "pin previous meshtimeout -m library "+name)
		Expect(idleTimeout(east, name)()).To(Equal(previous))
	}

	By("history can be undone, and each end takes the other's edits and deletions")
	kdsctl(global, "rollout undo meshtimeout edited -m library")
	Eventually(idleTimeout(east, "edited")).Should(Equal("1s"))
	Expect(global.Names(api.MeshTimeoutType)()).To(ContainElement("of-east"))
	kdsctl(east, "delete meshtimeout of-east -m library")
	Eventually(global.Names(api.MeshTimeoutType)).ShouldNot(ContainElement("of-east"))
}

func expectHoldAndRollouts(global, east *plane, westJoin string) {
	By("the global still holds what west has lost")
	west := startZone("west", westJoin, global, nil)
	awaitLink(global, "west", rest.Held)
	Expect(global.Names(api.MeshServiceType)()).To(ContainElement("of-west"))

	By("the rollout goes on where it was, and an aborted change stays so")
	Eventually(idleTimeout(west, "staged")).Should(Equal("1s"))
	Expect(idleTimeout(east, "staged")()).To(Equal("2s"))
	all, err := rollouts(global)()
	Expect(all, err).To(ContainElement(HaveField("State", BeElementOf(rest.RolloutWaiting, rest.RolloutPaused))))
	Expect(global.Client.SteerRollout(context.Background(), all[0].Revision, rest.PromoteFull)).Error().NotTo(HaveOccurred())
	Eventually(idleTimeout(west, "staged")).Should(Equal("2s"))
	Expect(global.Kdsctl("apply", "--rollout", "careful", "-f", testbed.File("again.yaml", timeout("aborted", 2)))).To(testbed.Exit(1, "aborted"))
}
