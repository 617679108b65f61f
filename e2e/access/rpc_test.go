package access_test

import (
	"context"
	"strings"

	_ "github.com/envoyproxy/go-control-plane/envoy/service/health/v3" // for the table's messages
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/kds-mesh/kds/api/rest"
)

// call is one of an RPC, as the zone west or as the proxy that its first message names.
type call struct {
	answered chan struct{}
	ended    chan error
}

func (s *site) dial() *grpc.ClientConn {
	GinkgoHelper()
	conn, err := grpc.NewClient("passthrough:///"+s.Address, grpc.WithTransportCredentials(credentials.NewTLS(s.tls)))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(conn.Close)
	return conn
}

func (s *site) call(ctx context.Context, conn *grpc.ClientConn, r row, token string) call {
	GinkgoHelper()
	if ctx = metadata.AppendToOutgoingContext(ctx, "client-id", "west"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, r.route)
	Expect(err).NotTo(HaveOccurred())
	if name, text, found := strings.Cut(s.fill(r.request), " "); found {
		typ, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name))
		Expect(err).NotTo(HaveOccurred())
		first := typ.New().Interface()
		Expect(protojson.Unmarshal([]byte(text), first)).To(Succeed())
		_ = stream.SendMsg(first) // the cause of a failure is what is received
		if isUnary(r) {
			Expect(stream.CloseSend()).To(Succeed())
		}
	}
	c := call{make(chan struct{}), make(chan error, 1)}
	go func() {
		err := stream.RecvMsg(&emptypb.Empty{})
		if err == nil {
			close(c.answered)
		}
		for err == nil {
			err = stream.RecvMsg(&emptypb.Empty{})
		}
		c.ended <- err
	}()
	return c
}

func isUnary(r row) bool {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(r.route[1:], "/", ".")))
	return err == nil && !found.(protoreflect.MethodDescriptor).IsStreamingClient()
}

// walkRPC shows that the strangers get nothing, that the owner gets in, and that its stream ends with its token.
func (s *site) walkRPC(ctx context.Context, conn *grpc.ClientConn, r row, owner rest.Grant, strangers []stranger) {
	if r.answers[s.role][0] == "unimplemented" {
		for _, token := range []string{"", s.token(owner)} {
			Eventually(s.call(ctx, conn, r, token).ended).Should(Receive(WithTransform(status.Code, Equal(codes.Unimplemented))), r.route)
		}
		return
	}
	for _, who := range strangers {
		refused := s.call(ctx, conn, r, who.token)
		Eventually(refused.ended).Should(Receive(And(WithTransform(status.Code, Equal(codes.Unauthenticated)), MatchError(MatchRegexp(who.reason)))), "%s with %s", r.route, who.name)
		Expect(refused.answered).NotTo(BeClosed(), "%s with %s", r.route, who.name)
	}
	token := s.issue(owner, "1h")
	if r.answers[s.role][0] == "session" {
		Eventually(s.dataplane(owner.Name)).Should(HaveField("State", rest.Offline))
	}
	admitted := s.call(ctx, conn, r, token.Secret)
	switch r.answers[s.role][0] {
	case "answer":
		Eventually(admitted.answered).Should(BeClosed(), r.route)
	case "session":
		Eventually(s.dataplane(owner.Name)).ShouldNot(HaveField("State", rest.Offline), r.route)
	case "link":
		// The global may have nothing to say, but of two streams that it admits it keeps one.
		var replaced error
		twin := s.call(ctx, conn, r, token.Secret)
		select {
		case replaced = <-admitted.ended:
			admitted = twin
		case replaced = <-twin.ended:
		case <-ctx.Done():
		}
		Expect(replaced).To(MatchError(ContainSubstring("replaced by a newer connection")), r.route)
	default:
		Fail(r.route + " has an unknown answer")
	}
	if s.revoke(token); !isUnary(r) {
		Eventually(admitted.ended).Should(Receive(MatchError(ContainSubstring("the token is revoked"))), r.route)
	}
}

func (s *site) dataplane(name string) func() (rest.Proxy, error) {
	return func() (proxy rest.Proxy, err error) {
		proxies, err := s.Client.Proxies(context.Background(), "default")
		for _, candidate := range proxies {
			if candidate.Name == name && candidate.Mesh != "" {
				proxy = candidate
			}
		}
		return proxy, err
	}
}
