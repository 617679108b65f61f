package sni_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/sni"
)

// FuzzTags holds that the tags by which a valid outbound selects survive being spelled as the name of a cluster, and as a server name.
func FuzzTags(f *testing.F) {
	f.Add("web", "version", "v1")
	f.Add("web_shop_svc_80", "a.b/c", "x:y")
	f.Add("web", "a;b", "c=d,e}|")
	dataplanes := api.NewTypes().Get(api.DataplaneType)
	f.Fuzz(func(t *testing.T, service, key, value string) {
		sni.ParseTags(service)
		tags := map[string]string{key: value, meshpb.ServiceTag: service}
		proxy := &api.Resource{Key: api.Key{Type: api.DataplaneType, Mesh: "default", Name: "a"},
			Spec: &meshpb.Dataplane{Networking: &meshpb.Networking{Address: "10.0.0.1", Outbound: []*meshpb.Outbound{{Port: 1, Tags: tags}}}}}
		if len(dataplanes.Validate(proxy).Of(api.Invalid)) > 0 {
			return
		}
		g := NewWithT(t)
		destination, isOurs := plain.ParseDestination(plain.ToTagged(plain.HTTP, tags).String())
		g.Expect(isOurs).To(BeTrue())
		g.Expect(destination.Tags()).To(Equal(tags))
		mesh, parsed := sni.ParseTags(sni.OfTags("default", tags))
		delete(tags, sni.MeshKey) // as in Kuma, that tag is the mesh's
		g.Expect(parsed).To(Equal(tags))
		g.Expect(mesh).To(Equal("default"))
	})
}
