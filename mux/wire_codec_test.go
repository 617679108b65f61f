package mux

import (
	"context"
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = It("encodes a response of the global without a copy or an allocation for any item", func() {
	const count = 500
	state, types := memory.New(api.NewTypes()), []api.Type{api.MeshServiceType}
	Expect(state.Update(context.Background(), func(tx store.Tx) (err error) {
		for i := 0; i < count && err == nil; i++ {
			_, err = tx.Put(&api.Resource{Key: api.Key{Type: types[0], Mesh: "default", Name: fmt.Sprint("s", i)}, Spec: &api.MeshService{}})
		}
		return err
	})).Error().NotTo(HaveOccurred())
	delta := reconcile.NewReconciler(reconcile.NewSnapshotGenerator(state, nil, nil), reconcile.Peer{Name: "east"}, types).Start(reconcile.Versions{{Type: types[0], Name: "gone."}: "1"})
	p := pack(delta, types, preferredChunk).parts[0]
	p.mark, p.nonce, p.sender = "{}", "7", "global"

	buffers, err := sharingCodec{}.Marshal(p)
	Expect(err).NotTo(HaveOccurred())
	var decoded response
	Expect(proto.Unmarshal(buffers.Materialize(), &decoded)).To(Succeed())
	Expect(decoded.GetResources()).To(HaveLen(count))
	Expect(decoded.GetRemovedResources()).To(ConsistOf("gone."))
	Expect(proto.Equal(&decoded, p.response())).To(BeTrue())
	Expect(&buffers[count].ReadOnlyData()[0]).To(BeIdenticalTo(&delta.Items[count-1].Encoded[0]))
	Expect(testing.AllocsPerRun(10, func() { _, _ = sharingCodec{}.Marshal(pack(delta, types, preferredChunk).parts[0]) })).To(BeNumerically("<", count/20))
})
