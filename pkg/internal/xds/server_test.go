package xds

import (
	"context"
	"log/slog"
	"net"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = Describe("the server", func() {
	var (
		server *Server
		ads    discoveryv3.AggregatedDiscoveryServiceClient
	)
	BeforeEach(func(ctx SpecContext) {
		s := memory.New(api.NewTypes())
		Expect(s.Update(ctx, func(tx store.Tx) error {
			_, err := tx.Put(&api.Resource{Key: api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"}, Spec: &meshpb.Dataplane{
				Networking: &meshpb.Networking{Outbound: []*meshpb.Outbound{{Port: 1, Tags: map[string]string{meshpb.ServiceTag: "db"}}}},
			}})
			return err
		})).To(BeEquivalentTo(1))
		server = NewServer(Config{Store: s, Authenticate: func(ctx context.Context, _ Caller) (context.Context, error) { return ctx, nil },
			OnConnection: func(ProxyStatus) {}, Logger: slog.New(slog.DiscardHandler)})
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		serving, stop := context.WithCancel(context.Background())
		served := make(chan error)
		go func() { served <- server.Serve(serving, listener) }()
		conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		Expect(err).NotTo(HaveOccurred())
		ads = discoveryv3.NewAggregatedDiscoveryServiceClient(conn)
		DeferCleanup(func() {
			stop()
			Expect(<-served).To(Succeed())
			Expect(conn.Close()).To(Succeed())
		})
	})
	open := func(ctx context.Context, node string) discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient {
		stream, err := ads.DeltaAggregatedResources(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(stream.Send(&discoveryv3.DeltaDiscoveryRequest{Node: &corev3.Node{Id: node}, TypeUrl: cds.URL()})).To(Succeed())
		return stream
	}

	It("answers its very first request from the whole store", func(ctx SpecContext) {
		Expect(open(ctx, "default.web").Recv()).To(HaveField("Resources", ConsistOf(HaveField("Name", "tcp:service:db"))))
	})

	It("refuses a proxy that does not say who it is", func(ctx SpecContext) {
		Expect(open(ctx, "web").Recv()).Error().To(MatchError(ContainSubstring("node.id must be <mesh>.<name>")))
	})

	It("names a proxy that does not acknowledge, rather than call the revision live", func(ctx SpecContext) {
		Expect(open(ctx, "default.web").Recv()).Error().NotTo(HaveOccurred())
		expired, cancel := context.WithCancel(ctx)
		cancel()
		behind, err := server.WaitLive(expired, 1)
		Expect(err).To(MatchError(context.Canceled))
		Expect(behind).To(ConsistOf(HaveField("Key.Name", "web")))
	})

	It("keeps nothing of 1,000 streams that dropped, some in mid-response", func(ctx SpecContext) {
		churn := func(streams int) {
			for i := range streams {
				lifetime, drop := context.WithCancel(ctx)
				stream := open(lifetime, "default.web")
				Expect(stream.Send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: eds.URL(), ResourceNamesSubscribe: []string{"tcp:service:db"}})).To(Succeed())
				for range i % 3 {
					Expect(stream.Recv()).Error().NotTo(HaveOccurred())
				}
				drop()
			}
		}
		churn(3)
		connection := goleak.IgnoreCurrent()
		churn(1000)
		Eventually(func() error { return goleak.Find(connection) }).WithTimeout(time.Minute).Should(Succeed())
		server.mu.Lock()
		defer server.mu.Unlock()
		Expect([]int{len(server.streams), len(server.pending), len(server.catalog.watchers), len(server.catalog.endpoints)}).To(HaveEach(BeZero()))
	})
})
