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

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

type service struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	server *Server
}

func (s *service) StreamAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	return s.server.admit(stream.Context(), &stateOfTheWorld{stream: stream}, s.server.serveProxy)
}

func (s *service) DeltaAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	return s.server.admit(stream.Context(), &delta{stream: stream}, s.server.serveProxy)
}

// serveProxy runs the machine of a caller that is admitted for as long as ctx lasts.
func (s *Server) serveProxy(ctx context.Context, caller Caller, carrier transport, first message) error {
	key, version := caller.Proxy, caller.Node.GetUserAgentBuildVersion().GetVersion()
	name := carrier.name()
	if caller.Node.GetMetadata().GetFields()[envoy.TransportField].GetStringValue() == string(envoy.Files) {
		name = string(envoy.Files)
	}
	connected := &stream{
		server: s, transport: carrier, key: key, log: s.config.Logger.With("mesh", key.Mesh, "proxy", key.Name), wake: make(chan struct{}, 1),
		status: ProxyStatus{
			Key: key, StreamID: rand.Text(), Transport: name, Connected: true, Since: time.Now(), Admin: caller.adminAddress(),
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
	connected.log.Info("proxy connected", "transport", connected.status.Transport)
	connected.isDrafting, connected.built.onStale = true, func(since api.Revision) {
		connected.isDrafting = true
		s.markStale(connected, since)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[connected.key] = append(s.streams[connected.key], connected)
	if away := s.absent.followed[connected.key]; away != nil {
		connected.debts = away.debts
	}
	s.absent.forget(connected.key)
	// It may hold anything, so no revision so far is known to be live on it.
	s.markStale(connected, 1)
}

func (s *Server) detach(gone *stream) {
	gone.log.Info("proxy disconnected")
	s.mu.Lock()
	s.catalog.watch(&gone.built, nil)
	for _, held := range gone.addresses {
		s.catalog.releaseEndpoints(gone, held.set)
	}
	if s.streams[gone.key] = slices.DeleteFunc(s.streams[gone.key], func(other *stream) bool { return other == gone }); len(s.streams[gone.key]) == 0 {
		delete(s.streams, gone.key)
	}
	delete(s.pending, gone)
	s.noteDeparture(gone)
	s.changed.Notify()
	last := gone.currentStatus()
	s.mu.Unlock()
	if last.Connected, last.Live, last.Since = false, false, time.Now(); gone.announced {
		s.config.OnConnection(last)
	}
}
