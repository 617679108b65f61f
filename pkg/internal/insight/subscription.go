package insight

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// An insight keeps this many connections.
const keptSubscriptions = 5

// Subscription is one connection of a zone or a proxy.
type Subscription interface {
	GetId() string
}

// With returns the connections with one added or, if its id is there, replaced.
func With[S Subscription](subscriptions []S, latest S) []S {
	subscriptions = slices.Clone(subscriptions)
	if i := slices.IndexFunc(subscriptions, func(s S) bool { return s.GetId() == latest.GetId() }); i >= 0 {
		subscriptions[i] = latest
		return subscriptions
	}
	return append(subscriptions[max(len(subscriptions)-keptSubscriptions+1, 0):], latest)
}

// Disconnected returns an insight of any type with its open connections closed.
func Disconnected(stored *api.Resource, at time.Time) *api.Resource {
	closed := *stored
	spec := proto.Clone(stored.Spec.(proto.Message))
	closed.Spec = spec.(api.Spec)
	subscriptions := spec.ProtoReflect().Get(spec.ProtoReflect().Descriptor().Fields().ByName("subscriptions")).List()
	for i := range subscriptions.Len() {
		subscription := subscriptions.Get(i).Message()
		if end := subscription.Descriptor().Fields().ByName("disconnect_time"); !subscription.Has(end) {
			subscription.Set(end, protoreflect.ValueOfMessage(timestamppb.New(at).ProtoReflect()))
		}
	}
	return &closed
}

// CloseAll runs at a start: no connection of the process before is open any more.
// It also drops the insights whose resource, of the type subject, is gone.
func CloseAll(ctx context.Context, s store.Store, insightType, subject api.Type) error {
	_, err := s.Status().Update(ctx, func(tx store.Tx) error {
		for stored := range tx.List(insightType, "") {
			if s.Snapshot().Get(api.Key{Type: subject, Mesh: stored.Mesh, Name: stored.Name}) == nil {
				tx.Delete(stored.Key)
			} else if _, err := tx.Put(Disconnected(stored, time.Now())); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}
