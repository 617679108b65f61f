package formats_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/backup"
)

// longest is the longest that a token can be valid: ten years and a week.
const longest = "87840h"

func timeout(name string, seconds int) string {
	return fmt.Sprintf(`{type: MeshTimeout, mesh: library, name: %s, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: %ds}}]}}`, name, seconds)
}

// patch adds a cluster to web. Envoy rejects one of the type EDS, which lacks its source.
func patch(cluster, typ string) string {
	return fmt.Sprintf(`{type: MeshProxyPatch, mesh: shop, name: patch, spec: {default: {appendModifications: [
		{cluster: {operation: Add, value: "{name: %s, type: %s, connect_timeout: 1s}"}}]}}}`, cluster, typ)
}

// kdsctl runs a command that must succeed, with a file of the documents if there are any.
func kdsctl(process *plane, words string, documents ...string) string {
	GinkgoHelper()
	args := strings.Fields(words)
	if len(documents) > 0 {
		args = append(args, "-f", testbed.File("change.yaml", strings.Join(documents, "\n---\n")))
	}
	return strings.TrimSpace(process.Kdsctl(args...).OK())
}

func startZone(name, join string, global *plane, flags []string) *plane {
	GinkgoHelper()
	return bed.Zone(name, append(flags, "--join-file", testbed.File("join", join), "--global", "grpcs://"+global.Address,
		"--reconnect-backoff", "100ms", "--max-backoff", "200ms", "--mtls-soak", "50ms")...)
}

func awaitLink(global *plane, zone string, state rest.State) {
	GinkgoHelper()
	Eventually(global.Link).WithArguments(zone).Should(HaveField("State", state))
}

func rollouts(global *plane) func() ([]rest.Rollout, error) {
	return func() ([]rest.Rollout, error) { return global.Client.Rollouts(context.Background(), api.Key{}) }
}

// recordFixture takes a global and two zones through all that leaves something in a store.
func recordFixture(f format) (made fixture) {
	global := bed.Global(f.empty()...)
	kdsctl(global, "apply --allow-unenforced -f testdata/global.yaml --message first --commit 4f2a9c1")
	made.EastJoin, made.WestJoin = kdsctl(global, "token create zone east --valid-for "+longest), kdsctl(global, "token create zone west --valid-for "+longest)
	made.User, made.RevokedUser = recordUsers(global)
	east, west := startZone("east", made.EastJoin, global, f.empty()), startZone("west", made.WestJoin, global, nil)
	kdsctl(east, "apply -f testdata/east.yaml")
	kdsctl(west, "apply", `{type: MeshService, mesh: library, name: of-west, spec: {ports: [{port: 80}]}}`)
	made.Proxy = kdsctl(east, "token create proxy web --mesh shop --valid-for "+longest)
	east.Settle(global)
	west.Settle(global)
	web := bed.Envoy(east, "web", "delta", "--proxy-token-file", testbed.File("token", made.Proxy))

	recordHistoryAndPins(global, east)
	recordRollouts(global)

	By("a last good configuration, and a rejected one")
	kdsctl(east, "apply --wait", patch("last-good", "STATIC"))
	east.Apply(patch("broken", "EDS"))
	Eventually(east.Proxy("web")).Should(HaveField("State", rest.Rejected))
	web.Kill()
	Eventually(east.Proxy("web")).Should(HaveField("State", rest.Offline))

	By("a hold: west comes back with another store")
	Eventually(east.Names(api.MeshServiceType)).Should(ContainElement("of-west"))
	west.Kill()
	west = startZone("west", made.WestJoin, global, nil)
	awaitLink(global, "west", rest.Held)
	west.Kill()
	awaitLink(global, "west", rest.Offline)

	common := []string{"owner", "ca", "tokens", "peer/", "history/change/", "history/entry/", "history/resource/", "history/content/", "history/deleted/"}
	Eventually(recordNames).WithArguments(global).Should(haveEachPrefix(append(common, "rollout/active/", "rollout/ended/", "rollout/held/", "rollout/aborted/")))
	Eventually(recordNames).WithArguments(east).Should(haveEachPrefix(append(common,
		"pin/held/", "pin/latest/", "pin/replaced/", "pin/deleted/", "pin/last-release", "mesh/", "xds/history/", "xds/resource/")))
	awaitLink(global, "east", rest.Synced)
	made.Global.Answers, made.East.Answers = recordAnswers(global, "/_rollouts"), recordAnswers(east, "/_pins")
	made.East.Store, made.Global.Store = f.save(east), f.save(global)
	return made
}

func recordUsers(global *plane) (valid, revoked string) {
	valid = kdsctl(global, "token create user shop --role writer --meshes shop --types MeshTimeout --valid-for "+longest)
	kdsctl(global, "token rotate")
	issued, err := global.Client.CreateToken(context.Background(), rest.TokenRequest{Grant: rest.Grant{Name: "gone", Role: rest.RoleAdmin}, ValidFor: longest})
	Expect(err).NotTo(HaveOccurred())
	kdsctl(global, "token revoke "+issued.ID)
	return valid, issued.Secret
}

func recordHistoryAndPins(global, east *plane) {
	for seconds := 1; seconds <= 2; seconds++ {
		kdsctl(global, "apply --wait", timeout("edited", seconds), timeout("pinned", seconds), timeout("released", seconds), timeout("deleted", seconds))
	}
	kdsctl(global, "delete meshtimeout deleted -m library")
	east.Settle(global)
	kdsctl(east, "pin previous meshtimeout pinned -m library --message incident")
	kdsctl(east, "pin absent meshtimeout released -m library")
	kdsctl(east, "pin release meshtimeout released -m library")
	kdsctl(east, "apply", timeout("of-east", 1), timeout("deleted-in-east", 1))
	kdsctl(east, "delete meshtimeout deleted-in-east -m library")
}

// recordRollouts leaves one completed, one aborted, and one that has reached east and not west.
func recordRollouts(global *plane) {
	for _, name := range []string{"completed", "aborted", "staged"} {
		kdsctl(global, "apply --wait", timeout(name, 1))
		kdsctl(global, "apply --rollout careful", timeout(name, 2))
		Eventually(rollouts(global)).Should(ContainElement(HaveField("State", rest.RolloutWaiting)))
		if action := map[string]string{"completed": "promote", "aborted": "abort"}[name]; action != "" {
			kdsctl(global, "rollout "+action)
			Eventually(rollouts(global)).Should(ContainElement(HaveField("State", BeEquivalentTo(name))))
		}
	}
}

func recordNames(process *plane) (names []string) {
	GinkgoHelper()
	opened, _, err := backup.Open([]byte(process.Kdsctl("backup", "-").OK()), api.NewTypes())
	Expect(err).NotTo(HaveOccurred())
	for _, part := range []store.Store{opened, opened.Status()} {
		names = slices.AppendSeq(names, maps.Keys(maps.Collect(part.Snapshot().Records("", ""))))
	}
	Expect(opened.Close()).To(Succeed())
	return names
}

func haveEachPrefix(prefixes []string) OmegaMatcher {
	var each []OmegaMatcher
	for _, prefix := range prefixes {
		each = append(each, ContainElement(HavePrefix(prefix)))
	}
	return And(each...)
}

func recordAnswers(process *plane, paths ...string) answers {
	paths = append(paths, "/_ca", "/_tokens", "/_history?size=100&diff=true")
	history, err := process.Client.History(context.Background(), client.HistoryOptions{})
	Expect(err).NotTo(HaveOccurred())
	for _, change := range history.Items {
		paths = append(paths, fmt.Sprintf("/_history/%d", change.Revision))
	}
	for _, d := range api.NewTypes().All() {
		if _, err := testbed.Fetch(process.URL + "/" + d.Plural); d.Plural == "" || err != nil {
			continue
		}
		paths = append(paths, "/"+d.Plural)
		for _, r := range process.List(d.Type) {
			switch { // a list may leave out what is secret
			case d.Sensitive && d.MeshScoped:
				paths = append(paths, "/meshes/"+r.Mesh+"/"+d.Plural+"/"+r.Name)
			case d.Sensitive:
				paths = append(paths, "/"+d.Plural+"/"+r.Name)
			}
		}
	}
	recorded := answers{}
	for _, path := range paths {
		recorded[path] = ask(process, path)
	}
	return recorded
}
