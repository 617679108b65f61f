package simulation_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/internal/network"
)

type request = discoveryv3.DeltaDiscoveryRequest

// proxy stands in for Envoy on delta ADS, with its keepalive and its backoff. It applies each response at once and warms nothing.
type proxy struct {
	nodeID string
	// onChange is called after each response, before its ACK.
	onChange func()

	mu   sync.Mutex
	held map[envoyproto.Reference]resource
}

type resource struct {
	proto.Message
	version string
	needs   []envoyproto.Reference
}

func (p *proxy) run(ctx context.Context, address string) {
	const firstWait, longestWait = 500 * time.Millisecond, 30 * time.Second
	for wait := firstWait; ctx.Err() == nil; wait = min(2*wait, longestWait) {
		conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(network.Of(ctx).Dial),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: 15 * time.Second}), grpc.WithReadBufferSize(0), grpc.WithWriteBufferSize(0))
		if err != nil {
			panic(err) // the options are constant
		}
		if p.follow(ctx, conn) {
			wait = firstWait
		}
		_ = conn.Close()
		loop.Rest(ctx, rand.N(wait))
	}
}

func (p *proxy) follow(ctx context.Context, conn *grpc.ClientConn) (wasAnswered bool) {
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	for requests := p.opening(); err == nil; {
		for _, r := range requests {
			_ = stream.Send(r) // Recv fails too
		}
		var response *discoveryv3.DeltaDiscoveryResponse
		if response, err = stream.Recv(); err == nil {
			requests, wasAnswered = p.take(response), true
			p.onChange()
		}
	}
	return wasAnswered
}

func (p *proxy) opening() (requests []*request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for typ := range envoyproto.TypeCount {
		r := &request{TypeUrl: typ.URL(), Node: &corev3.Node{Id: p.nodeID}, ResourceNamesSubscribe: p.needed()[typ], InitialResourceVersions: map[string]string{}}
		for reference, held := range p.held {
			if reference.Type == typ {
				r.InitialResourceVersions[reference.Name] = held.version
			}
		}
		if typ.IsWildcard() || len(r.ResourceNamesSubscribe) > 0 {
			requests = append(requests, r)
		}
	}
	return requests
}

// needed returns the names of what the proxy has to ask for.
func (p *proxy) needed() (names [envoyproto.TypeCount][]string) {
	for _, held := range p.held {
		for _, need := range held.needs {
			if !need.Type.IsWildcard() && !slices.Contains(names[need.Type], need.Name) {
				names[need.Type] = append(names[need.Type], need.Name)
			}
		}
	}
	return names
}

// take returns the ACK of a response, and the changes of subscriptions that follow from it.
func (p *proxy) take(response *discoveryv3.DeltaDiscoveryResponse) []*request {
	p.mu.Lock()
	defer p.mu.Unlock()
	typ, _ := envoyproto.TypeOf(response.GetTypeUrl())
	before := p.needed()
	for _, name := range response.GetRemovedResources() {
		// Envoy keeps what it still asks for.
		if typ.IsWildcard() {
			delete(p.held, envoyproto.Reference{Type: typ, Name: name})
		}
	}
	for _, r := range response.GetResources() {
		message, err := r.GetResource().UnmarshalNew()
		if err != nil {
			panic(err) // the zone is linked into this program
		}
		p.held[envoyproto.Reference{Type: typ, Name: r.GetName()}] = resource{message, r.GetVersion(), envoyproto.References(message)}
	}
	requests, after := []*request{{TypeUrl: response.GetTypeUrl(), ResponseNonce: response.GetNonce()}}, p.needed()
	for typ := range envoyproto.TypeCount {
		if added, dropped := without(after[typ], before[typ]), without(before[typ], after[typ]); len(added)+len(dropped) > 0 {
			requests = append(requests, &request{TypeUrl: typ.URL(), ResourceNamesSubscribe: added, ResourceNamesUnsubscribe: dropped})
		}
	}
	maps.DeleteFunc(p.held, func(r envoyproto.Reference, _ resource) bool {
		return !r.Type.IsWildcard() && !slices.Contains(after[r.Type], r.Name)
	})
	return requests
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}

// listener returns the one on a port, or the zero resource.
func (p *proxy) listener(port int) resource {
	for _, held := range p.held {
		if l, ok := held.Message.(*listenerv3.Listener); ok && int(l.GetAddress().GetSocketAddress().GetPortValue()) == port {
			return held
		}
	}
	return resource{}
}

// next returns the resource of a type that another names first, or the zero one.
func (p *proxy) next(from resource, typ envoyproto.Type) resource {
	if i := slices.IndexFunc(from.needs, func(r envoyproto.Reference) bool { return r.Type == typ }); i >= 0 {
		return p.held[from.needs[i]]
	}
	return resource{}
}

// forward returns the stamp that a request to a port would get, and the port of the endpoint that it would go to.
func (p *proxy) forward(port int) (stamp history.Stamp, endpoint int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	routes, _ := p.next(p.listener(port), envoyproto.Route).Message.(*routev3.RouteConfiguration)
	if len(routes.GetVirtualHosts()) == 0 {
		return 0, 0, fmt.Errorf("port %d has no HTTP listener with a route", port)
	}
	route := routes.GetVirtualHosts()[0].GetRoutes()[0]
	for _, option := range route.GetRequestHeadersToAdd() {
		if number, err := strconv.Atoi(option.GetHeader().GetValue()); err == nil && option.GetHeader().GetKey() == schedule.StampHeader {
			stamp = history.Stamp(number)
		}
	}
	cluster := p.next(resource{needs: envoyproto.References(route)}, envoyproto.Cluster)
	assignment, _ := p.next(cluster, envoyproto.Endpoints).Message.(*endpointv3.ClusterLoadAssignment)
	for _, locality := range assignment.GetEndpoints() {
		for _, one := range locality.GetLbEndpoints() {
			return stamp, int(one.GetEndpoint().GetAddress().GetSocketAddress().GetPortValue()), nil
		}
	}
	return 0, 0, fmt.Errorf("the route %v has no endpoint; its cluster is there: %t, and an assignment: %t", route.GetRoute().GetCluster(), cluster.Message != nil, assignment != nil)
}

func (p *proxy) listensOn(port int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.listener(port).Message != nil
}
