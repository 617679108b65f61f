package reconcile_test

import (
	"fmt"
	"runtime/debug"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

var _ = Describe("The cost for many zones", func() {
	const zones, policies = 20, 200
	var (
		global           store.Store
		generator        *reconcile.SnapshotGenerator
		filtered, mapped int
	)
	reconcilerOf := func(g *reconcile.SnapshotGenerator, zone int) *reconcile.Reconciler {
		return reconcile.NewReconciler(g, reconcile.Peer{Name: fmt.Sprint("z", zone), Features: features.Supported()}, typesOf(api.FlowDown|api.FlowAcross))
	}
	sendUp := func(zone string, resources ...*api.Resource) {
		state := newStore()
		put(state, resources...)
		Expect(up(state, global, zone).connect().Rejections()).To(BeEmpty())
	}
	BeforeEach(func() {
		// What zones share at their start lasts until a collection.
		DeferCleanup(func(percent int) { debug.SetGCPercent(percent) }, debug.SetGCPercent(-1))
		global, filtered, mapped = newStore(), 0, 0
		template, mapper := timeout("any", 1), reconcile.GlobalResourceMapper(api.NewTypes())
		var all []*api.Resource
		for i := range policies {
			all = append(all, template.Clone())
			all[i].Name = fmt.Sprint("policy-", i)
		}
		put(global, all...)
		generator = reconcile.NewSnapshotGenerator(global,
			func(state store.Reader, peer reconcile.Peer, r *api.Resource) bool {
				filtered++
				return reconcile.GlobalProvidedFilter(state, peer, r)
			},
			func(has features.Features, r *api.Resource) (*api.Resource, error) {
				mapped++
				return mapper(has, r)
			})
		generator.ShareVerdicts(audience.IsAlikeForZones)
	})

	It("is one verdict and one encoding for each resource, whether they start or resume", func() {
		first := reconcilerOf(generator, 0)
		Expect(first.Start(nil).Items).To(HaveLen(policies))
		held := down(global, newStore(), "z0").connect().held().Digest()
		for zone := 1; zone < zones; zone++ {
			Expect(reconcilerOf(generator, zone).Start(nil).Items).To(HaveLen(policies))
			delta, resumed := reconcilerOf(generator, zone).Resume(global.Snapshot().Cursor(), held)
			Expect(resumed && delta.IsEmpty()).To(BeTrue())
		}
		Expect([]int{filtered, mapped}).To(Equal([]int{policies, policies}))
	})

	It("is for an edit one encoding, a verdict on each version, and a few allocations a zone", func() {
		var all []*reconcile.Reconciler
		for zone := range zones {
			all = append(all, reconcilerOf(generator, zone))
			all[zone].Start(nil)
		}
		put(global, timeout("policy-7", 2))
		filtered, mapped = 0, 0
		var sent []*reconcile.Item
		// AllocsPerRun leaves out its first call, which encodes.
		allocations := testing.AllocsPerRun(zones-1, func() { sent = append(sent, all[len(sent)].Next().Items[0]) })
		Expect(sent).To(And(HaveLen(zones), HaveEach(BeIdenticalTo(sent[0]))))
		Expect([]int{filtered, mapped}).To(Equal([]int{2, 1}))
		Expect(allocations).To(BeNumerically("<=", 5))
	})

	DescribeTable("changes nothing of what each gets, at its start or as a change,", func(singleOut func()) {
		unshared := reconcile.NewSnapshotGenerator(global, reconcile.GlobalProvidedFilter, reconcile.GlobalResourceMapper(api.NewTypes()))
		var following []*pipe
		for zone := range 3 {
			following = append(following, down(global, newStore(), fmt.Sprint("z", zone)))
			following[zone].generator = generator
			following[zone].connect()
		}
		singleOut()
		digests := map[string]bool{}
		for zone := range 3 {
			got, wanted := reconcilerOf(generator, zone), reconcilerOf(unshared, zone)
			versions := func(r *reconcile.Reconciler) reconcile.Versions {
				all := reconcile.Versions{}
				for _, item := range r.Start(nil).Items {
					Expect(all).NotTo(HaveKey(item.ID))
					all[item.ID] = item.Version
				}
				return all
			}
			held := versions(got)
			Expect(held).To(Equal(versions(wanted)))
			following[zone].flush()
			Expect(following[zone].held()).To(Equal(held))
			Expect(got.Collisions()).To(Equal(wanted.Collisions()))
			digests[held.Digest()] = true
		}
		Expect(digests).To(HaveLen(2), "one zone is singled out")
	},
		Entry("with its own service", func() { sendUp("z1", service("web")) }),
		Entry("with a policy for one zone", func() { put(global, with(timeout("only", 1), api.ToZoneLabelPrefix+"z1", "true")) }),
		Entry("with a policy for zones with a label", func() {
			put(global, parse(`{type: Zone, name: z1, labels: {tier: prod}}`), with(timeout("only", 1), api.ToZonesWithLabelPrefix+"tier", "prod"))
		}),
		Entry("with a producer's policy for the proxies of one zone", func() {
			sendUp("west", with(parse(`{type: MeshTimeout, name: only, spec: {targetRef: {kind: MeshSubset, tags: {kuma.io/zone: z1}},
				to: [{targetRef: {kind: MeshService, name: web}, default: {idleTimeout: 1s}}]}}`), api.PolicyRoleLabel, api.RoleProducer))
		}),
		Entry("with an older resource for one zone, which takes the name of one for all", func() {
			put(global, with(parse(`{type: Secret, name: a.b, mesh: c, data: YQ==}`), api.ToZoneLabelPrefix+"z1", "true"))
			put(global, parse(`{type: Secret, name: a, mesh: b.c, data: Yg==}`))
		}),
	)
})
