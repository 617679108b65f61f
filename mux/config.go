package mux

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kds-mesh/kds/features"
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
	// gRPC waits at least 10 s before a zone's ping, and 1 s before the global's.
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

// flowWindow is how many bytes may be under way on a connection. It is fixed, because
// gRPC otherwise pings after nearly every message to size it, which doubles the packets of a change.
const flowWindow = 4 << 20
