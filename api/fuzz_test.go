package api_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/internal/initial"
)

// FuzzFromWire holds that any item of a peer can be judged, and that one which is taken is stored and passed on unchanged.
func FuzzFromWire(f *testing.F) {
	types := api.NewTypes()
	all := types.All()
	mesh := &api.Resource{Key: api.Key{Type: api.MeshType, Name: api.DefaultMesh}, Spec: types.Get(api.MeshType).NewSpec()}
	seeds := initial.Policies(mesh)
	for _, d := range all {
		seeds = append(seeds, &api.Resource{Key: api.Key{Type: d.Type, Name: "empty"}, Spec: d.NewSpec()})
	}
	for _, r := range seeds {
		f.Add(uint8(slices.Index(all, types.Get(r.Type))), itemOf(NewWithT(f), r))
	}
	f.Fuzz(func(t *testing.T, typ uint8, item []byte) {
		d, g := all[int(typ)%len(all)], NewWithT(t)
		r, err := readItem(d, item)
		if err != nil || len(d.Validate(r).Of(api.Invalid)) > 0 {
			return
		}
		again, err := readItem(d, itemOf(g, r))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(again.SameContent(r)).To(BeTrue())
		g.Expect(d.Marshal(r)).NotTo(BeEmpty(), "or the API could not list its type")
	})
}

func itemOf(g Gomega, r *api.Resource) []byte {
	wire, err := r.ToWire()
	g.Expect(err).NotTo(HaveOccurred())
	item, err := proto.Marshal(wire)
	g.Expect(err).NotTo(HaveOccurred())
	return item
}

func readItem(d *api.Descriptor, item []byte) (*api.Resource, error) {
	var wire kdspb.KumaResource
	if err := proto.Unmarshal(item, &wire); err != nil {
		return nil, err
	}
	return d.FromWire(&wire)
}
