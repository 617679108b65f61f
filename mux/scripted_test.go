package mux_test

import (
	"context"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
)

// inflow is the reading half of a stream that a spec scripts.
type inflow[M any] struct {
	messages chan M
	ended    chan error
}

func read[M any](receive func() (M, error)) inflow[M] {
	in := inflow[M]{make(chan M, 4096), make(chan error, 1)}
	go func() {
		for {
			message, err := receive()
			if err != nil {
				in.ended <- err
				return
			}
			select {
			case in.messages <- message:
			default: // the spec is not reading
			}
		}
	}()
	return in
}

func (in inflow[M]) next() (message M) {
	GinkgoHelper()
	Eventually(in.messages).Should(Receive(&message))
	return message
}

// scriptedZone speaks as a Kuma zone does: without batches, and with its features in the node.
type scriptedZone struct {
	conn   *grpc.ClientConn
	header metadata.MD
}

func script(g *global, header ...string) *scriptedZone {
	conn, err := dial(g.address, grpc.WithDefaultCallOptions(grpc.UseCompressor("gzip")))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(conn.Close)
	md := metadata.Pairs(header...)
	if md.Get("client-id") == nil {
		md.Set("client-id", "east")
	}
	return &scriptedZone{conn, md}
}

func (z *scriptedZone) context() context.Context {
	return metadata.NewOutgoingContext(context.Background(), z.header)
}

type downStream struct {
	inflow[*response]
	stream grpc.BidiStreamingClient[request, response]
}

func (z *scriptedZone) down() downStream {
	stream, err := kdspb.NewKDSSyncServiceClient(z.conn).GlobalToZoneSync(z.context())
	Expect(err).NotTo(HaveOccurred())
	return downStream{read(stream.Recv), stream}
}

func (d downStream) subscribe(typ api.Type, nodeFeatures ...any) {
	fields, err := structpb.NewStruct(map[string]any{"features": nodeFeatures})
	Expect(err).NotTo(HaveOccurred())
	Expect(d.stream.Send(&request{TypeUrl: string(typ), ResourceNamesSubscribe: []string{"*"}, Node: &corev3.Node{Id: "east", Metadata: fields}})).To(Succeed())
}

func (d downStream) ack(r *response) {
	Expect(d.stream.Send(&request{TypeUrl: r.GetTypeUrl(), ResponseNonce: r.GetNonce()})).To(Succeed())
}

func (d downStream) nack(r *response, reason string) {
	Expect(d.stream.Send(&request{
		TypeUrl: r.GetTypeUrl(), ResponseNonce: r.GetNonce(), ResourceNamesSubscribe: []string{"*"}, ErrorDetail: &statuspb.Status{Message: reason},
	})).To(Succeed())
}

type upStream struct {
	inflow[*request]
	stream grpc.BidiStreamingClient[response, request]
}

func (z *scriptedZone) up() upStream {
	stream, err := kdspb.NewKDSSyncServiceClient(z.conn).ZoneToGlobalSync(z.context())
	Expect(err).NotTo(HaveOccurred())
	return upStream{read(stream.Recv), stream}
}

func answerWith(typ string, resources ...*api.Resource) *response {
	answer := &response{TypeUrl: typ, Nonce: "nonce"}
	for _, r := range resources {
		if string(r.Type) != typ {
			continue
		}
		wire, err := r.ToWire()
		Expect(err).NotTo(HaveOccurred())
		payload, err := anypb.New(wire)
		Expect(err).NotTo(HaveOccurred())
		answer.Resources = append(answer.Resources, &discoveryv3.Resource{Name: r.Name + "." + r.Mesh, Version: "1", Resource: payload})
	}
	return answer
}

// answerAll answers each subscription with the whole state, whatever versions it lists.
func answerAll(stream interface {
	Send(*response) error
	Recv() (*request, error)
}, resources ...*api.Resource,
) error {
	for {
		r, err := stream.Recv()
		if err == nil && r.GetResponseNonce() == "" {
			err = stream.Send(answerWith(r.GetTypeUrl(), resources...))
		}
		if err != nil {
			return err
		}
	}
}

// scriptedGlobal has only the sync streams, and serves them as a spec says.
type scriptedGlobal struct {
	kdspb.UnimplementedKDSSyncServiceServer
	down func(grpc.BidiStreamingServer[request, response]) error
	up   func(grpc.BidiStreamingServer[response, request]) error
}

func (s *scriptedGlobal) GlobalToZoneSync(stream grpc.BidiStreamingServer[request, response]) error {
	return s.down(stream)
}

func (s *scriptedGlobal) ZoneToGlobalSync(stream grpc.BidiStreamingServer[response, request]) error {
	return s.up(stream)
}

func (s *scriptedGlobal) start() (address string) {
	server := grpc.NewServer()
	kdspb.RegisterKDSSyncServiceServer(server, s)
	return serve(server)
}

func serve(server *grpc.Server) (address string) {
	listener := listen()
	go func() { _ = server.Serve(listener) }()
	DeferCleanup(server.Stop)
	return listener.Addr().String()
}

// subscribeAndIdle is the upward stream of a global that wants next to nothing.
func subscribeAndIdle(stream grpc.BidiStreamingServer[response, request]) error {
	err := stream.Send(&request{TypeUrl: "TrafficRoute", ResourceNamesSubscribe: []string{"*"}})
	<-stream.Context().Done()
	return err
}
