package simproxy

import (
	"context"
	"errors"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/bench/internal/rawgrpc"
	"github.com/kds-mesh/kds/e2e/bench/internal/simulation"
	"github.com/kds-mesh/kds/internal/envoyproto"
)

// bufferSize is small, because thousands of connections share the memory and the CPU's caches.
const bufferSize = 2 << 10

type request = discoveryv3.DeltaDiscoveryRequest

type proxy struct {
	fleet      *Fleet
	name       string
	gate       simulation.Gate
	subscribed map[envoyproto.Reference]bool

	mu   sync.Mutex
	held map[envoyproto.Reference]*Item
}

func newProxy(fleet *Fleet, name string) *proxy {
	return &proxy{fleet: fleet, name: name, subscribed: map[envoyproto.Reference]bool{}, held: map[envoyproto.Reference]*Item{}}
}

// NodeID is what the proxy of a name calls itself.
func NodeID(name string) string { return api.DefaultMesh + "." + name }

func (p *proxy) run(ctx context.Context, address string) error {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(rawgrpc.Window), grpc.WithStaticConnWindowSize(rawgrpc.Window),
		grpc.WithReadBufferSize(bufferSize), grpc.WithWriteBufferSize(bufferSize),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawgrpc.NewCodec()), grpc.WaitForReady(true)))
	if err != nil {
		return err
	}
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	if err == nil {
		err = p.follow(ctx, stream)
	}
	return errors.Join(err, conn.Close())
}

// follow asks for listeners once it has its clusters, as Envoy does.
func (p *proxy) follow(ctx context.Context, stream grpc.ClientStream) error {
	requests := []*request{{TypeUrl: envoyproto.Cluster.URL(), Node: &corev3.Node{Id: NodeID(p.name)}}}
	read := rawgrpc.Reader(func(response []byte) (err error) {
		p.gate.Pass(ctx)
		requests, err = p.take(response)
		return err
	})
	for wantsListeners := false; ; {
		for _, r := range requests {
			if err := stream.SendMsg(r); err != nil {
				return errors.Join(err, stream.RecvMsg(read)) // which has the reason
			}
		}
		if err := stream.RecvMsg(read); err != nil {
			return err
		}
		if !wantsListeners && requests[0].GetTypeUrl() == envoyproto.Endpoints.URL() {
			wantsListeners, requests = true, append(requests, &request{TypeUrl: envoyproto.Listener.URL()})
		}
	}
}

// take returns the ACK of a response, and the subscriptions that follow from it.
func (p *proxy) take(response []byte) ([]*request, error) {
	p.fleet.responses.Add(1)
	requests, current, wanted := []*request{{}}, p.fleet.goal.Load(), int64(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	for number, value := range rawgrpc.Fields(response) {
		switch number {
		case rawgrpc.ResponseType:
			requests[0].TypeUrl = string(value)
		case rawgrpc.ResponseNonce:
			requests[0].ResponseNonce = string(value)
		case rawgrpc.ResponseRemoved:
			return nil, errors.New("the load removes nothing, but the server removed " + string(value))
		case rawgrpc.ResponseResource:
			item, err := p.fleet.catalog.find(value, current)
			if err != nil {
				return nil, err
			}
			if item.meets == current && p.held[item.reference] != item {
				wanted++
			}
			p.held[item.reference], requests = item, p.subscribe(requests, item.needs)
		}
	}
	if wanted > 0 && current.missing.Add(-wanted) == 0 {
		current.met <- time.Now()
	}
	return requests, nil
}

func (p *proxy) subscribe(requests []*request, needs []envoyproto.Reference) []*request {
	for _, need := range needs {
		if p.subscribed[need] {
			continue
		}
		p.subscribed[need] = true
		if last := requests[len(requests)-1]; len(requests) == 1 || last.GetTypeUrl() != need.Type.URL() {
			requests = append(requests, &request{TypeUrl: need.Type.URL()})
		}
		last := requests[len(requests)-1]
		last.ResourceNamesSubscribe = append(last.ResourceNamesSubscribe, need.Name)
	}
	return requests
}
