package xds

import (
	"cmp"
	"context"

	healthv3 "github.com/envoyproxy/go-control-plane/envoy/service/health/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// drainReports is HDS, by which the Envoy of a kuma-dp says that it is about to stop.
type drainReports struct {
	healthv3.UnimplementedHealthDiscoveryServiceServer
	server *Server
}

func (d *drainReports) StreamHealthCheck(stream healthv3.HealthDiscoveryService_StreamHealthCheckServer) error {
	first, err := firstRequest(stream.Recv)
	if err != nil {
		return err
	}
	caller := streamCaller(stream.Context(), first.GetHealthCheckRequest().GetNode())
	admitted, err := d.server.authenticate(stream.Context(), &caller)
	if err != nil {
		return err
	}
	if !caller.adminAddress().IsValid() || d.server.config.Presence == nil {
		return status.Error(codes.FailedPrecondition, "HDS needs "+envoy.AdminPortField+" in the node's metadata")
	}
	if err := stream.Send(envoy.DrainCheck(caller.adminAddress().Port())); err != nil {
		return err
	}
	// Only returning frees a read, and the stream must end with its token even if the proxy is silent.
	failed := make(chan error, 1)
	go func() { failed <- d.follow(admitted, stream, caller.Proxy) }()
	select {
	case err = <-failed:
	case <-admitted.Done():
		err = context.Cause(admitted)
	}
	return cmp.Or(lapseOf(stream.Context(), admitted), err)
}

func (d *drainReports) follow(admitted context.Context, stream healthv3.HealthDiscoveryService_StreamHealthCheckServer, proxy api.Key) error {
	for wasDraining := false; ; {
		report, err := stream.Recv()
		if err := cmp.Or(err, admitted.Err()); err != nil {
			return err
		}
		if draining := envoy.IsDraining(report.GetEndpointHealthResponse()); draining || wasDraining {
			d.server.config.Presence.Draining(proxy, draining)
			wasDraining = draining
		}
	}
}
