package reconcile_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/peerrecord"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

var _ = Describe("A reconciler", func() {
	var global, zone store.Store
	var p *pipe
	names := func() []string { return namesIn(zone, api.MeshTimeoutType) }
	BeforeEach(func() {
		global, zone = newStore(), newStore()
		put(global, timeout("old", 1))
		p = down(global, zone, "east").connect()
	})

	It("shares one run of the mapper per version and feature set among all peers", func() {
		var runs atomic.Int64
		generator := reconcile.NewSnapshotGenerator(global, nil, func(_ features.Features, r *api.Resource) (*api.Resource, error) {
			runs.Add(1)
			return r, nil
		})
		startMany := func(set features.Features) {
			var peers sync.WaitGroup
			for i := range 50 {
				peers.Go(func() {
					reconcile.NewReconciler(generator, reconcile.Peer{Name: fmt.Sprint(i), Features: set}, p.types).Start(nil)
				})
			}
			peers.Wait()
		}
		startMany(features.Supported())
		Expect(runs.Load()).To(BeEquivalentTo(1))
		put(global, timeout("old", 2))
		startMany(features.Supported())
		Expect(runs.Load()).To(BeEquivalentTo(2))
		startMany(nil)
		Expect(runs.Load()).To(BeEquivalentTo(3))
	})

	It("resumes with only what changed", func() {
		cursor := peerrecord.CursorOf(zone.Snapshot(), reconcile.GlobalPeer)
		put(global, timeout("new", 1))
		delta, ok := p.Resume(cursor, p.held().Digest())
		Expect(ok).To(BeTrue())
		Expect(delta.Items).To(ConsistOf(HaveField("ID.Name", HavePrefix("new-"))))
	})

	It("removes what was deleted while a peer that lists its versions was away", func() {
		put(global, timeout("kept", 1))
		p.flush()
		remove(global, timeout("old", 1))
		delta := p.Start(p.held())
		Expect(delta.Items).To(BeEmpty())
		Expect(delta.Removed).To(ConsistOf(HaveField("Name", HavePrefix("old-"))))
	})

	It("repeats all items without skipping a deletion", func() {
		remove(global, timeout("old", 1))
		Expect(p.Repeat().Items).To(HaveLen(1))
		Expect(p.Next().Removed).To(HaveLen(1))
	})

	It("renames in one revision of the receiver", func() {
		before := zone.Snapshot().Cursor().Revision
		change(global, []*api.Resource{timeout("old", 1)}, timeout("new", 1))
		p.flush()
		Expect(names()).To(Equal([]string{"new"}))
		Expect(zone.Snapshot().Cursor().Revision).To(Equal(before + 1))
	})

	DescribeTable("keeps a resource until its replacement is accepted", func(deliver func()) {
		change(global, []*api.Resource{timeout("old", 1)}, invalid(timeout("new", 1)))
		deliver()
		p.send(p.Retry())
		Expect(names()).To(Equal([]string{"old"}))
		Expect(p.Rejections()).To(ConsistOf(reason("bad label"), reason("is not deleted until meshtimeout/new-")))
		put(global, timeout("new", 1))
		p.flush()
		Expect(names()).To(Equal([]string{"new"}))
		Expect(p.Rejections()).To(BeEmpty())
	},
		Entry("on a live stream", func() { p.flush() }),
		Entry("on a new stream", func() { p.connect() }),
		Entry("across a reconnect", func() { p.flush(); p.connect() }),
		Entry("when everything is evaluated again", func() { put(global, parse(`{type: Zone, name: east}`)); p.flush() }),
	)

	It("does not hold a removal for a rejection in another transaction", func() {
		remove(global, timeout("old", 1))
		put(global, invalid(timeout("new", 1)))
		p.flush()
		Expect(names()).To(BeEmpty())
	})

	Describe("whose mapper fails", func() {
		BeforeEach(func() {
			p.generator = reconcile.NewSnapshotGenerator(global, nil, reconcile.CompositeResourceMapper(nil,
				reconcile.If(func(r *api.Resource) bool { return r.Labels["fail"] != "" },
					func(features.Features, *api.Resource) (*api.Resource, error) { return nil, errors.New("no good") }),
				reconcile.GlobalResourceMapper(api.NewTypes())))
			put(global, timeout("other", 1))
			p.connect()
			put(global, with(timeout("old", 2), "fail", "yes"))
		})

		It("leaves the peer its version, and removes it with the resource", func() {
			Expect(p.flush().IsEmpty()).To(BeTrue())
			Expect(p.Failures()).To(ConsistOf(ContainSubstring("meshtimeout/old: no good")))
			remove(global, timeout("old", 1))
			p.flush()
			Expect(names()).To(Equal([]string{"other"}))
			Expect(p.Failures()).To(BeEmpty())
		})

		It("removes the surplus of a new stream once the failure is gone", func() {
			remove(global, timeout("other", 1))
			p.connect()
			Expect(names()).To(Equal([]string{"old", "other"}))
			put(global, timeout("old", 3))
			p.flush()
			Expect(names()).To(Equal([]string{"old"}))
		})

		It("reports the failure on a stream that has nothing to send", func() {
			remove(global, timeout("old", 1))
			p.flush()
			put(global, with(timeout("old", 2), "fail", "yes"))
			Expect(p.connect().Failures()).To(HaveLen(1))
		})
	})

	It("gives a name on the wire to the older of two resources, and names both owners", func() {
		// The hash is of the parts run together, so a namespace can read like a zone.
		own := with(timeout("web", 1), api.NamespaceLabel, "west")
		put(global, own)
		p.flush()
		west := newStore()
		put(west, with(timeout("web", 2), api.PolicyRoleLabel, api.RoleProducer))
		up(west, global, "west").connect()
		owners := func() (zones []string) {
			for r := range zone.Snapshot().List(api.MeshTimeoutType, "") {
				if r.DisplayName() == "web" {
					zones = append(zones, r.Zone())
				}
			}
			return zones
		}
		for _, step := range []func(){func() { p.flush() }, func() { p.connect() }} {
			step()
			Expect(owners()).To(Equal([]string{""}))
			Expect(p.Collisions()).To(ConsistOf(HaveSuffix(`taken by "web" in namespace west of the global, so "web" of zone west is not sent`)))
		}
		remove(global, own)
		p.flush()
		Expect(owners()).To(Equal([]string{"west"}))
		Expect(p.Collisions()).To(BeEmpty())
	})
})
