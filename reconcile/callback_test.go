package reconcile_test

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

var _ = Describe("A receiver", func() {
	var global, zone store.Store
	BeforeEach(func() { global, zone = newStore(), newStore() })

	It("stores nine valid items and rejects the tenth by name, until it is corrected", func() {
		for i := range 9 {
			put(global, timeout(fmt.Sprint("good-", i), 1))
		}
		put(global, invalid(timeout("bad", 1)))
		p := down(global, zone, "east").connect()
		Expect(p.held()).To(HaveLen(9))
		Expect(p.Rejections()).To(ConsistOf(HaveField("Item.Name", HavePrefix("bad-"))))
		put(global, timeout("bad", 1))
		p.flush()
		Expect(p.held()).To(HaveLen(10))
	})

	DescribeTable("rejects a malformed item alone", func(damage func(*reconcile.Item), text string) {
		batch := firstAnswer(reconcile.GlobalPeer, mesh("a"), mesh("b"))
		damaged := *batch.Items[0]
		damage(&damaged)
		batch.Items[0] = &damaged
		Expect(reconcile.ZoneSyncCallback(zone)(context.Background(), batch)).To(HaveField("Rejections", ConsistOf(reason(text))))
		Expect(namesIn(zone, api.MeshType)).To(HaveLen(1))
	},
		Entry("without a payload", func(item *reconcile.Item) { item.Payload = nil }, "cannot be decoded"),
		Entry("with other bytes", func(item *reconcile.Item) {
			item.Payload = &anypb.Any{TypeUrl: item.Payload.GetTypeUrl(), Value: []byte{0xff}}
		}, "cannot be decoded"),
		Entry("under another name", func(item *reconcile.Item) { item.ID.Name = "c." }, `is named "a."`),
		Entry("twice", func(item *reconcile.Item) { *item = *firstAnswer("", mesh("b")).Items[0] }, "two resources have this name"),
	)

	It("ends the stream of a zone that sends a type which only goes down", func() {
		err := reconcile.GlobalSyncCallback(global)(context.Background(), firstAnswer("east", mesh("shop")))
		Expect(err).To(BeAssignableToTypeOf(&reconcile.FatalError{}))
		Expect(namesIn(global, api.MeshType)).To(BeEmpty())
	})

	It("attributes items and tags to the zone of the connection, and leaves the other zone's alone", func() {
		proxy := with(parse(`{type: Dataplane, name: web, networking: {address: 10.0.0.1, inbound: [{port: 80, tags: {kuma.io/service: web, kuma.io/zone: west}}]}}`), api.ZoneLabel, "west")
		put(zone, proxy)
		up(zone, global, "west").connect()
		wests := slices.Collect(global.Snapshot().From("west"))

		impostor := up(zone, global, "west")
		impostor.sender.Name = "east"
		impostor.connect()
		Expect(slices.Collect(global.Snapshot().From("east"))).To(ConsistOf(And(HaveField("Zone()", "east"),
			WithTransform(func(r *api.Resource) string { return r.Spec.(*meshpb.Dataplane).TagSets()[0][meshpb.ZoneTag] }, Equal("east")))))
		remove(zone, proxy)
		impostor.flush()
		Expect(impostor.held()).To(BeEmpty())
		Expect(slices.Collect(global.Snapshot().From("west"))).To(And(HaveLen(1), Equal(wests)))
	})

	It("rejects a hash collision between zones, naming both owners, until the name is free", func() {
		other := newStore()
		put(zone, with(service("web"), api.NamespaceLabel, "1"))
		put(other, service("web"), service("db"))
		first, second := up(zone, global, "east").connect(), up(other, global, "east1").connect()
		Expect(second.Rejections()).To(ConsistOf(reason(`"web" in namespace 1 of zone east`, `"web" of zone east1`)))
		Expect(second.held()).To(HaveLen(1))
		remove(zone, service("web"))
		first.flush()
		second.send(second.Retry())
		Expect(second.held()).To(HaveLen(2))
	})

	It("keeps the status that a zone wrote through a new spec, and writes nothing on a reconnect", func() {
		external := func(port int) *api.Resource {
			return parse(fmt.Sprintf(`{type: MeshMultiZoneService, name: db, spec: {selector: {meshService: {matchLabels: {a: b}}}, ports: [{port: %d}]}}`, port))
		}
		put(global, external(1))
		p := down(global, zone, "east").connect()
		copied := func() *api.Resource { return slices.Collect(zone.Snapshot().From(reconcile.GlobalPeer))[0] }
		observed := copied().Clone()
		observed.Status = api.NewTypes().Get(observed.Type).NewStatus()
		put(zone, observed)
		put(global, external(2))
		p.flush()
		Expect(copied().Spec).To(Equal(external(2).Spec))
		Expect(copied().Status).To(BeIdenticalTo(observed.Status))
		before := zone.Snapshot().Cursor()
		p.connect()
		Expect(zone.Snapshot().Cursor()).To(Equal(before))
	})
})
