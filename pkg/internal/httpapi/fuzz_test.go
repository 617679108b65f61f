package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/internal/selector"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
)

// FuzzSelector holds that a selector is refused or taken whole, and that it means the same to kdsctl,
// a list, pruning, a RolloutPlan and the labels that address zones.
func FuzzSelector(f *testing.F) {
	for _, seed := range []string{"a=1", "a=1,b=2", " a == 1, x.y/z=v", "b=", "a=1,a=2", "a!=1", "a in (1)", "a=1;b=2", "a=%", "a]=1", "=", "", ",a=1"} {
		f.Add(seed)
	}
	RegisterTestingT(f)
	config, handler := newAPI(filepath.Join(f.TempDir(), "audit.log"))
	f.Cleanup(func() { Expect(config.Audit.Close()).To(Succeed()) })
	// A name stands for a Zone and a policy with the same labels.
	population := map[string][]string{"none": nil, "one": {"a=1"}, "other": {"a=2"}, "both": {"a=1", "b=2"}, "blank": {"b="}, "long": {"a=1", "x.y/z=v"}}
	fixture.Put(config.Store, "{type: Mesh, name: default}")
	for name, pairs := range population {
		var labels string
		for _, pair := range pairs {
			labels += strings.Replace(pair, "=", `: "`, 1) + `", `
		}
		fixture.Put(config.Store, fmt.Sprintf("{type: Zone, name: %s, labels: {%s}}", name, labels), labelled(name, labels))
	}
	state, written := config.Store.Snapshot(), fixture.Parse(labelled("addressed", ""))[0]
	pick := func(selects func(name string) bool) (names []string) {
		for name := range population {
			if selects(name) {
				names = append(names, name)
			}
		}
		return names
	}

	f.Fuzz(func(t *testing.T, text string) {
		g, terms := NewWithT(t), strings.Split(text, ",")
		labels, err := selector.Parse(terms)
		prune := "POST /_preview?diff=true&" + url.Values{"prune": terms}.Encode()
		if err != nil {
			g.Expect(send(handler, prune, labelled("kept", ""))).To(HaveHTTPStatus(http.StatusBadRequest))
			return
		}
		g.Expect(labels).To(HaveLen(len(terms)))
		var pairs []string
		for _, term := range terms {
			pairs = append(pairs, strings.Replace(strings.Join(strings.Fields(term), ""), "==", "=", 1))
		}
		if strings.Contains(text, "kuma.io/") {
			return // the population has such labels besides its own
		}
		wanted := pick(func(name string) bool {
			return !slices.ContainsFunc(pairs, func(pair string) bool { return !slices.Contains(population[name], pair) })
		})

		filters, addressed, own := url.Values{}, written.Clone(), ""
		for key, value := range labels {
			filters.Set("filter[labels."+key+"]", value)
			addressed.Labels[api.ToZonesWithLabelPrefix+key] = value
			own += fmt.Sprintf("%q: %q, ", key, value)
		}
		var listed struct{ Items []api.Key }
		g.Expect(json.Unmarshal(send(handler, "GET /zones?"+filters.Encode(), "").Body.Bytes(), &listed)).To(Succeed())
		g.Expect(pick(func(name string) bool {
			return slices.Contains(listed.Items, api.Key{Type: api.ZoneType, Name: name})
		})).To(ConsistOf(wanted), "a list")
		g.Expect(pick(func(name string) bool {
			return audience.WithheldBecause(state, name, features.Supported(), addressed) == ""
		})).To(ConsistOf(wanted), "addressing")
		g.Expect(pick(func(name string) bool {
			return (&api.ChangeSelector{Labels: labels}).Selects(state.Get(api.Key{Type: api.ZoneType, Name: name}))
		})).To(ConsistOf(wanted), "a RolloutPlan")
		g.Expect(pick(func(name string) bool {
			return api.Wave{ZoneLabels: labels}.Selects(name, state.Get(api.Key{Type: api.ZoneType, Name: name}).Labels)
		})).To(ConsistOf(wanted), "a wave")

		// The request is refused if no resource can have these labels, and then none has them.
		var preview rest.Preview
		g.Expect(json.Unmarshal(send(handler, prune, labelled("kept", own)).Body.Bytes(), &preview)).To(Succeed())
		g.Expect(pick(func(name string) bool {
			return slices.ContainsFunc(preview.Results, func(r rest.Result) bool { return r.Name == name && r.Outcome == "pruned" })
		})).To(ConsistOf(wanted), "pruning")
	})
}

func labelled(name, labels string) string {
	return strings.Replace(policy("default"), "name: slow", "name: "+name+", labels: {"+labels+"}", 1)
}
