package envoy

import (
	"errors"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// Messages is the configuration of one proxy as Envoy's messages, not yet encoded.
type Messages struct {
	// Listeners will have some of their filters moved to Extensions. FixedListeners are served as they are.
	Listeners, FixedListeners []*listenerv3.Listener
	Routes                    []*routev3.RouteConfiguration
	Extensions                []*corev3.TypedExtensionConfig
	Clusters                  []*clusterv3.Cluster
	// Endpoints are those that no service's members decide.
	Endpoints []*endpointv3.ClusterLoadAssignment
	Secrets   []*tlsv3.Secret

	patched []PatchOutcome
	// err gathers what could not be spelled, so that each step need not return it.
	err error
}

// spell turns plain configuration into messages.
func spell(proxy *plain.Proxy) *Messages {
	m := &Messages{}
	for _, s := range proxy.Secrets {
		m.Secrets = append(m.Secrets, secret(s))
	}
	for _, c := range proxy.Clusters {
		m.Clusters = append(m.Clusters, m.cluster(c))
	}
	for _, l := range proxy.Listeners {
		m.Listeners = append(m.Listeners, m.listener(l))
	}
	m.addMetrics(proxy.Metrics)
	m.patch(proxy)
	m.finishListeners()
	m.addZoneListener(proxy.Zone)
	m.addEnvoyConfigs(proxy)
	return m
}

// finishListeners makes them such that few edits drain them, and a drain fails no request.
func (m *Messages) finishListeners() {
	m.retireOldManagers()
	m.moveFiltersToExtensions()
}

func (m *Messages) fail(err error) { m.err = errors.Join(m.err, err) }

// pack is for a message within another.
func (m *Messages) pack(message validated) *anypb.Any {
	packed, err := pack(message)
	m.fail(err)
	return packed
}

// validated is a message with Envoy's own rules. One breach would make Envoy reject the whole response.
type validated interface {
	proto.Message
	Validate() error
}

func pack(message validated) (*anypb.Any, error) {
	if err := message.Validate(); err != nil {
		return nil, err
	}
	packed := &anypb.Any{}
	return packed, anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true})
}
