package xds

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	healthv3 "github.com/envoyproxy/go-control-plane/envoy/service/health/v3"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store/memory"
)

// It is no spec, since synctest needs a testing.T.
func TestSilentCallerIsLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, listener := NewWithT(t), bufconn.Listen(1<<20)
		server := NewServer(Config{Store: memory.New(api.NewTypes()), Logger: slog.New(slog.DiscardHandler)})
		go func() { _ = server.Serve(t.Context(), listener) }()
		conn, err := grpc.NewClient("passthrough:///zone", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
		g.Expect(err).NotTo(HaveOccurred())
		defer func() { _ = conn.Close() }()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
		defer cancel()

		for _, method := range []string{
			discoveryv3.AggregatedDiscoveryService_StreamAggregatedResources_FullMethodName,
			"/" + typeServices()[0].name + "/DeltaClusters",
			healthv3.HealthDiscoveryService_StreamHealthCheck_FullMethodName,
		} {
			began := time.Now()
			stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, method)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(stream.RecvMsg(&emptypb.Empty{})).To(MatchError(ContainSubstring("no request within 1m0s")), method)
			g.Expect(time.Since(began)).To(Equal(patience))
		}
		g.Expect(conn.WaitForStateChange(ctx, connectivity.Ready)).To(BeTrue(), "a connection without a stream is closed")
	})
}
