package replicas

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestReplicas(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "replicas")
}

var _ = Describe("the census of two replicas", func() {
	web := api.Key{Type: api.DataplaneType, Mesh: "m", Name: "web"}
	with := func(laggards ...xds.Laggard) *roster {
		return &roster{Proxies: []xds.ProxyStatus{{Key: web}}, Standing: xds.Standing{Through: 9, Behind: laggards}}
	}
	without := func(laggards ...xds.Laggard) *roster {
		return &roster{Standing: xds.Standing{Through: 8, Behind: laggards}}
	}
	offline := func(since api.Revision) xds.Laggard { return xds.Laggard{Key: web, Since: since, State: rest.Offline} }
	pending := xds.Laggard{Key: web, Since: 7, State: rest.Pending}

	DescribeTable("is as far as the slower one, and counts a proxy", func(ctx context.Context, own, other *roster, behind ...xds.Laggard) {
		s := memory.New(api.NewTypes())
		Expect(s.Update(ctx, func(tx store.Tx) error {
			_, err := tx.Put(&api.Resource{Key: web, Spec: &meshpb.Dataplane{}})
			return err
		})).Error().NotTo(HaveOccurred())
		Expect(insight.NoteConnected(ctx, s, web)).To(Succeed())
		merged := merge([]*roster{own, other}, s.Snapshot())
		Expect(merged.standing.Through).To(BeEquivalentTo(8))
		Expect(merged.standing.Behind).To(ConsistOf(behind))
	},
		Entry("that is live on the other as live", without(offline(1)), with()),
		Entry("that is behind on the other as behind", without(offline(1)), with(pending), pending),
		Entry("that left while the other wrote its roster as offline", without(offline(1)), with(offline(5)), offline(5)),
		Entry("that has left both by where it got furthest", without(offline(6)), without(offline(3)), offline(6)),
		Entry("whose replica has gone as lacking everything", without(), without(), offline(1)),
	)
})

// The types belong to other packages, where a new field could make them unfit.
var _ = It("can post the status of links and proxies", func() {
	encoded, err := encode(&[]mux.Status{{Peer: "east", Watermark: mux.Watermark{Covered: 3}}})
	Expect(err).NotTo(HaveOccurred())
	Expect(decode[[]mux.Status](encoded)).To(HaveValue(ConsistOf(HaveField("Watermark.Covered", BeEquivalentTo(3)))))
	Expect(encode(&roster{Proxies: []xds.ProxyStatus{{}}})).Error().NotTo(HaveOccurred())
})
