package xds

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/internal/tracking"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

// Config sets up a Server.
type Config struct {
	Store store.Store
	// Zone is the name of the zone.
	Zone string
	// TLS is nil for plaintext.
	TLS *tls.Config
	// Authenticate is asked before a proxy gets anything, and OnRefusal, if set, hears of those that are turned away.
	Authenticate Authenticator
	OnRefusal    func(Caller, error)
	// Routes are further handlers on the port, by their http.ServeMux patterns. They authenticate for themselves.
	Routes map[string]http.Handler
	// ClusterLinger is how long a cluster stays after the last route has left it.
	ClusterLinger time.Duration
	// OnConnection is told when a registered proxy connects, and when it disconnects.
	OnConnection func(ProxyStatus)
	// Presence, if set, follows which listeners each proxy has.
	Presence Presence
	// IsReplica is set if other servers share the store, and so the proxies' histories.
	IsReplica  bool
	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Presence follows which listeners each proxy has, as presence.Controller does.
type Presence interface {
	Connected(proxy api.Key, streamID string, listeners map[string]bool)
	Disconnected(proxy api.Key, streamID string)
	Draining(proxy api.Key, draining bool)
}

// Server is safe for concurrent use.
type Server struct {
	config   Config
	metrics  *metrics
	refusals recentRefusals
	archive  *archive
	// builders has a place for each build that may run at once.
	builders chan struct{}

	mu      sync.Mutex
	catalog *catalog
	// streams holds the connections of each proxy, oldest first.
	streams map[api.Key][]*stream
	// pending is the streams that are not live.
	pending map[*stream]bool
	absent  absences
	ledger  ledger
	turns   turns
	// changed tells of a change of any of these.
	changed broadcast.Signal
}

// NewServer returns a server that already knows the whole store, so it can never
// take "not loaded" for "empty".
func NewServer(config Config) *Server {
	s := &Server{config: config, catalog: newCatalog(), streams: map[api.Key][]*stream{}, pending: map[*stream]bool{}, turns: newTurns()}
	s.builders = make(chan struct{}, buildersPerCore*runtime.GOMAXPROCS(0))
	s.metrics = newMetrics(config.Registerer, s)
	s.archive = newArchive(config, s.catalog.encoder)
	state := config.Store.Snapshot()
	s.catalog.update(state, func(*api.Resource, []policy.Topic) {})
	s.followAbsences(state)
	s.ledger = ledger{updatesAfter: s.catalog.revision, acksAfter: s.catalog.revision, byTopic: map[policy.Topic][]int{}}
	return s
}

// Serve serves proxies on listener until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	following, cancel := context.WithCancel(ctx)
	var follower sync.WaitGroup
	follower.Go(func() { s.archive.run(following) })
	follower.Go(func() {
		for following.Err() == nil {
			state := s.config.Store.Snapshot()
			s.update(state)
			select {
			case <-state.Next():
			case <-following.Done():
			}
		}
	})
	err := s.servePort(ctx, listener)
	cancel()
	follower.Wait()
	return err
}

func (s *Server) update(state store.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Any revision since the last update may be the one that concerns a stream.
	latest := update{since: s.catalog.revision + 1, through: state.Cursor().Revision, at: time.Now()}
	s.surveyAbsentees()
	var writes []write
	s.catalog.update(state, func(r *api.Resource, topics []policy.Topic) {
		if tracking.Enabled {
			writes = append(writes, write{progress.CauseOf(r, s.config.Zone), topics})
		}
	})
	s.followAbsences(state)
	if len(writes) > 0 {
		s.record(latest, writes)
		s.chargeAbsentees(latest, writes)
	}
	s.changed.Notify()
}
