// Package mux carries KDS between the global and its zones.
//
// A zone dials two streams, one for each direction. On both, one sender and one
// receiver do the work; only the roles differ. The two streams form a link and
// live and die together. A [Server] holds one link per zone, and a [Client]
// keeps its link up for as long as it runs.
//
// A sender has one batch in flight per lane. Changes that come meanwhile merge
// into the next, so a slow peer costs no queue and delays no other. With
// [features.Batches] there are two lanes, resources and insights; without it
// each type is a lane, as in Kuma.
package mux

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// Config is what both ends of a link need.
type Config struct {
	// Store is the one that Generator reads and Callback writes.
	Store     store.Store
	Generator *reconcile.SnapshotGenerator
	Callback  reconcile.SyncCallback
	// Features are announced to peers. Nil means features.Supported.
	Features features.Features
	Limits   Limits
	// InstanceID names this process to its peers.
	InstanceID string
	// Logger may be nil.
	Logger *slog.Logger
	// Registerer gets the metrics of the links. It may be nil.
	Registerer prometheus.Registerer
}

// Limits are the timers and sizes of a link. A zero field takes its value from [DefaultLimits].
type Limits struct {
	// Keepalive is how long a connection may be silent before a ping, and how long the ping may take.
	Keepalive time.Duration
	// ResponseTimeout ends a link on which a send, an answer or a verdict makes no progress.
	ResponseTimeout time.Duration
	// NackBackoff is the first wait before a rejected item is sent again. It doubles up to MaxBackoff.
	NackBackoff time.Duration
	// ReconnectBackoff is a zone's wait from the second failure of its link on. It doubles up to MaxBackoff.
	ReconnectBackoff time.Duration
	MaxBackoff       time.Duration
	// HealthCheckInterval is how often the global asks zones to call. It ends the link of one that misses two calls.
	HealthCheckInterval time.Duration
	// RefreshInterval adds a periodic comparison of all that was sent. Zero means none.
	RefreshInterval time.Duration
	// MaxMessageSize bounds one gRPC message, in bytes.
	MaxMessageSize int
	// ConflictRetries is how often a batch is tried again after store.ErrConflict.
	ConflictRetries int
}

// DefaultLimits returns the limits that apply unless others are set.
func DefaultLimits() Limits { return Limits{}.withDefaults() }

func (l Limits) withDefaults() Limits {
	return Limits{
		Keepalive:           cmp.Or(l.Keepalive, 15*time.Second),
		ResponseTimeout:     cmp.Or(l.ResponseTimeout, 2*time.Minute),
		NackBackoff:         cmp.Or(l.NackBackoff, 5*time.Second),
		ReconnectBackoff:    cmp.Or(l.ReconnectBackoff, 5*time.Second),
		MaxBackoff:          cmp.Or(l.MaxBackoff, time.Minute),
		HealthCheckInterval: cmp.Or(l.HealthCheckInterval, 5*time.Minute),
		RefreshInterval:     l.RefreshInterval,
		MaxMessageSize:      cmp.Or(l.MaxMessageSize, 10<<20),
		ConflictRetries:     cmp.Or(l.ConflictRetries, 5),
	}
}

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
