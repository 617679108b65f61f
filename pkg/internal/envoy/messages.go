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

// speller takes the parts of a configuration. Messages spells each of them, and an assembly those that no other proxy has.
type speller interface {
	addSecret(*plain.Secret)
	addCluster(*plain.Cluster)
	addListener(*plain.Listener)
	addMetrics(*plain.Metrics)
	addZoneListener(*plain.ZoneListener)
}

// addParts leaves out patches and EnvoyConfigs, which need the whole.
func addParts(to speller, proxy *plain.Proxy) {
	for i := range proxy.Secrets {
		to.addSecret(&proxy.Secrets[i])
	}
	for i := range proxy.Clusters {
		to.addCluster(&proxy.Clusters[i])
	}
	for i := range proxy.Listeners {
		to.addListener(&proxy.Listeners[i])
	}
	if proxy.Metrics != nil {
		to.addMetrics(proxy.Metrics)
	}
	if proxy.Zone != nil {
		to.addZoneListener(proxy.Zone)
	}
}

// spell turns plain configuration into messages.
func spell(proxy *plain.Proxy) *Messages {
	m := &Messages{}
	addParts(m, proxy)
	m.patch(proxy)
	m.finishListeners()
	m.addEnvoyConfigs(proxy)
	return m
}

func (m *Messages) addSecret(s *plain.Secret) { m.Secrets = append(m.Secrets, secret(*s)) }

func (m *Messages) addCluster(c *plain.Cluster) { m.Clusters = append(m.Clusters, m.cluster(*c)) }

func (m *Messages) addListener(l *plain.Listener) { m.Listeners = append(m.Listeners, m.listener(*l)) }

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
