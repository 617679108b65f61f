package main

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/e2e/bench/internal/simproxy"
)

const outboundsEach = 20

// proxyLoad is a zone in which each proxy serves one service and calls some others.
// Each service also has an endpoint without a proxy, which is the one that moves.
type proxyLoad struct {
	names    []string
	services int
	// timeout is the latest value of the mesh-wide policy, in seconds, and moves counts the addresses given out.
	timeout int
	moves   atomic.Uint32
}

func newProxyLoad(proxies, services int) *proxyLoad {
	l := &proxyLoad{services: services, timeout: 100}
	for i := range proxies {
		l.names = append(l.names, fmt.Sprint("proxy-", i))
	}
	return l
}

func (l *proxyLoad) String() string { return fmt.Sprint(len(l.names), " proxies") }

func (l *proxyLoad) calledBy(proxy int) []int {
	called := make([]int, min(outboundsEach, l.services))
	for i := range called {
		called[i] = (proxy + proxy/l.services + i*(l.services/len(called))) % l.services
	}
	return called
}

func addressNumber(first byte, n uint32) string {
	return netip.AddrFrom4([4]byte{first, byte(n >> 16), byte(n >> 8), byte(n)}).String()
}

func (l *proxyLoad) resources() ([]*api.Resource, error) {
	documents := []string{l.policy()}
	for i, name := range l.names {
		var outbounds []string
		for _, service := range l.calledBy(i) {
			outbounds = append(outbounds, fmt.Sprintf("{port: %d, tags: {kuma.io/service: service-%d}}", 10000+service, service))
		}
		documents = append(documents, fmt.Sprintf(`{type: Dataplane, name: %s, networking: {address: %s, outbound: [%s],
			inbound: [{port: 80, servicePort: 8080, tags: {kuma.io/service: service-%d, kuma.io/protocol: http}}]}}`,
			name, addressNumber(10, uint32(i+1)), strings.Join(outbounds, ","), i%l.services))
	}
	resources, err := parse(documents...)
	for service := range l.services {
		moved, _ := l.move(service)
		resources = append(resources, moved)
	}
	return resources, err
}

func (l *proxyLoad) policy() string {
	return fmt.Sprintf("{type: MeshTimeout, name: all, spec: {to: [{targetRef: {kind: Mesh}, default: {http: {requestTimeout: %ds}}}]}}", l.timeout)
}

// hasPolicy is met once every outbound has the latest timeout.
func (l *proxyLoad) hasPolicy() simproxy.Goal {
	wanted := time.Duration(l.timeout) * time.Second
	return simproxy.Goal{Count: len(l.names) * len(l.calledBy(0)), Wants: func(message proto.Message) bool {
		routes, isRoutes := message.(*routev3.RouteConfiguration)
		return isRoutes && routes.GetVirtualHosts()[0].GetRoutes()[0].GetRoute().GetTimeout().AsDuration() == wanted
	}}
}

// move gives the endpoint of a service an address that nothing has had. It parses nothing, which leaves the cores to the zone.
func (l *proxyLoad) move(service int) (moved *api.Resource, address string) {
	address = addressNumber(11, l.moves.Add(1))
	inbound := &meshpb.Inbound{Port: 80, Tags: map[string]string{meshpb.ServiceTag: fmt.Sprint("service-", service), meshpb.ProtocolTag: "http"}}
	return &api.Resource{
		Key:  api.Key{Type: api.DataplaneType, Mesh: api.DefaultMesh, Name: fmt.Sprint("moving-", service)},
		Spec: &meshpb.Dataplane{Networking: &meshpb.Networking{Address: address, Inbound: []*meshpb.Inbound{inbound}}},
	}, address
}

// hasEndpoint is met once every caller of a service has an address.
func (l *proxyLoad) hasEndpoint(service int, address string) simproxy.Goal {
	goal := simproxy.Goal{Wants: func(message proto.Message) bool {
		assignment, _ := message.(*endpointv3.ClusterLoadAssignment)
		return slices.ContainsFunc(assignment.GetEndpoints(), func(locality *endpointv3.LocalityLbEndpoints) bool {
			return slices.ContainsFunc(locality.GetLbEndpoints(), func(e *endpointv3.LbEndpoint) bool {
				return e.GetEndpoint().GetAddress().GetSocketAddress().GetAddress() == address
			})
		})
	}}
	for i := range l.names {
		if slices.Contains(l.calledBy(i), service) {
			goal.Count++
		}
	}
	return goal
}
