package access_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/legacy"
)

// row is a line of testdata/routes.txt.
type row struct {
	port, route, needs string
	// answers are by "global" and "zone".
	answers map[string][]string
	request string
}

type table []row

func readTable() (rows table) {
	GinkgoHelper()
	text, err := os.ReadFile("testdata/routes.txt")
	Expect(err).NotTo(HaveOccurred())
	for line := range strings.Lines(string(text)) {
		if line == "\n" || line[0] == '#' {
			continue
		}
		cells := strings.Split(line, "|")
		Expect(cells).To(HaveLen(6), line)
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		rows = append(rows, row{cells[0], cells[1], cells[2], map[string][]string{"global": strings.Fields(cells[3]), "zone": strings.Fields(cells[4])}, cells[5]})
	}
	return rows
}

// route is one that a process has registered.
type route struct {
	Port    string
	Pattern string `json:"route"`
}

// routesIn reads a process's log at the level debug.
func routesIn(log string) (routes []route) {
	GinkgoHelper()
	for line := range strings.Lines(log) {
		if strings.Contains(line, `"msg":"serving a route"`) && strings.HasSuffix(line, "\n") {
			var r route
			Expect(json.Unmarshal([]byte(line), &r)).To(Succeed())
			routes = append(routes, r)
		}
	}
	return routes
}

// plural is the segment of the path that may name a type.
func (r route) plural() string {
	_, path, _ := strings.Cut(strings.Replace(r.Pattern, " /meshes/{mesh}/", " /", 1), " /")
	plural, _, _ := strings.Cut(path, "/")
	return plural
}

func (r route) descriptor(types *api.Types) *api.Descriptor {
	for _, d := range types.All() {
		if plural := r.plural(); plural != "" && (plural == d.Plural || plural == d.PluralAlias) {
			return d
		}
	}
	return nil
}

// spellings are the pattern and then those that stand for it.
func (r route) spellings(types *api.Types) []string {
	var families []string
	if d := r.descriptor(types); d != nil {
		if families = []string{"TYPES"}; isProxy(d) {
			families = append(families, "PROXIES")
		}
	} else if slices.ContainsFunc(legacy.RetiredTypes(), func(t legacy.RetiredType) bool { return t.Plural != "" && t.Plural == r.plural() }) {
		families = []string{"RETIRED"}
	}
	spellings := []string{r.Pattern}
	for _, family := range families {
		before, after, _ := strings.Cut(r.Pattern, "/"+r.plural())
		spellings = append(spellings, before+"/"+family+after)
	}
	return spellings
}

func isProxy(d *api.Descriptor) bool {
	_, is := api.ProxyKindOf(d.Type)
	return is
}

// assign gives each row the routes of a process that it stands for, and returns those that have none.
func (t table) assign(role string, routes []route) (byRow [][]route, unlisted []route) {
	byRow = make([][]route, len(t))
	types := api.NewTypes()
	for _, r := range routes {
		i := -1
		for _, spelling := range r.spellings(types) {
			if i < 0 {
				i = slices.IndexFunc(t, func(row row) bool { return row.port == r.Port && row.route == spelling && row.answers[role][0] != "-" })
			}
		}
		if i < 0 {
			unlisted = append(unlisted, r)
		} else {
			byRow[i] = append(byRow[i], r)
		}
	}
	return byRow, unlisted
}
