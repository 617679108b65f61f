package gauges_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/gauges"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestGauges(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "gauges")
}

// globalOf returns the metrics of a global at revision 1.
func globalOf(g Gomega, links map[string]mux.Status) *prometheus.Registry {
	zones, registry := memory.New(api.NewTypes()), prometheus.NewPedanticRegistry()
	g.Expect(zones.Update(context.Background(), func(tx store.Tx) error {
		for name := range links {
			if _, err := tx.Put(&api.Resource{Key: api.Key{Type: api.ZoneType, Name: name}, Spec: &systempb.Zone{}}); err != nil {
				return err
			}
		}
		return nil
	})).To(BeEquivalentTo(1))
	gauges.ExportGlobal(registry, zones, func(zone string) (mux.Status, bool) { return links[zone], true })
	return registry
}

func rejecting(name string, count int) mux.Exception {
	return mux.Exception{Key: api.Key{Type: api.DataplaneType, Mesh: "default", Name: name}, State: rest.Rejected, Count: count}
}

func synced(exceptions ...mux.Exception) mux.Status {
	return mux.Status{Connected: true, Synced: true, Received: true, Acknowledged: 1, Watermark: mux.Watermark{Exceptions: exceptions}}
}

var _ = Describe("a global's gauges", func() {
	It("count each proxy once, those past the named ones too, and none of a zone that is away", func() {
		away := synced(rejecting("web", 0))
		away.Connected = false
		phase := mux.Exception{Key: api.Key{Type: api.MeshType, Name: "default"}, State: rest.Pending}
		families, err := globalOf(Default, map[string]mux.Status{
			"east": synced(rejecting("web", 0), rejecting("web", 0), rejecting("", 7), phase), "west": synced(rejecting("web", 0)), "north": away,
		}).Gather()
		Expect(err).NotTo(HaveOccurred())
		var text strings.Builder
		for _, family := range families {
			Expect(expfmt.MetricFamilyToText(&text, family)).Error().NotTo(HaveOccurred())
		}
		Expect(strings.Split(text.String(), "\n")).To(ContainElements(
			`kds_proxies_behind{state="rejected"} 9`, `kds_proxies_behind{state="pending"} 0`, `kds_oldest_pending_revision 0`,
			`kds_zones{enabled="true",state="synced"} 2`, `kds_zones{enabled="true",state="offline"} 1`))
	})
})

// BenchmarkScrape has 1,000 zones, in which all of 5,000 proxies reject.
func BenchmarkScrape(b *testing.B) {
	links := map[string]mux.Status{}
	for i := range 1000 {
		links[fmt.Sprint("zone-", i)] = synced(rejecting("a", 0), rejecting("b", 0), rejecting("c", 0), rejecting("d", 0), rejecting("e", 0))
	}
	g := NewWithT(b)
	registry := globalOf(g, links)
	for b.Loop() {
		g.Expect(registry.Gather()).NotTo(BeEmpty())
	}
}
