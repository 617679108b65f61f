package wire_test

import (
	"context"
	"encoding/json"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// scriptedGlobal hands a zone's streams to the spec.
type scriptedGlobal struct {
	kdspb.UnimplementedKDSSyncServiceServer
	down chan grpc.BidiStreamingServer[request, response]
	up   chan grpc.BidiStreamingServer[response, request]
}

func (g *scriptedGlobal) GlobalToZoneSync(stream grpc.BidiStreamingServer[request, response]) error {
	g.down <- stream
	return holdOpen(stream.Context())
}

func (g *scriptedGlobal) ZoneToGlobalSync(stream grpc.BidiStreamingServer[response, request]) error {
	g.up <- stream
	return holdOpen(stream.Context())
}

// holdOpen gives up in the end, so that a spec that reads in vain fails.
func holdOpen(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	<-ctx.Done()
	return ctx.Err()
}

var _ = Describe("a zone, given the messages of a Kuma global", func() {
	var (
		zone *testbed.ControlPlane
		down grpc.BidiStreamingServer[request, response]
		up   grpc.BidiStreamingServer[response, request]
	)
	BeforeEach(func() {
		global := &scriptedGlobal{
			down: make(chan grpc.BidiStreamingServer[request, response], 1), up: make(chan grpc.BidiStreamingServer[response, request], 1),
		}
		listener, port := testbed.Listen()
		server := grpc.NewServer()
		kdspb.RegisterKDSSyncServiceServer(server, global)
		go func() { _ = server.Serve(listener) }()
		DeferCleanup(server.Stop)
		zone = bed.Zone("east", "--insecure", "--global", "grpc://"+testbed.Loopback(port))

		// Kuma sends no metadata: the zone first hears of it by a subscription.
		Eventually(global.up).Should(Receive(&up))
		first := observedRequest("global-subscription")
		first.TypeUrl = string(api.ZoneIngressType)
		Expect(up.Send(first)).To(Succeed())
		Expect(up.Recv()).To(HaveField("TypeUrl", first.GetTypeUrl()))
		Eventually(global.down).Should(Receive(&down))
		publish(down, api.OriginGlobal, api.MeshType, api.SecretType, api.MeshTimeoutType)
	})

	It("introduces itself with all that a Kuma zone does", func() {
		var theirs metadata.MD
		Expect(json.Unmarshal(testdata("zone-metadata.json"), &theirs)).To(Succeed())
		ours, _ := metadata.FromIncomingContext(down.Context())
		Expect(ours["version"]).To(HaveLen(1))
		delete(theirs, "version")
		for key, values := range theirs {
			Expect(ours[key]).To(ContainElements(values), key)
		}
	})

	It("stores what was written to the global", func() {
		for _, written := range testbed.Parse(string(testdata("global.yaml"))) {
			stored := zone.List(written.Type)
			Expect(stored).To(ConsistOf(HaveField("DisplayName()", written.Name)))
			spec, err := api.MarshalSpec(written.Spec)
			Expect(err).NotTo(HaveOccurred())
			Expect(api.MarshalSpec(stored[0].Spec)).To(MatchJSON(spec))
		}
	})

	DescribeTable("sends what a Kuma zone sends", func(typ api.Type) {
		zone.Apply(string(testdata("zone.yaml")))
		Eventually(func() []*api.Resource { return zone.List(api.MeshServiceType) }).Should(HaveEach(HaveField("Spec.State", Not(BeEmpty()))))
		theirs := observedItem(api.OriginZone, typ)
		ours, _ := fetch(up, observedRequest("global-subscription"), typ, theirs.GetName())
		expectLikeObserved(ours, theirs)
	},
		Entry(nil, api.DataplaneType), Entry(nil, api.MeshServiceType),
	)
})
