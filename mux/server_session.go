package mux

import (
	"context"
	"fmt"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/internal/naming"
)

// session is a link as the global sees it: its streams arrive one by one, in either order.
type session struct {
	*link
	// joined marks the directions that have a stream. Server.mu guards it.
	joined map[api.Flow]bool
	// unpaired ends the link unless its second stream comes. Server.mu guards it too.
	unpaired *watchdog
	// ready closes when streams may run, and ended when all has been cleaned up.
	ready, ended chan struct{}
	streams      sync.WaitGroup
	healthChecks chan struct{}
}

type syncService struct {
	kdspb.UnimplementedKDSSyncServiceServer
	server *Server
}

func (s *syncService) GlobalToZoneSync(stream grpc.BidiStreamingServer[request, response]) error {
	return s.server.serveStream(stream, api.FlowDown, func(l *link) error {
		return runSender(l, func(p *part) error { return stream.SendMsg(p) }, func(in *incoming) error { return stream.RecvMsg(in) })
	})
}

func (s *syncService) ZoneToGlobalSync(stream grpc.BidiStreamingServer[response, request]) error {
	return s.server.serveStream(stream, api.FlowUp, func(l *link) error { return runReceiver(l, stream) })
}

// identify returns the zone of a call, and a context that ends with the call or its credential.
func (s *Server) identify(ctx context.Context) (string, context.Context, error) {
	md, _ := metadata.FromIncomingContext(ctx)
	zone := firstValue(md, clientIDKey)
	refuse := func(code codes.Code, err error) (string, context.Context, error) {
		s.end.metrics.refusals.Inc()
		s.end.Logger.Warn("refused a stream", "zone", clip(zone, maxPeerText), "from", remoteAddress(ctx), "reason", err)
		return "", nil, status.Error(code, err.Error())
	}
	if err := naming.CheckZone(zone); err != nil {
		return refuse(codes.InvalidArgument, fmt.Errorf("%s %.100q: %w", clientIDKey, zone, err))
	}
	if err := checkProtocol(md); err != nil {
		return refuse(codes.FailedPrecondition, err)
	}
	if s.config.Authenticate == nil {
		return zone, ctx, nil
	}
	valid, err := s.config.Authenticate(ctx, zone)
	if err != nil {
		return refuse(codes.Unauthenticated, err)
	}
	return zone, valid, nil
}

func remoteAddress(ctx context.Context) string {
	if remote, ok := peer.FromContext(ctx); ok {
		return remote.Addr.String()
	}
	return ""
}

func (s *Server) serveStream(stream grpc.ServerStream, direction api.Flow, run func(*link) error) error {
	zone, ctx, err := s.identify(stream.Context())
	if err != nil {
		return err
	}
	current := s.join(ctx, zone, direction)
	// A zone of ours waits for the features before it opens its second stream.
	if err := stream.SendHeader(s.end.header); err != nil {
		current.fail(err)
	}
	// Only returning frees a send that blocks, so the work has a goroutine of its own.
	go func() {
		defer current.streams.Done()
		if <-current.ready; current.ctx.Err() == nil {
			current.fail(run(current.link))
		}
	}()
	select {
	case <-current.ctx.Done():
	case <-ctx.Done():
		current.fail(context.Cause(ctx))
	}
	return toStatus(context.Cause(current.ctx))
}

// join adds a stream to its zone's link. A second stream of one direction belongs
// to a newer connection, which replaces the link.
func (s *Server) join(ctx context.Context, zone string, direction api.Flow) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.zones[zone]
	if current == nil || current.ctx.Err() != nil || current.joined[direction] {
		previous := current
		if previous != nil {
			previous.fail(fmt.Errorf("replaced by a newer connection of the zone, from %s", remoteAddress(ctx)))
		}
		current = &session{
			link: newLink(context.WithoutCancel(ctx), s.end, zone), joined: map[api.Flow]bool{},
			ready: make(chan struct{}), ended: make(chan struct{}), healthChecks: make(chan struct{}, 1),
		}
		md, _ := metadata.FromIncomingContext(ctx)
		current.greet(md)
		current.unpaired = current.newWatchdog("the zone did not open its second stream")
		current.adopted = s.adopted[zone]
		delete(s.adopted, zone)
		current.awaitZonesUntil = s.awaitZonesUntil(current.link, previous)
		s.zones[zone] = current
		s.sessions.Go(func() { s.supervise(current, previous) })
	}
	if current.joined[direction] = true; len(current.joined) > 1 {
		current.unpaired.rest()
	}
	current.streams.Add(1)
	return current
}

// supervise runs a session from its start to its clean-up. It waits for the one
// before, whose clean-up therefore cannot touch it.
func (s *Server) supervise(current, previous *session) {
	defer close(current.ended)
	if previous != nil {
		<-previous.ended
	}
	var refusal error
	if s.config.OnConnect != nil {
		if refusal = s.config.OnConnect(current.ctx, current.id, current.currentStatus()); refusal != nil {
			current.fail(refusal)
		}
	}
	if refusal == nil {
		s.end.metrics.links.Inc()
		current.log.Info("zone connected")
	}
	close(current.ready)
	current.watchHealth()
	// join sees the ended context under the lock, so no stream is added after this.
	s.mu.Lock()
	current.unpaired.rest()
	s.mu.Unlock()
	current.streams.Wait()
	current.log.Info("zone disconnected", "reason", describeError(current.finish()))
	if refusal == nil && s.config.OnDisconnect != nil {
		s.config.OnDisconnect(current.id, current.currentStatus())
	}
}
