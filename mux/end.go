package mux

import (
	"log/slog"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/store"
)

// end is the process's side of all its links.
type end struct {
	Config
	// nodeID is the zone's name, or "global".
	nodeID          string
	sends, receives api.Flow
	metrics         *metrics
	// header is gRPC metadata, and nodeFields say the same in node metadata. All links share them.
	header     metadata.MD
	nodeFields map[string]*structpb.Value
	// sentTypes is the lane of resources that a peer of this release opens. All such links share the list.
	sentTypes []api.Type
	// track is nil on the global.
	track Tracker
	// pacer is nil in a zone.
	pacer   *pacer
	changed broadcast.Signal
}

func newEnd(config Config, nodeID string, sends, receives api.Flow) *end {
	if config.Features == nil {
		config.Features = features.Supported()
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	config.Limits = config.Limits.withDefaults()
	e := &end{Config: config, nodeID: nodeID, sends: sends, receives: receives, metrics: newMetrics(config.Registerer)}
	for _, d := range e.types().All() {
		if d.Flow.Has(sends) && !d.Insight {
			e.sentTypes = append(e.sentTypes, d.Type)
		}
	}
	e.introduce()
	return e
}

func (e *end) types() *api.Types { return e.Store.Snapshot().Types() }

// nextResources returns a channel that is closed when senders are to look at the store.
func (e *end) nextResources() <-chan struct{} {
	if e.pacer != nil {
		return e.pacer.due.Next()
	}
	return e.Store.Snapshot().Next()
}

// nextInsights is nil on the global, which sends none.
func (e *end) nextInsights() <-chan struct{} {
	if !e.sends.Has(api.FlowUp) {
		return nil
	}
	return e.Store.Status().Snapshot().Next()
}

// stateToSend may be asked once a channel of those two has been closed.
func (e *end) stateToSend(insights bool) store.Snapshot {
	switch {
	case insights:
		return e.Store.Status().Snapshot()
	case e.pacer != nil:
		return *e.pacer.released.Load()
	default:
		return e.Store.Snapshot()
	}
}
