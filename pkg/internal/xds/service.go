package xds

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// A mesh and a name have at most 253 bytes each.
const maxIdentityLength = 2 * 253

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
	key, ok := identify(first.node)
	if !ok {
		s.config.Logger.Warn("refused a proxy that does not say who it is", "node", fmt.Sprintf("%.200s", first.node.GetId()))
		return status.Error(codes.InvalidArgument, "node.id must be <mesh>.<name>; `kdsctl proxy bootstrap` prints a bootstrap")
	}
	version := first.node.GetUserAgentBuildVersion().GetVersion()
	connected := &stream{
		server: s, transport: carrier, key: key, log: s.config.Logger.With("mesh", key.Mesh, "proxy", key.Name), wake: make(chan struct{}, 1),
		machine: newMachine(carrier.omissionDeletes(), s.config.ClusterLinger), addresses: map[string]*envoy.Resource{},
		status: ProxyStatus{
			Key: key, StreamID: rand.Text(), Transport: carrier.name(), Connected: true, Since: time.Now(), Admin: adminAddress(ctx, first.node),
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

// identify prefers node metadata, because the name of a mesh may hold a dot.
func identify(node *corev3.Node) (api.Key, bool) {
	fields := node.GetMetadata().GetFields()
	key := api.Key{Type: api.DataplaneType, Mesh: fields[envoy.MeshField].GetStringValue(), Name: fields[envoy.NameField].GetStringValue()}
	if key.Mesh == "" || key.Name == "" {
		key.Mesh, key.Name, _ = strings.Cut(node.GetId(), ".")
	}
	return key, key.Mesh != "" && key.Name != "" && len(key.Mesh)+len(key.Name) <= maxIdentityLength
}

// adminAddress takes the host from the connection, so that a proxy cannot point the zone at another machine.
func adminAddress(ctx context.Context, node *corev3.Node) netip.AddrPort {
	port := node.GetMetadata().GetFields()[envoy.AdminPortField].GetNumberValue()
	remote, ok := peer.FromContext(ctx)
	if !ok || port < 1 || port > 65535 {
		return netip.AddrPort{}
	}
	address, err := netip.ParseAddrPort(remote.Addr.String())
	if err != nil {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(address.Addr(), uint16(port))
}

func (s *Server) attach(connected *stream) {
	connected.log.Info("proxy connected", "transport", connected.transport.name())
	connected.built.users = map[*stream]bool{connected: true}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[connected.key] = append(s.streams[connected.key], connected)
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
	s.signalProgress()
	last := gone.currentStatus()
	s.mu.Unlock()
	if last.Connected, last.Live, last.Since = false, false, time.Now(); gone.announced {
		s.config.OnConnection(last)
	}
}
