package xds

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// A mesh and a name have at most 253 bytes each.
const maxIdentityLength = 2 * 253

// Caller is whoever has reached the port, and who it says that it is.
type Caller struct {
	Proxy api.Key
	// Token is the authorization header without its scheme. It is a secret.
	Token string
	Node  *corev3.Node
	// Address is the IP:PORT that it calls from.
	Address string
	// HoldsNothing is set for an Envoy that is known to have just started.
	HoldsNothing bool
}

// Authenticator says why a caller is not the proxy that it claims to be. Or else
// it returns a context that ends with ctx, or sooner when the credentials lapse.
// The error goes to the caller and to the log.
type Authenticator func(ctx context.Context, caller Caller) (context.Context, error)

// streamCaller reads the caller of a gRPC stream.
func streamCaller(ctx context.Context, node *corev3.Node) Caller {
	caller := Caller{Node: node}
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		caller.Token = bearer(values[0])
	}
	if remote, ok := peer.FromContext(ctx); ok {
		caller.Address = remote.Addr.String()
	}
	return caller
}

func bearer(header string) string {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		header = token
	}
	return strings.TrimSpace(header)
}

// identify fills in Proxy. It prefers node metadata, because the name of a mesh may hold a dot.
func (s *Server) identify(caller *Caller) error {
	fields := caller.Node.GetMetadata().GetFields()
	mesh, name := fields[envoy.MeshField].GetStringValue(), fields[envoy.NameField].GetStringValue()
	word := cmp.Or(fields[envoy.ProxyTypeField].GetStringValue(), "dataplane")
	if name == "" || mesh == "" && word == "dataplane" {
		mesh, name, _ = strings.Cut(caller.Node.GetId(), ".")
	}
	key, known := api.ProxyKey(word, mesh, name)
	var problem string
	switch {
	case !known:
		problem = envoy.ProxyTypeField + " in the node's metadata must be dataplane, ingress or egress"
	case name == "" || key.Type == api.DataplaneType && mesh == "" || len(mesh)+len(name) > maxIdentityLength:
		problem = "node.id must be <mesh>.<name>; `kdsctl proxy bootstrap` prints a bootstrap"
	default:
		caller.Proxy = key
		return nil
	}
	s.refuse(*caller, fmt.Errorf("node %.200q: %s", caller.Node.GetId(), problem))
	return status.Error(codes.InvalidArgument, problem)
}

// authenticate is the one way in, for every transport. It fills in Proxy.
func (s *Server) authenticate(ctx context.Context, caller *Caller) (context.Context, error) {
	if err := s.identify(caller); err != nil {
		return nil, err
	}
	admitted, err := s.config.Authenticate(ctx, *caller)
	if err != nil {
		s.refuse(*caller, err)
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	return admitted, nil
}

// lapseOf says why the credentials of a call that is still open have lapsed, or returns nil.
func lapseOf(call, admitted context.Context) error {
	if call.Err() != nil || admitted.Err() == nil {
		return nil //nolint:nilerr // a call that ends by itself has not lapsed
	}
	return status.Error(codes.Unauthenticated, context.Cause(admitted).Error())
}

// admit authenticates a gRPC stream by its first request, and has it served for as long as its credentials last.
func (s *Server) admit(ctx context.Context, carrier transport, serve func(context.Context, Caller, transport, message) error) error {
	first, err := firstRequest(carrier.receive)
	if err != nil {
		return err
	}
	caller := streamCaller(ctx, first.node)
	caller.HoldsNothing = startsAnew(first.input)
	admitted, err := s.authenticate(ctx, &caller)
	if err != nil {
		return err
	}
	err = serve(admitted, caller, whileAdmitted{carrier, admitted.Err}, first)
	return cmp.Or(lapseOf(ctx, admitted), err)
}

// firstRequest bounds the time for which a stream is open with nobody authenticated.
// The caller's return ends the stream, and with it receive.
func firstRequest[Request any](receive func() (Request, error)) (none Request, _ error) {
	var first Request
	received := make(chan error, 1)
	go func() {
		var err error
		first, err = receive()
		received <- err
	}()
	select {
	case err := <-received:
		return first, err
	case <-time.After(patience):
		return none, status.Errorf(codes.DeadlineExceeded, "the stream has sent no request within %s", patience)
	}
}

// whileAdmitted is a transport that sends nothing once the credentials have lapsed.
type whileAdmitted struct {
	transport
	lapse func() error
}

func (w whileAdmitted) send(p *push) error {
	if err := w.lapse(); err != nil {
		return err
	}
	return w.transport.send(p)
}

// adminAddress takes the host from the connection, so that a proxy cannot point the zone at another machine.
func (c Caller) adminAddress() netip.AddrPort {
	port := c.Node.GetMetadata().GetFields()[envoy.AdminPortField].GetNumberValue()
	address, err := netip.ParseAddrPort(c.Address)
	if err != nil || port < 1 || port > 65535 {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(address.Addr(), uint16(port))
}

func (c Caller) host() string {
	host, _, _ := net.SplitHostPort(c.Address)
	return host
}

// refuse reports a refusal. Envoy retries for ever, so a repeat is reported once a minute.
func (s *Server) refuse(caller Caller, reason error) {
	if !s.refusals.isNews(refusal{caller.Proxy, caller.host(), fmt.Sprintf("%.40s", reason)}) {
		return
	}
	s.config.Logger.Warn("refused a proxy", "mesh", caller.Proxy.Mesh, "proxy", caller.Proxy.Name, "from", caller.Address, "reason", reason)
	if s.config.OnRefusal != nil {
		s.config.OnRefusal(caller, reason)
	}
}

type refusal struct {
	proxy        api.Key
	host, reason string
}

type recentRefusals struct {
	mu    sync.Mutex
	since time.Time
	seen  map[refusal]bool
}

func (r *recentRefusals) isNews(latest refusal) bool {
	const mostInAMinute = 1000
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > time.Minute {
		r.since, r.seen = time.Now(), map[refusal]bool{}
	}
	if r.seen[latest] || len(r.seen) >= mostInAMinute {
		return false
	}
	r.seen[latest] = true
	return true
}
