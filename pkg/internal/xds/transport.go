package xds

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// noResources is the version of an empty state-of-the-world response.
const noResources = "empty"

// transport translates between a machine and a stream of either form, or a session of many.
type transport interface {
	name() string
	omissionDeletes() bool
	receive() (message, error)
	send(p *push) error
}

// message is a request. Its input is valid only if its type is known.
type message struct {
	input
	typeURL string
	known   bool
	node    *corev3.Node
}

type request interface {
	proto.Message
	GetTypeUrl() string
	GetNode() *corev3.Node
	GetResponseNonce() string
	GetErrorDetail() *statuspb.Status
}

func messageOf(r request) message {
	m := message{typeURL: r.GetTypeUrl(), node: r.GetNode()}
	if m.node != nil {
		m.node.Extensions = nil // the list of all that Envoy was built with is larger than the rest of what a stream keeps
	}
	m.typ, m.known = envoyproto.TypeOf(r.GetTypeUrl())
	nonce, _ := strconv.ParseUint(r.GetResponseNonce(), 10, 64) // 0 is no response's nonce
	if m.nonce = sequence(nonce); r.GetErrorDetail() != nil {
		m.nack = new(cmp.Or(r.GetErrorDetail().GetMessage(), "no reason given"))
	}
	return m
}

func (s sequence) String() string { return strconv.FormatUint(uint64(s), 10) }

type delta struct {
	stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer
}

func (*delta) name() string          { return "delta" }
func (*delta) omissionDeletes() bool { return false }

func (d *delta) receive() (message, error) {
	r, err := d.stream.Recv()
	m := messageOf(r)
	m.subscribe, m.unsubscribe = r.GetResourceNamesSubscribe(), r.GetResourceNamesUnsubscribe()
	if versions := r.GetInitialResourceVersions(); len(versions) > 0 {
		m.holds = slices.Collect(maps.Keys(versions))
	}
	return m, err
}

func (d *delta) send(p *push) error {
	response := &discoveryv3.DeltaDiscoveryResponse{TypeUrl: p.typ.URL(), Nonce: p.nonce.String(), SystemVersionInfo: p.nonce.String(), RemovedResources: p.removed}
	resources := make([]discoveryv3.Resource, len(p.changed))
	response.Resources = make([]*discoveryv3.Resource, len(p.changed))
	for i, resource := range p.changed {
		r := &resources[i]
		r.Name, r.Version, r.Resource, response.Resources[i] = resource.Name, resource.Version, resource.Payload, r
	}
	return d.stream.Send(response)
}

type stateOfTheWorld struct {
	stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer
	// names is the last subscription of each type. Only receive touches it.
	names [typeCount]map[string]bool
}

func (*stateOfTheWorld) name() string          { return "sotw" }
func (*stateOfTheWorld) omissionDeletes() bool { return true }

func (s *stateOfTheWorld) receive() (message, error) {
	r, err := s.stream.Recv()
	m := messageOf(r)
	if err != nil || !m.known {
		return m, err
	}
	m.holdsUnnamed = r.GetVersionInfo() != "" && r.GetVersionInfo() != noResources
	before, now := s.names[m.typ], make(map[string]bool, len(r.GetResourceNames()))
	for _, name := range r.GetResourceNames() {
		if now[name] = true; !before[name] {
			m.subscribe = append(m.subscribe, name)
		}
	}
	for name := range before {
		if !now[name] {
			m.unsubscribe = append(m.unsubscribe, name)
		}
	}
	s.names[m.typ] = now
	return m, nil
}

func (s *stateOfTheWorld) send(p *push) error {
	resources := p.changed
	if p.typ.IsWildcard() {
		resources = p.all
	}
	response := &discoveryv3.DiscoveryResponse{TypeUrl: p.typ.URL(), Nonce: p.nonce.String(), VersionInfo: noResources}
	for _, resource := range resources {
		response.Resources = append(response.Resources, resource.Payload)
	}
	if len(resources) > 0 {
		hash := sha256.Sum256([]byte(changeID(resources)))
		response.VersionInfo = hex.EncodeToString(hash[:8])
	}
	return s.stream.Send(response)
}
