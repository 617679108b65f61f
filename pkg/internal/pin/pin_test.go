package pin_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/pin"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestPin(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "pin")
}

// timeout is stored under one name, and was written as "calls" unless labels say otherwise.
func timeout(name, idle string, labels ...string) string {
	if len(labels) == 0 {
		labels = []string{"kuma.io/display-name: calls"}
	}
	return fmt.Sprintf("{type: MeshTimeout, name: %s, labels: {%s}, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: %s}}]}}", name, strings.Join(labels, ", "), idle)
}

func keyOf(typ api.Type, name string) api.Key {
	return api.Key{Type: typ, Mesh: api.DefaultMesh, Name: name}
}

var _ = Describe("pins", func() {
	var (
		zone    store.Store
		request pin.Request
	)
	ctx, calls := context.Background(), keyOf(api.MeshTimeoutType, "calls")
	types := []api.Type{api.MeshType, api.SecretType, api.MeshTimeoutType}
	// send is one batch of the global. An item's version is its text.
	send := func(removed []api.Key, documents ...string) {
		GinkgoHelper()
		batch := reconcile.Batch{Peer: reconcile.Peer{Name: reconcile.GlobalPeer}, Types: types}
		for _, key := range removed {
			batch.Removed = append(batch.Removed, reconcile.ItemID{Type: key.Type, Name: key.Name + "." + key.Mesh})
		}
		for _, document := range documents {
			r := fixture.Parse(document)[0]
			wire, err := r.ToWire()
			Expect(err).NotTo(HaveOccurred())
			payload, err := anypb.New(wire)
			Expect(err).NotTo(HaveOccurred())
			batch.Items = append(batch.Items, &reconcile.Item{ID: reconcile.ItemID{Type: r.Type, Name: r.Name + "." + r.Mesh}, Version: document, Payload: payload})
		}
		Expect(reconcile.ZoneSyncCallback(pin.Synced(zone))(ctx, batch)).To(Succeed())
	}
	held := func() reconcile.Versions { return reconcile.Held(pin.Synced(zone), reconcile.GlobalPeer, types[2:]) }
	served := func() (list []string) {
		for r := range zone.Snapshot().List(api.MeshTimeoutType, "") {
			list = append(list, fmt.Sprint(r.Name, " ", r.Spec.(*api.MeshTimeout).To[0].Default.IdleTimeout))
		}
		return list
	}
	records := func(prefix string) (values []string) {
		for _, value := range zone.Snapshot().Records(prefix, "") {
			values = append(values, string(value))
		}
		return values
	}

	BeforeEach(func() {
		zone = memory.New(api.NewTypes())
		request = pin.Request{Writer: &writes.Writer{Store: zone, Zone: "east"}}
		send(nil, "{type: Mesh, name: default}", timeout("calls-x", "1s"))
		send(nil, timeout("calls-x", "2s"))
	})

	It("leave the link's view as the global made it, whatever is served", func() {
		before := held()
		Expect(request.Previous(ctx, calls)).Error().NotTo(HaveOccurred())
		Expect(served()).To(ConsistOf("calls-x 1s"))
		Expect(held()).To(Equal(before))
		Expect(request.Absent(ctx, calls)).Error().NotTo(HaveOccurred())
		Expect(served()).To(BeEmpty())
		Expect(held()).To(Equal(before))
		Expect(request.Override(ctx, fixture.Parse(timeout("calls", "7s")))).Error().NotTo(HaveOccurred())
		send([]api.Key{keyOf(api.MeshTimeoutType, "calls-x")})
		Expect(held()).To(BeEmpty())
		Expect(pin.List(zone.Snapshot())).To(ConsistOf(HaveField("OnRelease", "deleted")))
		send(nil, timeout("calls-x", "3s"))
		before = held()
		Expect(served()).To(ConsistOf("calls-x 7s"))
		Expect(request.Release(ctx, calls)).Error().NotTo(HaveOccurred())
		Expect(served()).To(ConsistOf("calls-x 3s"))
		Expect(held()).To(And(Equal(before), HaveLen(1)))
		Expect(request.Release(ctx, calls)).Error().To(MatchError(ContainSubstring("not pinned")))
	})

	It("follow a resource that the global renames on the wire", func() {
		Expect(request.Previous(ctx, calls)).Error().NotTo(HaveOccurred())
		send([]api.Key{keyOf(api.MeshTimeoutType, "calls-x")}, timeout("calls", "2s"))
		Expect(served()).To(ConsistOf("calls-x 1s"))
		Expect(held()).To(And(HaveLen(1), HaveKey(HaveField("Name", "calls.default"))))
		Expect(request.Release(ctx, calls)).Error().NotTo(HaveOccurred())
		Expect(served()).To(ConsistOf("calls 2s"))
	})

	It("do not guess between resources of one name, and know whose a copy is", func() {
		send(nil, timeout("calls-y", "5s", "kuma.io/display-name: calls", "kuma.io/zone: west"))
		Expect(request.Absent(ctx, calls)).Error().To(MatchError(ContainSubstring("calls-x, calls-y (of zone west)")))
		Expect(request.Absent(ctx, keyOf(api.MeshTimeoutType, "calls-y"))).Error().NotTo(HaveOccurred())
		Expect(pin.List(zone.Snapshot())).To(ConsistOf(HaveField("Resource", rest.Cause{Key: calls, Zone: "west"})))
	})

	It("refuse what is the zone's own, unknown, or a mesh's key", func() {
		fixture.Put(zone, timeout("own", "1s", "team: a"))
		Expect(request.Absent(ctx, keyOf(api.MeshTimeoutType, "own"))).Error().To(MatchError(ContainSubstring("zone's own")))
		Expect(request.Absent(ctx, keyOf(api.MeshTimeoutType, "typo"))).Error().To(MatchError(ContainSubstring("no such resource")))
		Expect(request.Absent(ctx, keyOf(api.MeshServiceType, "web"))).Error().To(MatchError(ContainSubstring("only policies")))
		send(nil, "{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}")
		Expect(request.Absent(ctx, keyOf(api.SecretType, "default.ca-builtin-key-ca"))).Error().To(MatchError(ContainSubstring("mTLS")))
	})

	It("keep nothing of a secret that the global has deleted", func() {
		secret := keyOf(api.SecretType, "db")
		send(nil, "{type: Secret, name: db, data: aHVudGVyMQ==}")
		send(nil, "{type: Secret, name: db, data: aHVudGVyMg==}")
		Expect(request.Previous(ctx, secret)).Error().NotTo(HaveOccurred())
		Expect(request.Release(ctx, secret)).Error().NotTo(HaveOccurred())
		Expect(records("")).To(ContainElement(ContainSubstring("hunter1")))
		send([]api.Key{secret})
		Expect(records("")).NotTo(ContainElement(ContainSubstring("hunter")))
	})

	It("are bounded, and so are the deleted versions, of which the newest stay", func() {
		var documents []string
		var keys []api.Key
		for i := range 1001 {
			documents, keys = append(documents, timeout(fmt.Sprint("t", i), "1s", "team: a")), append(keys, keyOf(api.MeshTimeoutType, fmt.Sprint("t", i)))
		}
		send(nil, documents...)
		Expect(request.Override(ctx, fixture.Parse(documents[:rest.MaxPins+1]...))).Error().To(MatchError(ContainSubstring("at most 100 pins")))
		Expect(pin.List(zone.Snapshot())).To(BeEmpty())
		send(keys[500:501])
		send(slices.Concat(keys[:500], keys[501:]))
		Expect(records("pin/deleted/")).To(HaveLen(1000))
		Expect(request.Previous(ctx, keys[500])).Error().To(MatchError(ContainSubstring("no version is kept")))
		Expect(request.Previous(ctx, keys[0])).Error().NotTo(HaveOccurred())
	})
})
