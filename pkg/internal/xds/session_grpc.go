package xds

import (
	"context"
	"errors"
	"io"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// typeService is the discovery service of one type.
type typeService struct {
	typ xdsType
	// name is gRPC's, noun ends the names of its methods, and path is that of REST.
	name, noun, path string
}

func typeServices() []typeService {
	return []typeService{
		{cds, "envoy.service.cluster.v3.ClusterDiscoveryService", "Clusters", "/v3/discovery:clusters"},
		{eds, "envoy.service.endpoint.v3.EndpointDiscoveryService", "Endpoints", "/v3/discovery:endpoints"},
		{sds, "envoy.service.secret.v3.SecretDiscoveryService", "Secrets", "/v3/discovery:secrets"},
		{lds, "envoy.service.listener.v3.ListenerDiscoveryService", "Listeners", "/v3/discovery:listeners"},
		{rds, "envoy.service.route.v3.RouteDiscoveryService", "Routes", "/v3/discovery:routes"},
		{ecds, "envoy.service.extension.v3.ExtensionConfigDiscoveryService", "ExtensionConfigs", "/v3/discovery:extension_configs"},
	}
}

// register serves both forms of the service. Its generated stub would only repeat this six times.
func (d typeService) register(server *grpc.Server, all *sessions) {
	server.RegisterService(&grpc.ServiceDesc{ServiceName: d.name, Streams: []grpc.StreamDesc{
		{StreamName: "Stream" + d.noun, ServerStreams: true, ClientStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
			typed := &grpc.GenericServerStream[discoveryv3.DiscoveryRequest, discoveryv3.DiscoveryResponse]{ServerStream: oneType{stream, d.typ}}
			return all.serveSeparate(stream.Context(), envoy.Separate, &stateOfTheWorld{stream: typed})
		}},
		{StreamName: "Delta" + d.noun, ServerStreams: true, ClientStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
			typed := &grpc.GenericServerStream[discoveryv3.DeltaDiscoveryRequest, discoveryv3.DeltaDiscoveryResponse]{ServerStream: oneType{stream, d.typ}}
			return all.serveSeparate(stream.Context(), envoy.SeparateDelta, &delta{stream: typed})
		}},
	}}, nil)
}

// oneType is a stream on which a request need not name its type, and cannot name another.
type oneType struct {
	grpc.ServerStream
	typ xdsType
}

// RecvMsg implements grpc.ServerStream.
func (o oneType) RecvMsg(into any) error {
	if err := o.ServerStream.RecvMsg(into); err != nil {
		return err
	}
	url := new(string)
	switch request := into.(type) {
	case *discoveryv3.DiscoveryRequest:
		url = &request.TypeUrl
	case *discoveryv3.DeltaDiscoveryRequest:
		url = &request.TypeUrl
	}
	if *url != "" && *url != o.typ.URL() {
		return status.Errorf(codes.InvalidArgument, "%s serves only %s", o.typ, o.typ.URL())
	}
	*url = o.typ.URL()
	return nil
}

// separateStream is one stream of a session. Only its own goroutine touches it.
type separateStream struct {
	session  *session
	carrier  transport
	typ      xdsType
	wake     chan struct{}
	watchers map[string]*watcher
	// sent is the versions in the response that is in flight, whose nonce is sequence.
	sent     map[*watcher]string
	sequence sequence
}

// serveSeparate serves one stream. Envoy opens all of its own on one connection, which is what makes them a session.
func (all *sessions) serveSeparate(ctx context.Context, form envoy.Transport, carrier transport) error {
	return all.server.admit(ctx, carrier, func(ctx context.Context, caller Caller, carrier transport, first message) error {
		s, err := all.join(sessionKey{caller.Proxy, form, caller.Address}, caller, first.input)
		if err != nil {
			return err
		}
		member := &separateStream{session: s, carrier: carrier, typ: first.typ, wake: make(chan struct{}, 1), watchers: map[string]*watcher{}}
		defer member.leave()
		if err := member.run(ctx, first); !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	})
}

func (m *separateStream) run(ctx context.Context, first message) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	requests := make(chan message)
	go readRequests(ctx, m.carrier, requests, fail)
	if m.typ.IsWildcard() {
		first.subscribe = []string{""}
	}
	m.take(first.input)
	for {
		if p := m.next(); p != nil {
			if err := m.carrier.send(p); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-m.session.ctx.Done():
			return context.Cause(m.session.ctx)
		case <-m.wake:
		case request := <-requests:
			if m.typ.IsWildcard() {
				request.subscribe, request.unsubscribe = nil, nil
			}
			m.take(request.input)
		}
	}
}

func (m *separateStream) take(in input) {
	s := m.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if in.nonce == m.sequence {
		for w, version := range m.sent {
			s.judge(w, version, in.nack)
		}
		m.sent = nil
	}
	for _, name := range in.subscribe {
		if m.watchers[name] == nil {
			m.watchers[name] = s.watch(envoy.Reference{Type: m.typ, Name: name}, in, m.signal)
		}
	}
	for _, name := range in.unsubscribe {
		if w := m.watchers[name]; w != nil {
			delete(m.watchers, name)
			delete(m.sent, w)
			s.unwatch(w)
		}
	}
}

func (m *separateStream) signal() { loop.Wake(m.wake) }

// next returns the response that may go now, or nil.
func (m *separateStream) next() *push {
	m.session.mu.Lock()
	defer m.session.mu.Unlock()
	if len(m.sent) > 0 {
		return nil
	}
	p := push{typ: m.typ}
	m.sent = map[*watcher]string{}
	for _, w := range m.watchers {
		switch o := w.due(); {
		case o == nil:
		case o.push != nil:
			m.sent[w], p = o.version, *o.push
		default:
			m.sent[w], p.changed = o.version, append(p.changed, &o.resources[0].Resource)
		}
	}
	if len(m.sent) == 0 {
		return nil
	}
	m.sequence++
	p.nonce = m.sequence
	return &p
}

func (m *separateStream) leave() {
	s := m.session
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range m.watchers {
		s.unwatch(w)
	}
	if s.watchers == 0 {
		s.end(errSessionOver)
	}
}
