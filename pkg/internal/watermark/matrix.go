package watermark

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

const cellsPerRow = 20

// MatrixQuery picks the rows of a matrix. What is empty narrows nothing, but
// without a Type the rows are what users write for many proxies: meshes, policies and shared services.
type MatrixQuery struct {
	Type       api.Type
	Mesh, Name string
	Limit      int
	// Keys, unless nil, are the rows in place of what the fields above pick.
	Keys []api.Key
	// Seen is the digest of an answer, to wait for another.
	Seen string
}

func (q MatrixQuery) takes(d *api.Descriptor) bool {
	if q.Type != "" {
		return d.Type == q.Type
	}
	return d.IsPolicy() || slices.Contains([]api.Type{api.MeshType, api.MeshExternalServiceType, api.MeshMultiZoneServiceType}, d.Type)
}

func (q MatrixQuery) pick(state store.Reader) (picked []*api.Resource) {
	for _, key := range q.Keys {
		if r := state.Get(key); r != nil {
			picked = append(picked, r)
		}
	}
	for _, d := range state.Types().All() {
		if q.Keys != nil || !q.takes(d) {
			continue
		}
		for r := range state.List(d.Type, "") {
			if (q.Mesh == "" || r.Mesh == q.Mesh || r.Key == api.Key{Type: api.MeshType, Name: q.Mesh}) && strings.Contains(r.DisplayName(), q.Name) {
				picked = append(picked, r)
			}
		}
	}
	return picked
}

// tabulate makes a row of each resource. Judge returns the zones that it has looked at; the others are done.
func (q MatrixQuery) tabulate(state store.Snapshot, here string, zones int, judge func(*subject) []verdict) rest.Matrix {
	matrix := rest.Matrix{Zones: zones, Rows: []rest.MatrixRow{}}
	for _, r := range q.pick(state) {
		found, _ := find(state, r.Key)
		s := newSubject(found.written)
		s.add(found, here)
		row := rest.MatrixRow{Key: r.Key, DisplayName: r.DisplayName(), Zone: progress.CauseOf(r, here).Zone, Revision: found.written, State: rest.Synced, Done: zones}
		addCells(&row, judge(s))
		matrix.Rows = append(matrix.Rows, row)
	}
	slices.SortFunc(matrix.Rows, func(a, b rest.MatrixRow) int { return cmp.Or(severity(b.State)-severity(a.State), a.Compare(b.Key)) })
	matrix.Total, matrix.Rows = len(matrix.Rows), matrix.Rows[:min(len(matrix.Rows), q.Limit)]
	matrix.Digest = digest(matrix)
	matrix.Revision = state.Cursor().Revision
	return matrix
}

func addCells(row *rest.MatrixRow, verdicts []verdict) {
	for _, v := range verdicts {
		if v.State.IsDone() {
			continue
		}
		if row.Counts == nil {
			row.Counts = map[rest.State]int{}
		}
		row.Counts[v.State]++
		row.State, row.Done = worse(row.State, v.State), row.Done-1
		row.Cells = append(row.Cells, rest.MatrixCell{Zone: v.Zone, State: v.State, Behind: v.countBehind()})
	}
	slices.SortFunc(row.Cells, func(a, b rest.MatrixCell) int {
		return cmp.Or(severity(b.State)-severity(a.State), cmp.Compare(a.Zone, b.Zone))
	})
	row.Cells = slices.Clone(row.Cells[:min(len(row.Cells), cellsPerRow)])
}
