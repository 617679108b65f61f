package xds

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type service struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	server *Server
}

func (s *service) StreamAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	return s.server.serveStream(stream.Context(), &stateOfTheWorld{stream: stream})
}

func (s *service) DeltaAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	return s.server.serveStream(stream.Context(), &delta{stream: stream})
}

func (s *Server) serveStream(ctx context.Context, carrier transport) error {
	first, err := carrier.receive()
	if err != nil {
		return err
	}
	caller := streamCaller(ctx, first.node)
	if err := s.identify(&caller); err != nil {
		return err
	}
	admitted, err := s.authenticate(ctx, caller)
	if err != nil {
		return err
	}
	if err = s.serveProxy(admitted, caller, carrier, first); ctx.Err() == nil && admitted.Err() != nil {
		return status.Error(codes.Unauthenticated, context.Cause(admitted).Error())
	}
	return err
}

// whileAdmitted is a transport that sends nothing once the credentials have lapsed.
type whileAdmitted struct {
	transport
	lapse func() error
}

func (w whileAdmitted) send(p *push) error {
	if err := w.lapse(); err != nil {
		return err
	}
	return w.transport.send(p)
}

// serveProxy runs the machine of a caller that is admitted for as long as ctx lasts.
func (s *Server) serveProxy(ctx context.Context, caller Caller, carrier transport, first message) error {
	key, version := caller.Proxy, caller.Node.GetUserAgentBuildVersion().GetVersion()
	carrier = whileAdmitted{carrier, func() error { return context.Cause(ctx) }}
	connected := &stream{
		server: s, transport: carrier, key: key, log: s.config.Logger.With("mesh", key.Mesh, "proxy", key.Name), wake: make(chan struct{}, 1),
		status: ProxyStatus{
			Key: key, StreamID: rand.Text(), Transport: carrier.name(), Connected: true, Since: time.Now(), Admin: caller.adminAddress(),
			EnvoyVersion: fmt.Sprintf("%d.%d.%d", version.GetMajorNumber(), version.GetMinorNumber(), version.GetPatch()),
		},
	}
	s.attach(connected)
	defer s.detach(connected)
	if err := connected.run(ctx, first); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (s *Server) attach(connected *stream) {
	connected.log.Info("proxy connected", "transport", connected.transport.name())
	connected.built.users = map[*stream]bool{connected: true}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[connected.key] = append(s.streams[connected.key], connected)
	delete(s.absent.since, connected.key)
	// It may hold anything, so no revision so far is known to be live on it.
	s.markStale(connected, 1)
}

func (s *Server) detach(gone *stream) {
	gone.log.Info("proxy disconnected")
	s.mu.Lock()
	s.catalog.watch(&gone.built, nil)
	for name := range gone.addresses {
		s.catalog.releaseEndpoints(gone, name)
	}
	if s.streams[gone.key] = slices.DeleteFunc(s.streams[gone.key], func(other *stream) bool { return other == gone }); len(s.streams[gone.key]) == 0 {
		delete(s.streams, gone.key)
	}
	delete(s.pending, gone)
	s.noteDeparture(gone)
	s.signalProgress()
	last := gone.currentStatus()
	s.mu.Unlock()
	if last.Connected, last.Live, last.Since = false, false, time.Now(); gone.announced {
		s.config.OnConnection(last)
	}
}
