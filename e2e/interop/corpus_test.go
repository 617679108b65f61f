//go:build interop

package interop_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// corpusFor returns the valid files whose type is synced from one kind of process.
// Their names repeat and their meshes dangle, so each is named after its file and put in the default mesh.
func corpusFor(origin api.Origin) []*api.Resource {
	GinkgoHelper()
	files, err := filepath.Glob(filepath.Join(os.Getenv("KDS_CORPUS"), "*", "*.yaml"))
	Expect(err).NotTo(HaveOccurred())
	types := api.NewTypes()
	var resources []*api.Resource
	for i, file := range files {
		reader := manifest.NewReader(types, manifest.Options{WarnOfUnknownFields: true})
		Expect(reader.ReadPath(file)).To(Succeed())
		for _, document := range reader.Documents() {
			r := document.Resource.Clone()
			d := types.Get(r.Type)
			if d.Insight || d.Flow == 0 || !d.WrittenOn(origin) {
				continue
			}
			base := strings.TrimSuffix(filepath.Base(file), ".yaml")
			r.Name, r.Status = fmt.Sprintf("f%d-%s", i, base[max(len(base)-40, 0):]), nil
			if d.MeshScoped {
				r.Mesh = "default"
			}
			for _, label := range []string{api.MeshLabel, api.ZoneLabel, api.DisplayNameLabel} {
				delete(r.Labels, label)
			}
			r.Labels[api.OriginLabel] = string(origin)
			resources = append(resources, r)
		}
	}
	Expect(resources).NotTo(BeEmpty())
	return resources
}

// rawSpecs reads the REST API without kds's types, which could hide a field that they lack.
func rawSpecs(plane *testbed.ControlPlane, resources []*api.Resource) map[string]any {
	GinkgoHelper()
	wanted, plurals := map[string]bool{}, map[string]bool{}
	types := api.NewTypes()
	for _, r := range resources {
		wanted[r.Name], plurals[types.Get(r.Type).Plural] = true, true
	}
	specs := map[string]any{}
	for plural := range plurals {
		text, err := testbed.Fetch(plane.URL + "/" + plural + "?size=1000")
		Expect(err).NotTo(HaveOccurred())
		var list struct{ Items []map[string]any }
		Expect(json.Unmarshal([]byte(text), &list)).To(Succeed())
		for _, item := range list.Items {
			labels, _ := item["labels"].(map[string]any)
			name, hasLabel := labels[api.DisplayNameLabel].(string)
			if !hasLabel {
				name = item["name"].(string)
			}
			// A global fills in the zone of an ingress or egress, and Kuma has no serverNames; the rest is not the spec.
			for _, field := range []string{"name", "labels", "kri", "snis", "creationTime", "modificationTime", "status", "unresolved", "serverNames", "zone"} {
				delete(item, field)
			}
			if wanted[name] {
				specs[name] = normalized(item)
			}
		}
	}
	return specs
}

// normalized drops what is null or "", and spells durations as Kuma does: 1m0s for 60s.
func normalized(value any) any {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, member any) bool { return member == nil || member == "" })
		for key, member := range value {
			value[key] = normalized(member)
		}
	case []any:
		for i, item := range value {
			value[i] = normalized(item)
		}
	case string:
		if duration, err := time.ParseDuration(value); err == nil {
			return duration.String()
		}
	}
	return value
}

func differences(sent, received map[string]any) []string {
	var lines []string
	for name := range sent {
		want, _ := json.Marshal(sent[name])    //nolint:errchkjson // it was decoded from JSON
		got, _ := json.Marshal(received[name]) //nolint:errchkjson // likewise
		if string(want) != string(got) {
			lines = append(lines, fmt.Sprintf("%s\n  sent     %s\n  received %s", name, want, got))
		}
	}
	return lines
}

// crossing is a link with kds at one end, and Kuma at the other.
type crossing struct {
	from, to *testbed.ControlPlane
	write    func(*api.Resource) error
}

func writeToKDS(plane *testbed.ControlPlane) func(*api.Resource) error {
	return func(r *api.Resource) error {
		_, err := plane.Client.Apply(context.Background(), []*api.Resource{r}, client.ApplyOptions{AllowUnenforced: true})
		return err
	}
}

var _ = DescribeTable("the corpus crosses KDS unchanged", func(origin api.Origin, kumaIsGlobal bool) {
	if os.Getenv("KDS_CORPUS") == "" {
		Skip("KDS_CORPUS is not set")
	}
	var (
		theirs *kuma
		ours   *testbed.ControlPlane
	)
	if kumaIsGlobal {
		theirs = kumaGlobal()
		ours = ourZone("east", plaintext(theirs.ControlPlane))
	} else {
		ours = bed.Global("--insecure")
		theirs = kumaZone("east", plaintext(ours))
		theirs.awaitDefaults()
	}
	link := crossing{from: ours, to: theirs.ControlPlane, write: writeToKDS(ours)}
	if kumaIsGlobal == (origin == api.OriginGlobal) {
		link.from, link.to, link.write = link.to, link.from, theirs.put
	}

	written := corpusFor(origin)
	if link.from == ours {
		// A kds zone refuses these.
		written = slices.DeleteFunc(written, func(r *api.Resource) bool {
			dataplane, _ := r.Spec.(*meshpb.Dataplane)
			return dataplane.GetNetworking().GetTransparentProxying() != nil
		})
	}
	AddReportEntry("files", len(written))
	var refusals []string
	for _, r := range written {
		if err := link.write(r); err != nil {
			refusals = append(refusals, fmt.Sprintf("%s: %v", r.Key, err))
		}
	}
	Expect(refusals).To(BeEmpty())
	Expect(rawSpecs(link.from, written)).To(HaveLen(len(written)))
	Eventually(func() []string {
		return differences(rawSpecs(link.from, written), rawSpecs(link.to, written))
	}).WithPolling(time.Second).Should(BeEmpty())
	awaitState(ours, "east", rest.Synced)
	Expect(ours.Link("east").Notes).NotTo(ContainElement(ContainSubstring("a field of a later release")))
},
	Entry("from a kds global to a Kuma zone", api.OriginGlobal, false),
	Entry("from a Kuma zone to a kds global", api.OriginZone, false),
	Entry("from a Kuma global to a kds zone", api.OriginGlobal, true),
	Entry("from a kds zone to a Kuma global", api.OriginZone, true),
)
