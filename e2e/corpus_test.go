package e2e_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/internal/labelset"
)

// Package manifest checks which files of the corpus are valid. This takes those through real processes.
var _ = Describe("each valid file in KDS_CORPUS", func() {
	It("is stored, reads back equal, prints as YAML that applies unchanged, and syncs", func(ctx context.Context) {
		if os.Getenv("KDS_CORPUS") == "" {
			Skip("KDS_CORPUS is not set")
		}
		files, err := filepath.Glob(filepath.Join(os.Getenv("KDS_CORPUS"), "*", "*.yaml"))
		Expect(files, err).NotTo(BeEmpty())
		types, global := api.NewTypes(), bed.Global("--allow-unenforced")
		east := bed.JoinedZone(global, "east", "--allow-unenforced")
		written := map[*testbed.ControlPlane][]api.Type{}
		for _, file := range files {
			reader := manifest.NewReader(types, manifest.Options{})
			if Expect(reader.ReadPath(file)).To(Succeed()); reader.ErrorCount() > 0 {
				continue
			}
			r, owner := reader.Documents()[0].Resource, global
			if !types.Get(r.Type).WrittenOn(api.OriginGlobal) || r.Labels[api.OriginLabel] == "zone" && r.Type != api.MeshType {
				owner = east
			}
			if types.Get(r.Type).Insight {
				continue
			}
			if r.Zone() != "" {
				r.Labels[api.ZoneLabel], owner = east.Name, east // it was written for a zone of another name
			}
			if r.Mesh != "" {
				global.Apply("{type: Mesh, name: " + r.Mesh + "}") // without the constraints of an earlier file
				east.Settle(global)
			}
			_, err := owner.Client.Apply(ctx, []*api.Resource{r}, client.ApplyOptions{})
			if dataplane, _ := r.Spec.(*meshpb.Dataplane); dataplane.GetNetworking().GetTransparentProxying() != nil {
				Expect(err).To(MatchError(ContainSubstring("do not proxy transparently")), file)
				continue
			}
			Expect(err).NotTo(HaveOccurred(), file)
			stored, err := owner.Client.Get(ctx, r.Key)
			Expect(err).NotTo(HaveOccurred(), file)
			Expect(labelset.HasAll(stored.Labels, r.Labels)).To(BeTrue(), file)
			Expect(ownPart(stored)).To(Equal(ownPart(r)), file)
			Eventually(func() rest.Link { return global.Link("east") }).Should(HaveField("State", rest.Synced), file)
			if !slices.Contains(written[owner], r.Type) {
				written[owner] = append(written[owner], r.Type)
			}
		}
		for owner, typesThere := range written {
			var all []string
			for _, typ := range typesThere {
				origin := map[*testbed.ControlPlane][]string{east: {"-l", "kuma.io/origin=zone"}}[owner]
				for document := range strings.SplitSeq(owner.Kdsctl(append([]string{"get", string(typ), "-A", "-o", "yaml"}, origin...)...).OK(), "\n---\n") {
					if owner == east || !strings.Contains(document, "kuma.io/origin: zone") {
						all = append(all, document)
					}
				}
			}
			again := owner.Kdsctl("apply", "-f", testbed.File("all.yaml", strings.Join(all, "\n---\n"))).OK()
			Expect(strings.Count(again, " unchanged\n")).To(Equal(len(all)), again)
		}
	})
})

// ownPart is a spec without what the zone writes into it.
func ownPart(r *api.Resource) string {
	switch spec := r.Spec.(type) {
	case *api.MeshService:
		spec.State, spec.Identities = "", nil
	case *meshpb.ZoneIngress:
		spec.ServerNames, spec.AvailableServices = nil, nil
	case *meshpb.ZoneEgress:
		spec.ServerNames = nil
	case *meshpb.Dataplane:
		for _, tags := range spec.TagSets() {
			delete(tags, meshpb.ZoneTag)
		}
	}
	text, err := api.MarshalSpec(r.Spec)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}
