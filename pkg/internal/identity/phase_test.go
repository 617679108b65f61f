package identity

import (
	"fmt"
	"math/rand/v2"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
)

func enforced(ca string, permissive bool) api.TLSTerms {
	return api.TLSTerms{Stage: int(Enforced), Permissive: permissive, Cert: ca, Key: "key of " + ca, Roots: []string{ca}}
}

func finalTerms() []api.TLSTerms {
	return []api.TLSTerms{{}, enforced("a", false), enforced("a", true), enforced("b", false), enforced("b", true), enforced("c", false)}
}

// canCall does not count on a permissive mode, which a MeshTLS may override.
func canCall(client, server api.TLSTerms) bool {
	if !sendsTLS(client) {
		return Stage(server.Stage) != Enforced
	}
	return isOn(server) && slices.Contains(server.Roots, client.Cert) && slices.Contains(client.Roots, server.Cert)
}

func allCanTalk(proxies ...api.TLSTerms) error {
	for _, client := range proxies {
		for _, server := range proxies {
			if !canCall(client, server) {
				return fmt.Errorf("%+v cannot call %+v", client, server)
			}
		}
	}
	return nil
}

func phasesBetween(from, to api.TLSTerms) (names []string) {
	for p := step(api.MeshPhase{Terms: from}, to, situation{}); p.Phase != ""; p = step(p, to, situation{confirmed: true}) {
		names = append(names, p.Phase)
	}
	return names
}

// fleet is a zone with proxies that each acknowledge in their own time.
type fleet struct {
	phase   api.MeshPhase
	proxies [3]api.TLSTerms
}

func (f *fleet) isConfirmed() bool {
	return !slices.ContainsFunc(f.proxies[:], func(t api.TLSTerms) bool { return !same(t, f.phase.Terms) })
}

// play makes random edits, steps and ACKs in two zones, and returns the first state in which a call would fail.
func play(random *rand.Rand, gated bool) error {
	var global api.MeshPhase
	var target api.TLSTerms
	var zones [2]fleet
	const edits, moves = 400, 1000
	for move := range moves {
		switch zone, action := &zones[random.IntN(2)], random.IntN(20); {
		case action == 0 && move < edits:
			target = finalTerms()[random.IntN(len(finalTerms()))]
		case action < 5:
			confirmed := !slices.ContainsFunc(zones[:], func(z fleet) bool { return z.phase.Phase != "" || !same(z.phase.Terms, global.Terms) })
			global = step(global, target, situation{confirmed: confirmed || !gated})
		case action < 10:
			zone.phase = step(zone.phase, global.Terms, situation{confirmed: zone.isConfirmed()})
		default:
			zone.proxies[random.IntN(3)] = zone.phase.Terms
		}
		if err := allCanTalk(append(zones[0].proxies[:], zones[1].proxies[:]...)...); err != nil {
			return err
		}
	}
	if global.Phase != "" || !same(zones[0].proxies[0], target) || !same(zones[1].proxies[2], target) {
		return fmt.Errorf("the mesh has not arrived at %+v", target)
	}
	return nil
}

var _ = Describe("the phases", func() {
	DescribeTable("are as few as is safe", func(from, to api.TLSTerms, wanted ...string) {
		Expect(phasesBetween(from, to)).To(HaveExactElements(wanted))
	},
		Entry("on", api.TLSTerms{}, enforced("a", false), preparing, switching, finishing),
		Entry("off", enforced("a", false), api.TLSTerms{}, preparing, switching, finishing),
		Entry("another CA", enforced("a", false), enforced("b", true), preparing, switching, finishing),
		Entry("to permissive", enforced("a", false), enforced("a", true), preparing),
		Entry("to strict", enforced("a", true), enforced("a", false), finishing),
		Entry("no change", enforced("a", true), enforced("a", true)),
	)

	It("let every proxy call every other, whatever the order of edits and ACKs", func() {
		for run := range uint64(300) {
			Expect(play(rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), run)), true)).To(Succeed(), "run %d", run)
		}
	})

	It("break calls if the global does not wait for the zones", func() {
		failures := 0
		for run := range uint64(20) {
			if play(rand.New(rand.NewPCG(1, run)), false) != nil {
				failures++
			}
		}
		Expect(failures).To(BeNumerically(">", 10))
	})

	It("hold a second edit until the phase is confirmed, unless it undoes that phase", func() {
		begun := step(api.MeshPhase{Terms: enforced("a", false)}, enforced("b", false), situation{})
		Expect(step(begun, enforced("c", false), situation{})).To(Equal(begun))
		Expect(step(begun, enforced("a", false), situation{}).Terms).To(Equal(enforced("a", false)))
	})

	It("keep the CA in use when the named one is broken, and fail closed without one", func() {
		broken := api.TLSTerms{Stage: int(Enforced), Permissive: true, Problem: "no Secret"}
		Expect(step(api.MeshPhase{Terms: enforced("a", false)}, broken, situation{}).Terms).To(Equal(enforced("a", true)))
		closed := step(api.MeshPhase{}, broken, situation{})
		Expect(closed.Terms).To(Equal(broken))
		Expect(step(closed, enforced("a", false), situation{}).Terms).To(Equal(enforced("a", false)))
	})
})
