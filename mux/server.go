package mux

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // Kuma compresses
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/internal/grpcserver"
	"github.com/kds-mesh/kds/internal/routes"
	"github.com/kds-mesh/kds/reconcile"
)

// Authenticator decides whether a stream may act as a zone. The gRPC metadata and
// the peer are in ctx. The stream ends when the returned context does, which is how
// a credential is revoked.
type Authenticator func(ctx context.Context, zone string) (context.Context, error)

// ServerConfig sets up the global's side.
type ServerConfig struct {
	Config
	// Credentials secure connections. Nil means plaintext.
	Credentials credentials.TransportCredentials
	// Authenticate may be nil, which admits every zone.
	Authenticate Authenticator
	// OnConnect runs before anything is exchanged with a zone; an error refuses it.
	// OnDisconnect follows each OnConnect that succeeded. Either may be nil.
	OnConnect    func(ctx context.Context, link string, status Status) error
	OnDisconnect func(link string, status Status)
}

// Server is the global's side of KDS. It is safe for concurrent use.
type Server struct {
	config ServerConfig
	end    *end
	admin  *adminRouter

	mu sync.Mutex
	// zones holds the current or last session of each zone.
	zones map[string]*session
	// adopted is the zones whose next link carries the operator's consent.
	adopted  map[string]bool
	sessions sync.WaitGroup
}

// NewServer returns a server that is not yet listening.
func NewServer(config ServerConfig) *Server {
	s := &Server{
		config: config, end: newEnd(config.Config, reconcile.GlobalPeer, api.FlowDown|api.FlowAcross, api.FlowUp),
		admin: newAdminRouter(), zones: map[string]*session{}, adopted: map[string]bool{},
	}
	s.end.pacer = &pacer{store: config.Store, rest: s.restAfterRelay}
	s.end.exportLinks(s.Zones)
	return s
}

// Serve serves zones on listener until ctx ends, and returns once every link is down.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	limits := s.end.Limits
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(limits.MaxMessageSize),
		grpc.MaxConcurrentStreams(32),
		grpc.StaticStreamWindowSize(flowWindow), grpc.StaticConnWindowSize(flowWindow),
		grpc.ForceServerCodecV2(sharingCodec{encoding.GetCodecV2(protocodec.Name)}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: limits.Keepalive, Timeout: limits.Keepalive}),
		grpc.UnknownServiceHandler(refuseOldProtocol),
	}
	if s.config.Credentials != nil {
		options = append(options, grpc.Creds(s.config.Credentials))
	}
	server := grpcserver.New(options...)
	kdspb.RegisterKDSSyncServiceServer(server, &syncService{server: s})
	kdspb.RegisterGlobalKDSServiceServer(server, &globalService{server: s})
	routes.LogMethods(s.end.Logger, "kds", server)
	pacing, stopPacing := context.WithCancel(ctx)
	state := s.end.Store.Snapshot()
	s.sessions.Go(func() { s.end.pacer.run(pacing, state) })
	defer s.sessions.Wait()
	defer stopPacing()
	return grpcserver.Serve(ctx, server, listener)
}

// LongestRedial is how long a zone with the server's own limits may take to find it after its start.
func (s *Server) LongestRedial() time.Duration {
	const handshake = 2 * time.Second
	return s.end.Limits.MaxBackoff*6/5 + handshake // the backoff is spread by a fifth
}

// Zone returns the status of a zone that has connected since the server was made.
func (s *Server) Zone(name string) (Status, bool) {
	if current := s.session(name); current != nil {
		return current.currentStatus(), true
	}
	return Status{}, false
}

// Zones returns the status of every such zone, by name.
func (s *Server) Zones() []Status {
	s.mu.Lock()
	sessions := slices.Collect(maps.Values(s.zones))
	s.mu.Unlock()
	statuses := make([]Status, len(sessions))
	for i, current := range sessions {
		statuses[i] = current.currentStatus()
	}
	slices.SortFunc(statuses, func(a, b Status) int { return strings.Compare(a.Peer, b.Peer) })
	return statuses
}

// Adopt restarts the link of a connected zone, and tells the zone over the new
// one to take the deletions and overwrites that it holds back. What the global
// holds back of the zone's is released by [peerrecord.Adopt].
func (s *Server) Adopt(zone string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.zones[zone]
	if current == nil || current.ctx.Err() != nil {
		return fmt.Errorf("zone %s is not connected", zone)
	}
	s.adopted[zone] = true
	current.fail(errors.New("the link restarts after an adoption"))
	return nil
}

// Forget drops the status of a zone that is not connected.
func (s *Server) Forget(zone string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := s.zones[zone]; last != nil && last.ctx.Err() != nil {
		delete(s.zones, zone)
		delete(s.adopted, zone)
	}
}

// Changed returns a channel that is closed when the status of a zone may have changed.
func (s *Server) Changed() <-chan struct{} { return s.end.changed.Next() }

// Drop ends a zone's link, if that still has the id which OnConnect was given.
func (s *Server) Drop(zone, link string, cause error) {
	if current := s.session(zone); current != nil && current.id == link {
		current.fail(cause)
	}
}

// Consent may be called within OnConnect. The link then tells the zone to take what it holds back, as after [Server.Adopt].
func (s *Server) Consent(zone, link string) {
	if current := s.session(zone); current != nil && current.id == link {
		current.adopted = true
	}
}

func (s *Server) session(zone string) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.zones[zone]
}
