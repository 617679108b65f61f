package mux

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/grpc"

	"github.com/kds-mesh/kds/api/kdspb"
)

type adminServerStream = grpc.BidiStreamingServer[kdspb.AdminResponse, kdspb.AdminRequest]

type globalService struct {
	kdspb.UnimplementedGlobalKDSServiceServer
	server *Server
}

func (g *globalService) StreamXDSConfigs(stream adminServerStream) error {
	return g.serve(stream, ConfigDump)
}
func (g *globalService) StreamStats(stream adminServerStream) error { return g.serve(stream, Stats) }
func (g *globalService) StreamClusters(stream adminServerStream) error {
	return g.serve(stream, Clusters)
}

func (g *globalService) serve(stream adminServerStream, output AdminOutput) error {
	zone, ctx, err := g.server.identify(stream.Context())
	if err != nil {
		return err
	}
	channel := &adminChannel{stream: stream, waiting: map[string]chan *kdspb.AdminResponse{}}
	channel.ctx, channel.fail = context.WithCancelCause(ctx)
	defer g.server.admin.add(adminRoute{zone, output}, channel)()
	<-channel.ctx.Done()
	return toStatus(context.Cause(channel.ctx))
}

type adminRoute struct {
	zone   string
	output AdminOutput
}

// adminRouter finds the stream on which a zone takes one kind of query.
type adminRouter struct {
	mu       sync.Mutex
	channels map[adminRoute]*adminChannel
}

func newAdminRouter() *adminRouter { return &adminRouter{channels: map[adminRoute]*adminChannel{}} }

func (r *adminRouter) add(route adminRoute, channel *adminChannel) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if older := r.channels[route]; older != nil {
		older.fail(errors.New("replaced by a newer connection of the zone"))
	}
	r.channels[route] = channel
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.channels[route] == channel {
			delete(r.channels, route)
		}
	}
}

type adminChannel struct {
	stream  adminServerStream
	ctx     context.Context //nolint:containedctx // the stream's lifetime, which queries watch
	fail    context.CancelCauseFunc
	sending sync.Mutex
	// reading starts with the first query: most streams never get one, and need no goroutine for it.
	reading sync.Once

	mu      sync.Mutex
	waiting map[string]chan *kdspb.AdminResponse
}

func (c *adminChannel) receive() {
	for {
		answer, err := c.stream.Recv()
		if err != nil {
			c.fail(err)
			return
		}
		if waiter := c.take(answer.GetRequestId()); waiter != nil {
			waiter <- answer
		}
	}
}

func (c *adminChannel) take(id string) chan *kdspb.AdminResponse {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.waiting, id)
	return c.waiting[id]
}

// QueryAdmin fetches output of a proxy's admin port through its zone.
func (s *Server) QueryAdmin(ctx context.Context, zone string, query AdminQuery) ([]byte, error) {
	s.admin.mu.Lock()
	c := s.admin.channels[adminRoute{zone, query.Output}]
	s.admin.mu.Unlock()
	if c == nil {
		return nil, fmt.Errorf("zone %s is not connected", zone)
	}
	id, answers := rand.Text(), make(chan *kdspb.AdminResponse, 1)
	c.mu.Lock()
	c.waiting[id] = answers
	c.mu.Unlock()
	defer c.take(id)

	c.reading.Do(func() { go c.receive() })
	go c.send(&kdspb.AdminRequest{
		RequestId: id, ResourceType: string(query.Proxy.Type), ResourceName: query.Proxy.Name, ResourceMesh: query.Proxy.Mesh,
		Variant: query.IncludeEndpoints && query.Output == ConfigDump || query.JSON && query.Output != ConfigDump, UsedOnly: query.UsedOnly,
		KdsQuestion: query.Question,
	})
	select {
	case answer := <-answers:
		if failure, failed := answer.GetResult().(*kdspb.AdminResponse_Error); failed {
			return nil, fmt.Errorf("zone %s: %s", zone, clip(failure.Error, maxReasonLength))
		}
		return answer.GetOutput(), nil
	case <-c.ctx.Done():
		return nil, fmt.Errorf("zone %s: %s", zone, describeError(context.Cause(c.ctx)))
	case <-ctx.Done():
		return nil, fmt.Errorf("zone %s did not answer: %w", zone, context.Cause(ctx))
	}
}

func (c *adminChannel) send(query *kdspb.AdminRequest) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if err := c.stream.Send(query); err != nil {
		c.fail(err)
	}
}
