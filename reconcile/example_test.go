package reconcile_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func mesh(name string) *api.Resource { return parse(`{type: Mesh, name: ` + name + `}`) }

func ExampleAny() {
	s := memory.New(api.NewTypes())
	fmt.Println(reconcile.Any(s.Snapshot(), reconcile.Peer{Name: "east"}, mesh("default")))
	// Output: true
}

func ExampleNoopResourceMapper() {
	original := mesh("default")
	mapped, err := reconcile.NoopResourceMapper(nil, original)
	fmt.Println(mapped == original, err)
	// Output: true <nil>
}

func ExampleIf() {
	isMesh := func(r *api.Resource) bool { return r.Type == api.MeshType }
	mapper := reconcile.If(isMesh, func(_ features.Features, r *api.Resource) (*api.Resource, error) {
		r = r.Clone()
		r.Labels["team"] = "platform"
		return r, nil
	})
	for _, r := range []*api.Resource{mesh("default"), timeout("slow", 5)} {
		mapped, _ := mapper(nil, r)
		fmt.Printf("%s %q\n", mapped.Key, mapped.Labels["team"])
	}
	// Output:
	// mesh/default "platform"
	// meshtimeout/slow ""
}

func ExampleCompositeResourceMapper() {
	dropInternalLabel := func(_ features.Features, r *api.Resource) (*api.Resource, error) {
		r = r.Clone()
		delete(r.Labels, "ticket")
		return r, nil
	}
	mapper := reconcile.CompositeResourceMapper(dropInternalLabel, reconcile.GlobalResourceMapper(api.NewTypes()))
	mapped, _ := mapper(features.Supported(), parse(`{type: Mesh, name: default, labels: {ticket: ops-7}}`))
	fmt.Println(mapped.Labels)
	// Output: map[kuma.io/display-name:default kuma.io/origin:global]
}

func ExampleHashedName() {
	fmt.Println(reconcile.HashedName("default", "slow", "", ""))
	fmt.Println(reconcile.HashedName("default", "web", "east", ""))
	// Output:
	// slow-zfbd2dz67fv2658c
	// web-vwcv4542475475v9
}

func ExampleIsLocallyOriginated() {
	written, synced := timeout("slow", 5), timeout("slow", 5)
	synced.Source.Peer = reconcile.GlobalPeer
	fmt.Println(reconcile.IsLocallyOriginated(api.OriginZone, written), reconcile.IsLocallyOriginated(api.OriginZone, synced))
	// Output: true false
}

func ExampleGlobalProvidedFilter() {
	state := memory.New(api.NewTypes()).Snapshot()
	policy := timeout("slow", 5)
	policy.Labels[api.ToZoneLabelPrefix+"east"] = "true"
	for _, zone := range []string{"east", "west"} {
		fmt.Println(zone, reconcile.GlobalProvidedFilter(state, reconcile.Peer{Name: zone, Features: features.Supported()}, policy))
	}
	// Output:
	// east true
	// west false
}

func ExampleZoneProvidedFilter() {
	state, global := memory.New(api.NewTypes()).Snapshot(), reconcile.Peer{Name: reconcile.GlobalPeer}
	fmt.Println(reconcile.ZoneProvidedFilter(state, global, service("web")), reconcile.ZoneProvidedFilter(state, global, mesh("default")))
	// Output: true false
}

func ExampleGlobalResourceMapper() {
	mapper := reconcile.GlobalResourceMapper(api.NewTypes())
	for _, zoneFeatures := range []features.Features{features.Of(features.HashSuffix), nil} {
		mapped, _ := mapper(zoneFeatures, timeout("slow", 5))
		fmt.Println(mapped.Name, mapped.Labels[api.OriginLabel])
	}
	// Output:
	// slow-zfbd2dz67fv2658c global
	// slow global
}

func ExampleZoneResourceMapper() {
	mapped, _ := reconcile.ZoneResourceMapper("east")(features.Supported(), service("web"))
	fmt.Println(mapped.Name, mapped.DisplayName(), mapped.Zone())
	// Output: web-vwcv4542475475v9 web east
}

func ExampleNewSnapshotGenerator() {
	s := memory.New(api.NewTypes())
	put(s, mesh("east-shop"), mesh("west-shop"))
	byPrefix := func(_ store.Reader, zone reconcile.Peer, r *api.Resource) bool {
		return strings.HasPrefix(r.Name, zone.Name)
	}

	generator := reconcile.NewSnapshotGenerator(s, byPrefix, reconcile.NoopResourceMapper)
	for item, err := range generator.GenerateSnapshot(reconcile.Peer{Name: "east"}, []api.Type{api.MeshType}).Items() {
		fmt.Println(item.ID, err)
	}
	// Output: mesh/east-shop <nil>
}

func ExampleNewReconciler() {
	s := memory.New(api.NewTypes())
	put(s, mesh("shop"))
	generator := reconcile.NewSnapshotGenerator(s, reconcile.Any, reconcile.NoopResourceMapper)
	reconciler := reconcile.NewReconciler(generator, reconcile.Peer{Name: "east"}, []api.Type{api.MeshType})

	first := reconciler.Start(nil)
	reconciler.Settle(first, nil)
	remove(s, mesh("shop"))
	fmt.Println("sent", first.Items[0].ID, "then removed", reconciler.Next().Removed)
	// Output: sent mesh/shop then removed [mesh/shop]
}

// firstAnswer is what a peer that holds the resources would send.
func firstAnswer(peer string, resources ...*api.Resource) reconcile.Batch {
	s, types := memory.New(api.NewTypes()), []api.Type{resources[0].Type}
	put(s, resources...)
	delta := reconcile.NewReconciler(reconcile.NewSnapshotGenerator(s, nil, nil), reconcile.Peer{}, types).Start(nil)
	return reconcile.Batch{Delta: delta, Peer: reconcile.Peer{Name: peer, Features: features.Supported()}, Types: types, First: true}
}

func ExampleGlobalSyncCallback() {
	global := memory.New(api.NewTypes())
	claimsWest := service("web")
	claimsWest.Labels[api.ZoneLabel] = "west"

	err := reconcile.GlobalSyncCallback(global)(context.Background(), firstAnswer("east", claimsWest))
	for r := range global.Snapshot().From("east") {
		fmt.Println(r.Name, r.Zone(), err)
	}
	// Output: web-vwcv4542475475v9 east <nil>
}

func ExampleZoneSyncCallback() {
	zone := memory.New(api.NewTypes())
	err := reconcile.ZoneSyncCallback(zone)(context.Background(), firstAnswer(reconcile.GlobalPeer, mesh("shop")))
	for r := range zone.Snapshot().From(reconcile.GlobalPeer) {
		fmt.Println(r.Key, r.Labels[api.OriginLabel], err)
	}
	// Output: mesh/shop global <nil>
}

func ExampleNackError() {
	zone := memory.New(api.NewTypes())
	misnamed := mesh("shop")
	misnamed.Name = "Shop"

	err := reconcile.ZoneSyncCallback(zone)(context.Background(), firstAnswer(reconcile.GlobalPeer, mesh("default"), misnamed))
	if nack, ok := errors.AsType[*reconcile.NackError](err); ok {
		fmt.Println("rejected", nack.Rejections[0].Item, "and stored", namesIn(zone, api.MeshType))
	}
	// Output: rejected mesh/Shop and stored [default]
}

func ExampleFatalError() {
	zone := memory.New(api.NewTypes())
	_ = zone.Close()

	err := reconcile.ZoneSyncCallback(zone)(context.Background(), firstAnswer(reconcile.GlobalPeer, mesh("default")))
	if fatal, ok := errors.AsType[*reconcile.FatalError](err); ok {
		fmt.Println("end the stream:", fatal)
	}
	// Output: end the stream: store what global sent: the store is closed
}
