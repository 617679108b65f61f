package link_test

import (
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("A link", func() {
	It("carries the changes of both ends past each fault of the network, and counts what it does", func() {
		global := bed.Global()
		proxy := proxyTo(global)
		east := bed.JoinedZone(global, "east", eager("--global", "grpcs://"+proxy.Address(), "--response-timeout", "2s")...)
		for name, fault := range map[string]func(){"cut": proxy.Cut, "stranded": proxy.Strand, "frozen": proxy.Freeze} {
			By(name)
			fault()
			global.Apply(timeout(name, 1))
			east.Apply(service(name))
			Eventually(east.Names(api.MeshTimeoutType)).Should(ContainElement(name))
			Eventually(global.Names(api.MeshServiceType)).Should(ContainElement(name))
			awaitState(rest.Synced, global, east)
		}
		Expect(global.Log()).To(ContainSubstring("replaced by a newer connection"))
		Expect(east.Log()).To(ContainSubstring("stalled"))

		for _, process := range []*plane{global, east} {
			for _, name := range []string{
				`kds_delta_generation_count{reason="subscribe",result="changed"}`, "kds_resources_sync_count",
				`kds_resources_total{direction="sent"`, `kds_resources_total{direction="received"`, "kds_links_total",
			} {
				Expect(process.Metric(name)).To(BeNumerically(">", 0), name)
			}
			Eventually(testbed.Fetch).WithArguments(process.URL + "/metrics").Should(And(
				ContainSubstring("\nkds_connected_peers 1\n"), ContainSubstring("\nkds_lag_revisions 0\n"),
				ContainSubstring("\nkds_delta_generation_errors 0\n"), ContainSubstring(`kds_nacks_total{direction="received"} 0`)))
		}
	})

	It("shows a zone that stops answering as stalled, delays no other, and recovers", func() {
		global := bed.Global("--response-timeout", "2s")
		east, west := bed.JoinedZone(global, "east", eager()...), bed.JoinedZone(global, "west", eager()...)
		east.Signal(syscall.SIGSTOP)
		global.Apply(timeout("slow", 1))
		Eventually(west.Names(api.MeshTimeoutType)).Should(ContainElement("slow"))
		Eventually(link(global)).Should(And(HaveField("State", rest.Stalled), HaveField("LastProgress", Not(BeZero())), HaveField("Lag", Not(BeZero()))))
		east.Signal(syscall.SIGCONT)
		Eventually(east.Names(api.MeshTimeoutType)).Should(ContainElement("slow"))
	})

	It("is found dead by keepalive when nothing is sent", func() {
		global := bed.Global("--keepalive", "1s")
		proxy := proxyTo(global)
		bed.JoinedZone(global, "east", "--global", "grpcs://"+proxy.Address())
		proxy.Freeze()
		awaitState(rest.Offline, global)
		Expect(global.Metric("kds_connected_peers")).To(BeZero())
	})

	It("writes and resends nothing after either end is killed", func() {
		global := bed.Global()
		east, west := bed.JoinedZone(global, "east", eager()...), bed.JoinedZone(global, "west", eager()...)
		west.Apply(service("db"))
		Eventually(east.Names(api.MeshServiceType)).Should(ConsistOf("db"))
		west.Kill()
		Eventually(global.Link).WithArguments("west").Should(HaveField("State", rest.Offline))
		awaitState(rest.Synced, global, east)
		before := []api.Revision{global.Revision(), east.Revision()}
		for _, victim := range []*plane{east, global} {
			victim.Kill()
			victim.Restart()
			awaitState(rest.Synced, victim, global, east)
			Expect(victim.Metric("kds_resources_total")).To(BeZero())
		}
		Expect([]api.Revision{global.Revision(), east.Revision()}).To(Equal(before))
		Expect(east.Names(api.MeshServiceType)()).To(ConsistOf("db"), "a service of another zone needs no proxy here")
	})

	It("shows on the global what a zone did not get or take, and why", func() {
		global := bed.Global()
		east := bed.JoinedZone(global, "east", "--disable-feature", "hg-mz-selector,hash-suffix")
		east.Apply(timeout("slow", 1))
		global.Apply(timeout("slow", 2),
			`{type: HostnameGenerator, name: local, spec: {template: a.local, selector: {meshService: {}}}}`,
			`{type: HostnameGenerator, name: multizone, spec: {template: b.local, selector: {meshMultiZoneService: {}}}}`)
		awaitState(rest.Rejected, global, east)
		Expect(east.Names(api.HostnameGeneratorType)()).To(ConsistOf("local"))
		Expect(global.Kdsctl("zone", "show", "east").OK()).To(And(
			ContainSubstring("hostnamegenerator/multizone: the zone lacks the feature hg-mz-selector"),
			ContainSubstring(`is taken by "slow" of zone east, so "slow" of the global cannot have it`)))
		Expect(global.Metric("kds_nacks_total")).To(BeNumerically(">=", 1))
		Expect(global.Metric("kds_rejected_resources")).To(Equal(1.0))
	})
})
