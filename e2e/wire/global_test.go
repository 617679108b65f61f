package wire_test

import (
	"context"
	"encoding/json"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a global, given the messages of a Kuma zone", func() {
	var (
		global *testbed.ControlPlane
		down   subscriberStream
		up     publisherStream
	)
	link := func() rest.Link { return global.Link("east") }
	BeforeEach(func() {
		global = bed.Global("--insecure")
		global.Apply(string(testdata("global.yaml")))
		var md metadata.MD
		Expect(json.Unmarshal(testdata("zone-metadata.json"), &md)).To(Succeed())
		ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(context.Background(), md), time.Minute)
		DeferCleanup(cancel)
		conn, err := grpc.NewClient(global.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Close)
		down, err = kdspb.NewKDSSyncServiceClient(conn).GlobalToZoneSync(ctx)
		Expect(err).NotTo(HaveOccurred())
		up, err = kdspb.NewKDSSyncServiceClient(conn).ZoneToGlobalSync(ctx)
		Expect(err).NotTo(HaveOccurred())
	})

	DescribeTable("sends what a Kuma global sends", func(typ api.Type) {
		theirs := observedItem(api.OriginGlobal, typ)
		ours, _ := fetch(down, observedRequest("zone-subscription"), typ, theirs.GetName())
		expectLikeObserved(ours, theirs)
	},
		Entry(nil, api.MeshType), Entry(nil, api.SecretType), Entry(nil, api.MeshTimeoutType),
	)

	It("learns the zone's version and features", func() {
		Expect(down.Send(observedRequest("zone-subscription"))).To(Succeed())
		Eventually(link).Should(And(HaveField("Version", "2.14.3"), HaveField("Features", ContainElements(
			"zone-token", "hash-suffix", "hg-mz-selector", "producer-policy-flow", "optional-top-level-target-ref"))))
	})

	It("stores its items under the names that Kuma gave them", func() {
		publish(up, api.OriginZone, api.DataplaneType, api.MeshServiceType, api.DataplaneInsightType)
		Expect(global.List(api.DataplaneType)).To(ConsistOf(HaveField("Name", "web-vwcv4542475475v9")))
		Expect(global.List(api.MeshServiceType)).To(ConsistOf(HaveField("Name", "api-8bzzcd7d9fbv8z47")))
		Expect(global.Proxy("web")()).To(And(HaveField("Zone", "east"), HaveField("State", rest.Online), HaveField("Envoy", "1.36.0")))
	})

	It("shows its NACK", func() {
		_, sent := fetch(down, observedRequest("zone-subscription"), api.MeshTimeoutType, observedItem(api.OriginGlobal, api.MeshTimeoutType).GetName())
		nack := observedRequest("zone-nack")
		nack.ResponseNonce = sent.GetNonce()
		Expect(down.Send(nack)).To(Succeed())
		Eventually(link).Should(And(HaveField("State", rest.Rejected), HaveField("RejectedByZone", ContainElement(And(
			HaveField("Resource", HavePrefix("meshtimeout/slow")), HaveField("Reason", ContainSubstring("idleTimeout: must not be negative")))))))
	})
})
