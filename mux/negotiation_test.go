package mux_test

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
)

func beRefusal(code codes.Code, text string) OmegaMatcher {
	return And(WithTransform(status.Code, Equal(code)), MatchError(MatchRegexp(text)))
}

func featureCombinations() (entries []TableEntry) {
	all := features.Supported().Names()
	gaps := [][]string{all, {features.Batches, features.HashSuffix}, {features.Batches, features.ProducerPolicyFlow, features.OptionalTopLevelTargetRef}}
	for _, name := range all {
		gaps = append(gaps, []string{name})
	}
	for _, gap := range gaps {
		entries = append(entries, Entry(fmt.Sprint("a global without ", gap), gap, nil), Entry(fmt.Sprint("a zone without ", gap), nil, gap))
	}
	return append(entries, Entry("both with everything", nil, nil), Entry("both with nothing", all, all),
		Entry("each with a gap of its own", []string{features.HashSuffix}, []string{features.HostnameGeneratorMultiZoneSelector}))
}

var _ = Describe("Negotiation", func() {
	DescribeTable("syncs both ways by the features that both ends have", func(globalLacks, zoneLacks []string) {
		g, z := newGlobal(), newZone("east")
		g.Features, z.Features = supportedBut(globalLacks...), supportedBut(zoneLacks...)
		shared := supportedBut(slices.Concat(globalLacks, zoneLacks)...)
		if !shared.HasFeature(features.Batches) {
			delete(shared, features.Watermark)
		}
		producer := timeout("producer", 1)
		producer.Source.Peer, producer.Labels = "west", map[string]string{api.ZoneLabel: "west", api.PolicyRoleLabel: api.RoleProducer}
		g.put(timeout("slow", 1), producer,
			parse(`{type: MeshTimeout, name: untargeted, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}]}}`),
			parse(`{type: HostnameGenerator, name: local, spec: {template: a.local, selector: {meshService: {}}}}`),
			parse(`{type: HostnameGenerator, name: multizone, spec: {template: b.local, selector: {meshMultiZoneService: {}}}}`))
		g.put(parse(`{type: EnvoyConfig, name: edge, spec: {targetRef: {kind: Mesh}, clusters: [{name: a}]}}`))
		z.put(service("web"), parse(`{type: EnvoyConfig, name: own, spec: {targetRef: {kind: Mesh}, clusters: [{name: b}]}}`))
		settle(g.start(), z.start(g.address))

		wanted := []string{"slow", "local"}
		for feature, name := range map[string]string{
			features.ProducerPolicyFlow: "producer", features.OptionalTopLevelTargetRef: "untargeted", features.HostnameGeneratorMultiZoneSelector: "multizone",
			features.EnvoyConfig: "edge",
		} {
			if shared.HasFeature(feature) {
				wanted = append(wanted, name)
			}
		}
		down, up := "slow", "east.web"
		if shared.HasFeature(features.HashSuffix) {
			down, up = "slow-zfbd2dz67fv2658c", "web-vwcv4542475475v9"
		}
		Expect(z.namesFrom(reconcile.GlobalPeer)()).To(ConsistOf(wanted))
		Expect(z.copies(reconcile.GlobalPeer)).To(ContainElement(HaveField("Name", down)))
		Expect(g.copies("east")).To(ContainElement(HaveField("Name", up)))
		var own []string
		if shared.HasFeature(features.EnvoyConfig) {
			own = []string{"own"}
		}
		Expect(g.namesFrom("east")()).To(ConsistOf(append(own, "web")))
		Expect(slices.Contains(g.east().Subscribed, api.EnvoyConfigType)).To(Equal(own != nil))
		Expect(slices.Contains(z.Status().Subscribed, api.EnvoyConfigType)).To(Equal(own != nil))
		Expect(slices.Concat(g.east().Unanswered, z.Status().Unanswered)).NotTo(ContainElement(api.EnvoyConfigType))
		Expect([][]string{g.east().Features, z.Status().Features}).To(HaveEach(ConsistOf(shared.Names())))

		g.remove(timeout("slow", 1))
		z.remove(service("web"))
		Eventually(z.namesFrom(reconcile.GlobalPeer)).Should(ConsistOf(wanted[1:]))
		Eventually(g.namesFrom("east")).Should(ConsistOf(own))
	}, featureCombinations())

	It("keeps every resource, and echoes none, while each end is replaced by an older and a newer one", func() {
		g, z := newGlobal(), newZone("east")
		g.put(timeouts("down", 5)...)
		z.put(timeouts("up", 5)...)
		old := supportedBut(features.Batches, features.HashSuffix)
		for _, release := range [][2]features.Features{{nil, nil}, {old, nil}, {old, old}, {nil, old}, {nil, nil}} {
			g.Features, z.Features, g.Registerer = release[0], release[1], nil
			settle(g.start(), z.start(g.address))
			Expect(slices.Concat(g.east().RejectedByPeer, g.east().RejectedHere)).To(BeEmpty())
			Expect([]int{len(g.copies("east")), len(z.copies(reconcile.GlobalPeer))}).To(Equal([]int{5, 5}))
			z.stop()
		}
	})

	It("takes features from the node too, but batches only from gRPC metadata", func() {
		g := newGlobal().start()
		g.put(timeout("slow", 1))
		down := script(g).down()
		down.subscribe(api.MeshTimeoutType, features.HashSuffix, features.Batches, "from-the-future")
		Expect(down.next().GetResources()).To(ConsistOf(HaveField("Name", "slow-zfbd2dz67fv2658c.default")))
		Expect(g.east().Features).To(Equal([]string{features.HashSuffix}))
	})

	DescribeTable("serves a zone that speaks", func(header ...string) {
		down := script(newGlobal().start(), header...).down()
		down.subscribe(api.MeshType)
		Expect(down.next().GetTypeUrl()).To(Equal("Mesh"))
	}, Entry("v3", "kds-version", "v3"), Entry("v2", "kds-version", "v2"), Entry("no version"))

	DescribeTable("refuses both streams", func(key, value string, code codes.Code, text string) {
		g := newGlobal().start()
		z := script(g, key, value)
		Eventually(z.down().ended).Should(Receive(beRefusal(code, text)))
		Eventually(z.up().ended).Should(Receive(beRefusal(code, text)))
		Expect(g.Zones()).To(BeEmpty())
		Expect(g.metric("kds_refused_streams_total")()).To(Equal(2.0))
	},
		Entry("of an unknown version", "kds-version", "v9", codes.FailedPrecondition, `"v9".*v3 and v2`),
		Entry("of a name with capitals", "client-id", "East", codes.InvalidArgument, "at most 63 lower-case"),
		Entry("of a name with an underscore", "client-id", "a_b", codes.InvalidArgument, "at most 63 lower-case"),
		Entry("of a name of 64 characters", "client-id", strings.Repeat("a", 64), codes.InvalidArgument, "at most 63 lower-case"),
		Entry("of no name", "client-id", "", codes.InvalidArgument, "at most 63 lower-case"),
	)

	It("refuses the state-of-the-world streams of v2, naming both versions", func() {
		z := script(newGlobal().start())
		err := z.conn.Invoke(z.context(), "/kuma.mesh.v1alpha1.MultiplexService/StreamMessage", &request{}, &response{})
		Expect(err).To(beRefusal(codes.FailedPrecondition, "v2.*v3"))
	})

	It("tells a zone that its global has no delta streams", func() {
		Eventually(newZone("east").start(serve(grpc.NewServer())).Status).Should(HaveField("Error", MatchRegexp("v2.*v3")))
	})

	It("tells a zone that its global speaks an unknown version", func() {
		future := &scriptedGlobal{up: func(stream grpc.BidiStreamingServer[response, request]) error {
			_ = stream.SetHeader(metadata.Pairs("kds-version", "v9"))
			return subscribeAndIdle(stream)
		}}
		Eventually(newZone("east").start(future.start()).Status).Should(HaveField("Error", MatchRegexp(`"v9".*v3`)))
	})
})
