package simzone

import (
	"context"
	"encoding/json"
	"fmt"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

// ownedType is the only one that simulated zones send up.
const ownedType = api.MeshServiceType

// offer is what a zone sends up. It never changes.
type offer struct {
	resources []*discoveryv3.Resource
	// at is the state of the zone's store, and sum the digest of resources.
	at  store.Cursor
	sum string
}

// own encodes resources as a real zone does.
func (z *zone) own(resources []*api.Resource) error {
	state := memory.New(z.fleet.catalog.types)
	_, err := state.Update(context.Background(), func(tx store.Tx) error {
		for _, r := range resources {
			if _, err := tx.Put(r); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	generator := reconcile.NewSnapshotGenerator(state, reconcile.ZoneProvidedFilter, reconcile.ZoneResourceMapper(z.name))
	reconciler := reconcile.NewReconciler(generator, reconcile.Peer{Name: reconcile.GlobalPeer, Features: features.Supported()}, []api.Type{ownedType})
	for _, item := range reconciler.Start(nil).Items {
		z.resources = append(z.resources, &discoveryv3.Resource{Name: item.ID.Name, Version: item.Version, Resource: item.Payload})
	}
	z.at, z.sum = state.Snapshot().Cursor(), reconciler.Verify().Digest
	return state.Close()
}

// answer serves the global's subscriptions.
func (z *zone) answer(up grpc.BidiStreamingClient[response, request]) error {
	for hasOwnedType := false; ; {
		r, err := up.Recv()
		if err != nil {
			return err
		}
		z.fleet.bytes.Add(int64(proto.Size(r)))
		z.fleet.listed.Add(int64(len(r.GetInitialResourceVersions())))
		isOwnedType, resume := r.GetTypeUrl() == string(ownedType), r.GetNode().GetMetadata().GetFields()[resumeField].GetStringValue()
		switch {
		case r.GetErrorDetail() != nil:
			return fmt.Errorf("the global rejected a %s: %s", r.GetTypeUrl(), r.GetErrorDetail().GetMessage())
		case r.GetResponseNonce() != "":
			z.advance(z.fleet.goal.Load(), func() { z.hasSent = z.hasSent || isOwnedType })
		case resume == "" && z.hasBatches():
			hasOwnedType = hasOwnedType || isOwnedType
		default:
			if err := z.answerLane(up, r.GetTypeUrl(), hasOwnedType || isOwnedType, resume); err != nil {
				return err
			}
			hasOwnedType = false
		}
	}
}

func (z *zone) answerLane(up grpc.ClientStream, lastType string, hasOwnedType bool, resume string) error {
	answer := &response{TypeUrl: lastType, Nonce: lastType}
	var presented resumeMark
	if resume != "" {
		if err := json.Unmarshal([]byte(resume), &presented); err != nil {
			return err
		}
		answer.SystemVersionInfo = asJSON(batchMark{Cursor: z.at, First: true, InLineage: presented.Cursor == z.at})
	}
	if hasOwnedType {
		if answer.TypeUrl = string(ownedType); presented.Digest != z.sum {
			answer.Resources = z.resources
		}
	}
	z.fleet.items.Add(int64(len(answer.GetResources())))
	return z.send(up, answer)
}
