package mux

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/loop"
)

// With features.ZonePingHealth a zone calls the global at the interval that each answer names.

// checkHealth calls the global as often as it asks, until a call fails.
func (c *Client) checkHealth(ctx context.Context, service kdspb.GlobalKDSServiceClient) error {
	interval := c.end.Limits.HealthCheckInterval
	for {
		call, cancel := context.WithTimeout(ctx, c.end.Limits.ResponseTimeout)
		answer, err := service.HealthCheck(call, &kdspb.HealthCheckRequest{})
		cancel()
		if status.Code(err) == codes.Unimplemented {
			return nil
		}
		if err != nil {
			return err
		}
		if asked := answer.GetInterval().AsDuration(); asked > 0 {
			interval = max(asked, 10*time.Millisecond)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
	}
}

func (g *globalService) HealthCheck(ctx context.Context, _ *kdspb.HealthCheckRequest) (*kdspb.HealthCheckResponse, error) {
	zone, _, err := g.server.identify(ctx)
	if err != nil {
		return nil, err
	}
	if current := g.server.session(zone); current != nil {
		loop.Wake(current.healthChecks)
	}
	return &kdspb.HealthCheckResponse{Interval: durationpb.New(g.server.end.Limits.HealthCheckInterval)}, nil
}

// watchHealth returns when the link has ended. It ends that of a zone which has
// promised health checks and misses two.
func (s *session) watchHealth() {
	limit := 2*s.end.Limits.HealthCheckInterval + s.end.Limits.HealthCheckInterval/2
	for s.ctx.Err() == nil {
		var overdue <-chan time.Time
		if s.peer.Features.HasFeature(features.ZonePingHealth) {
			overdue = time.After(limit)
		}
		select {
		case <-s.ctx.Done():
		case <-s.healthChecks:
			s.update(func(status *Status) { status.LastHealthCheck = time.Now() })
		case <-overdue:
			s.fail(fmt.Errorf("%w: no health check within %s", errStalled, limit))
		}
	}
}
