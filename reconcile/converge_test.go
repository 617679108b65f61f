package reconcile_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
)

// step is one event of a history. Each kind reads the fields that it needs.
type step struct {
	kind, name, other, label string
	seconds                  int
	flag                     bool
}

func histories() *rapid.Generator[[]step] {
	kinds := rapid.SampledFrom([]string{
		"put", "put", "put", "delete", "rename", "share", "share", "unshare", "relabel", "disable",
		"flush", "flush", "flush", "lose", "lose the answer", "retry", "reconnect", "restart",
	})
	names := rapid.SampledFrom([]string{"a", "b", "c"})
	labels := rapid.SampledFrom([]string{"plain", "plain", "invalid", "invalid", "unsynced", "elsewhere", "prod", "colliding"})
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{
			kinds.Draw(t, "kind"), names.Draw(t, "name"), names.Draw(t, "other"), labels.Draw(t, "label"),
			rapid.IntRange(1, 2).Draw(t, "seconds"), rapid.Bool().Draw(t, "flag"),
		}
	}), 30, 80)
}

func (s step) policy() *api.Resource {
	return with(timeout(s.name, s.seconds), map[string][]string{
		"invalid": {"bad label", "x"}, "unsynced": {api.SyncLabel, "disabled"}, "elsewhere": {"to-zone.kds/north", "true"},
		"prod": {"to-zones-with.kds/tier", "prod"}, "colliding": {api.NamespaceLabel, "west"},
	}[s.label]...)
}

// The seeds are fixed, so a failure repeats.
var _ = It("converges to exactly what the filter allows, after any edits, rejections, reconnects and restarts", func() {
	for seed := range 150 {
		history := histories().Example(seed)
		global, east, west := newStore(), newStore(), newStore()
		fromWest, p := up(west, global, "west").connect(), down(global, east, "east").connect()
		for _, s := range history {
			switch s.kind {
			case "put":
				put(global, s.policy())
			case "delete":
				remove(global, s.policy())
			case "rename":
				change(global, []*api.Resource{timeout(s.other, 1)}, s.policy())
			case "share":
				put(west, with(timeout(s.name, s.seconds), api.PolicyRoleLabel, api.RoleProducer), service(s.other))
			case "unshare":
				remove(west, timeout(s.name, 1), service(s.other))
			case "relabel":
				put(global, parse(`{type: Zone, name: east, labels: {tier: `+s.label+`}}`))
			case "disable":
				put(global, parse(fmt.Sprintf(`{type: Zone, name: west, enabled: %t}`, s.flag)))
			case "flush":
				p.flush()
			case "lose":
				p.Next()
				p.connect()
			case "lose the answer":
				p.flush()
				p.connect()
			case "retry":
				p.flush()
				p.send(p.Retry())
			case "reconnect":
				p.connect()
			case "restart":
				p = down(global, east, "east").connect()
			}
			fromWest.flush()
		}
		for r := range global.Snapshot().List(api.MeshTimeoutType, "") {
			corrected := r.Clone()
			delete(corrected.Labels, "bad label")
			put(global, corrected)
		}
		p.flush()

		wanted, allowed := reconcile.Versions{}, 0
		for item, err := range down(global, nil, "east").generator.GenerateSnapshot(p.receiver, p.types).Items() {
			Expect(err).NotTo(HaveOccurred())
			wanted[item.ID] = item.Version
		}
		for _, typ := range p.types {
			for r := range global.Snapshot().List(typ, "") {
				if reconcile.GlobalProvidedFilter(global.Snapshot(), p.receiver, r) {
					allowed++
				}
			}
		}
		Expect(p.held()).To(And(Equal(wanted), HaveLen(allowed-len(p.Collisions()))), "seed %d: %v", seed, history)
		Expect(p.Rejections()).To(BeEmpty(), "seed %d: %v", seed, history)
		Expect(up(east, global, "east").connect().held()).To(BeEmpty())
	}
})
