package xds

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// gatherTime is how long the subscriptions of a running proxy take to come back, each on its own.
// Until then it is not known which clusters the proxy has, and a response would delete the others.
const gatherTime = envoy.RetryInterval * 3 / 2

var errSessionOver = status.Error(codes.Unavailable, "the proxy's other subscriptions have ended; subscribe again")

// sessionKey tells one running Envoy from another of the same name.
type sessionKey struct {
	proxy     api.Key
	transport envoy.Transport
	origin    string
}

// sessions holds those of one port.
type sessions struct {
	server    *Server
	serving   context.Context //nolint:containedctx // a session outlives the request that opens it
	relocator *relocator
	running   sync.WaitGroup

	mu   sync.Mutex
	open map[sessionKey]*session
}

func newSessions(serving context.Context, server *Server) *sessions {
	return &sessions{server: server, serving: serving, open: map[sessionKey]*session{}, relocator: newRelocator()}
}

// join returns the session of a caller that is authenticated. First is its request.
func (all *sessions) join(key sessionKey, caller Caller, first input) (*session, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.serving.Err() != nil {
		return nil, errSessionOver
	}
	if s := all.open[key]; s != nil && s.takes(first) {
		return s, nil
	}
	s := &session{
		id: rand.Text()[:8], transport: key.transport, relocator: all.relocator, queued: make(chan struct{}, 1),
		topics: map[envoy.Reference]*topic{}, connections: map[chan struct{}]bool{},
	}
	s.ctx, s.end = context.WithCancelCause(all.serving)
	if s.gathering = !startsAnew(first); s.gathering {
		time.AfterFunc(gatherTime, s.endGathering)
	}
	all.open[key] = s
	all.running.Go(func() {
		// A request for nothing shows the proxy as connected while its subscriptions gather.
		err := all.server.serveProxy(s.ctx, caller, s, message{input: input{typ: ecds}, known: true})
		s.end(err)
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.open[key] == s {
			delete(all.open, key)
		}
	})
	return s, nil
}

// startsAnew is true for the first request of an Envoy that has just started.
func startsAnew(request input) bool {
	return request.typ == cds && !request.holdsUnnamed && len(request.holds) == 0
}

// takes reports whether a request belongs to the session. If it is a new Envoy's, the session is over.
func (s *session) takes(first input) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.topics[envoy.Reference{Type: first.typ}]; first.typ.IsWildcard() && t != nil && (s.transport != envoy.REST || startsAnew(first) && t.accepted != nil) {
		s.end(errSessionOver)
	}
	return s.ctx.Err() == nil
}

// wait is for after serving has ended.
func (all *sessions) wait() {
	all.mu.Lock() // whoever saw it go on has started its session by now
	clear(all.open)
	all.mu.Unlock()
	all.running.Wait()
}
