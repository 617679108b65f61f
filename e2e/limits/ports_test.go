//go:build linux

package limits_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/features"
)

const (
	ads         = discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResources_FullMethodName
	eds         = "/envoy.service.endpoint.v3.EndpointDiscoveryService/DeltaEndpoints"
	toGlobal    = kdspb.KDSSyncService_ZoneToGlobalSync_FullMethodName
	endpointURL = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
)

// flood sends a head, and then a part again and again until it is answered. It returns "STATUS BODY".
func flood(address, head, part string) string {
	GinkgoHelper()
	conn, err := net.Dial("tcp", address)
	Expect(err).NotTo(HaveOccurred())
	defer func() { _ = conn.Close() }()
	Expect(conn.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
	go func() {
		_, err := io.WriteString(conn, head)
		for err == nil && part != "" {
			_, err = io.WriteString(conn, part)
		}
	}()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // it may end with the connection's reset
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func headOf(target string) string { return target + " HTTP/1.1\r\nHost: localhost\r\n" }

func endlessBody(address, target string) string {
	GinkgoHelper()
	return flood(address, headOf(target)+"Content-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n", "10000\r\n"+strings.Repeat(" ", 0x10000)+"\r\n")
}

// stream sends messages until next has no more or the server ends it, and returns the server's reason.
func stream(ctx context.Context, address, method string, next func(sent int) proto.Message, options ...grpc.CallOption) error {
	GinkgoHelper()
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(conn.Close)
	ctx = metadata.AppendToOutgoingContext(ctx, "client-id", "flood", features.MetadataKey, features.Batches)
	opened, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, method, options...)
	if err != nil {
		return err
	}
	go func() {
		for sent := 0; ; sent++ {
			if message := next(sent); message == nil || opened.SendMsg(message) != nil {
				return
			}
		}
	}()
	for err == nil {
		err = opened.RecvMsg(&emptypb.Empty{})
	}
	return err
}

func always(message proto.Message) func(int) proto.Message {
	return func(int) proto.Message { return message }
}

func itemOf(size int) *discoveryv3.DeltaDiscoveryResponse {
	return &discoveryv3.DeltaDiscoveryResponse{TypeUrl: "Dataplane", Resources: []*discoveryv3.Resource{{Name: "a.default", Resource: &anypb.Any{Value: make([]byte, size)}}}}
}

var _ = Describe("a server under the cap", Ordered, ContinueOnFailure, func() {
	var global, zone *testbed.ControlPlane
	apiAddress := func() string { return strings.TrimPrefix(global.URL, "http://") }
	BeforeAll(func() {
		global, zone = serve(memoryCap, ""), serve(memoryCap, "east")
		zone.Apply("{type: Dataplane, name: web, networking: {address: 127.0.0.1}}")
	})
	AfterEach(func() {
		for _, server := range []*testbed.ControlPlane{global, zone} {
			before := server.Revision()
			Expect(server.Apply(fmt.Sprintf("{type: MeshTimeout, name: after-%d, spec: {rules: [{default: {idleTimeout: 1s}}]}}", before))).To(
				BeNumerically(">", before), "it goes on serving")
		}
	})

	DescribeTable("refuses an endless body on the API", func(target, reason string) {
		Expect(endlessBody(apiAddress(), target)).To(And(HavePrefix("413 "), ContainSubstring(reason)))
	},
		Entry(nil, "POST /_apply", "limit of 32 MiB"),
		Entry(nil, "POST /_delete", "limit of 1 MiB"),
		Entry(nil, "POST /_tokens", "limit of 1 MiB"),
	)

	It("refuses an endless body on the xDS port", func() {
		Expect(endlessBody(zone.Address, "POST /v3/discovery:clusters")).To(MatchRegexp("^413 .*at most 1 MiB"))
		Expect(endlessBody(zone.Address, "POST /bootstrap")).To(MatchRegexp("^400 .*at most 2 MiB"))
	})

	It("refuses an endless token or URL", func() {
		for _, address := range []string{apiAddress(), zone.Address} {
			Expect(flood(address, headOf("GET /")+"Authorization: Bearer ", strings.Repeat("a", 1024))).To(HavePrefix("431 "))
			Expect(flood(address, "GET /?", strings.Repeat("a", 1024))).To(HavePrefix("431 "))
		}
	})

	DescribeTable("refuses to give or to wait for more than it states", func(target, reason string) {
		Expect(flood(apiAddress(), headOf(target)+"\r\n", "")).To(And(HavePrefix("400 "), ContainSubstring(reason)))
	},
		Entry(nil, "GET /meshes?size=1001", "from 1 to 1000"),
		Entry(nil, "GET /_history?size=1001", "1000"),
		Entry(nil, "GET /_status/matrix?limit=5001", "5000"),
		Entry(nil, "GET /_watch?timeout=301s", "from 0s to 5m"),
	)

	It("refuses large gRPC metadata", func(ctx SpecContext) {
		padded := metadata.AppendToOutgoingContext(ctx, "authorization", strings.Repeat("a", mebibyte))
		Expect(stream(padded, global.Address, toGlobal, always(nil))).To(MatchError(ContainSubstring("(65536 bytes)")))
		Expect(stream(padded, zone.Address, ads, always(nil))).To(MatchError(ContainSubstring("(65536 bytes)")))
	}, SpecTimeout(time.Minute))

	It("refuses a large KDS message, also one that is small until it is decompressed", func(ctx SpecContext) {
		Expect(stream(ctx, global.Address, toGlobal, always(itemOf(10*mebibyte)))).To(MatchError(MatchRegexp("larger than max .*10485760")))
		Eventually(func() rest.Link { return global.Link("flood") }).Should(HaveField("Error", ContainSubstring("larger than max")))
		Expect(stream(ctx, global.Address, toGlobal, func(sent int) proto.Message {
			return map[int]proto.Message{0: itemOf(11 * mebibyte)}[sent]
		}, grpc.UseCompressor(gzip.Name))).To(MatchError(MatchRegexp("after decompression larger than max .*10485760")))
	}, SpecTimeout(time.Minute))

	It("refuses a large xDS request", func(ctx SpecContext) {
		Expect(stream(ctx, zone.Address, ads, always(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: strings.Repeat("a", 16*mebibyte)}))).To(
			MatchError(MatchRegexp("larger than max .*16777216")))
	}, SpecTimeout(time.Minute))

	DescribeTable("refuses a proxy that subscribes without end", func(ctx SpecContext, method string) {
		Expect(stream(ctx, zone.Address, method, func(sent int) proto.Message {
			request := &discoveryv3.DeltaDiscoveryRequest{Node: &corev3.Node{Id: "default.web"}, TypeUrl: endpointURL}
			for i := range 20_000 {
				request.ResourceNamesSubscribe = append(request.ResourceNamesSubscribe, fmt.Sprint(sent, "-", i))
			}
			return request
		})).To(MatchError(ContainSubstring("at most 50000 resources of a type")))
	}, Entry("on ADS", SpecTimeout(time.Minute), ads), Entry("on the service of a type", SpecTimeout(time.Minute), eds))
})

// It holds the batch until then, so it needs a higher cap.
var _ = It("a global refuses a KDS batch that never ends", func(ctx SpecContext) {
	global := serve(3*memoryCap, "")
	Expect(stream(ctx, global.Address, toGlobal, always(itemOf(4*mebibyte)))).To(MatchError(ContainSubstring("batch is larger than the limit of 1073741824 bytes")))
	global.Apply("{type: Mesh, name: default, labels: {after: refusal}}")
}, SpecTimeout(2*time.Minute))
