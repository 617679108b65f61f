package httpapi_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/httpapi"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store/memory"
)

// bench is an API on which each measurement gets a mesh of its own.
type bench struct {
	httpapi.Config
	handler http.Handler
	meshes  int
}

func newBench(dir string) *bench {
	config, handler := newAPI(filepath.Join(dir, "audit.log"))
	config.Writer.Zone, config.Writer.Alone = "east", true
	return &bench{Config: config, handler: handler}
}

// workload prepares work of a size.
type workload func(b *bench, size int) (run func())

// repeat numbers the copies of a part, in the place of #.
func repeat(size int, part, separator string) string {
	parts := make([]string, size)
	for i := range parts {
		parts[i] = strings.ReplaceAll(part, "#", strconv.Itoa(i+1))
	}
	return strings.Join(parts, separator)
}

// applying posts a frame with copies of a part in the place of the three dots.
func applying(status int, frame, part, separator string) workload {
	return func(b *bench, size int) func() {
		b.meshes++
		mesh := fmt.Sprint("mesh-", b.meshes)
		fixture.Put(b.Store, "{type: Mesh, name: "+mesh+"}")
		Expect(send(b.handler, "POST /_apply", policy(mesh))).To(HaveHTTPStatus(http.StatusOK), "so that no earlier write is left to catch up with")
		body := strings.ReplaceAll(strings.Replace(frame, "...", repeat(size, part, separator), 1), "MESH", mesh)
		return func() { Expect(send(b.handler, "POST /_apply", body)).To(HaveHTTPStatus(status)) }
	}
}

const (
	jsonPolicy = `{"type": "MeshTimeout", "mesh": "MESH", "name": "p#", "spec": {"to": [{"targetRef": {"kind": "Mesh"}, "default": {"idleTimeout": "#s"}}]}}`
	yamlPolicy = "type: MeshTimeout\nmesh: MESH\nname: p#\nspec:\n  to:\n  - targetRef: {kind: Mesh}\n    default: {idleTimeout: 1s}\n"
)

func syncing(_ *bench, size int) func() {
	types := api.NewTypes()
	global, zone := memory.New(types), memory.New(types)
	writer := &writes.Writer{Store: global}
	Expect(writer.Seed(context.Background())).To(Succeed())
	_, _, err := writer.Apply(context.Background(), fixture.Parse(strings.ReplaceAll(repeat(size, jsonPolicy, "\n"), "MESH", "default")), writes.Options{})
	Expect(err).NotTo(HaveOccurred())
	return func() {
		generator := reconcile.NewSnapshotGenerator(global, reconcile.GlobalProvidedFilter, reconcile.GlobalResourceMapper(types))
		batch := reconcile.Batch{First: true, Types: []api.Type{api.MeshType, api.MeshTimeoutType}, Peer: reconcile.Peer{Name: reconcile.GlobalPeer, Features: features.Supported()}}
		batch.Delta = reconcile.NewReconciler(generator, reconcile.Peer{Name: "east", Features: features.Supported()}, batch.Types).Start(nil)
		Expect(len(batch.Items)).To(BeNumerically(">", size))
		Expect(reconcile.ZoneSyncCallback(zone)(context.Background(), batch)).To(Succeed())
	}
}

// growth is one way in which an input can be large. Usual is the size that the benchmark starts from.
type growth struct {
	name  string
	usual int
	workload
}

func growths() []growth {
	const ok, invalid = http.StatusOK, http.StatusBadRequest
	return []growth{
		{"YAML documents", 500, applying(ok, "...", yamlPolicy, "---\n")},
		{"JSON resources", 500, applying(ok, "[...]", jsonPolicy, ",")},
		{"Dataplanes that call each other", 500, applying(ok, "[...]", `{"type": "Dataplane", "mesh": "MESH", "name": "d#", "networking": {"address": "10.0.0.1",
			"inbound": [{"port": 80, "tags": {"kuma.io/service": "s#"}}], "outbound": [{"port": 81, "tags": {"kuma.io/service": "s#0"}}]}}`, ",")},
		{"EnvoyConfigs", 200, applying(ok, "[...]", `{"type": "EnvoyConfig", "mesh": "MESH", "name": "e#", "spec": {
			"targetRef": {"kind": "Dataplane", "labels": {"tier": "edge", "app": "a#"}}, "clusters": [{"name": "c", "type": "STRICT_DNS"}]}}`, ",")},
		{"clusters of one EnvoyConfig", 500, applying(ok, `{"type": "EnvoyConfig", "mesh": "MESH", "name": "e", "spec": {"targetRef": {"kind": "Mesh"}, "clusters": [...]}}`,
			`{"name": "c#", "type": "STRICT_DNS"}`, ",")},
		{"rules of one route", 500, applying(ok, `{"type": "MeshHTTPRoute", "mesh": "MESH", "name": "r", "spec": {"to": [{"targetRef": {"kind": "MeshService", "name": "a"}, "rules": [...]}]}}`,
			`{"matches": [{"path": {"type": "Exact", "value": "/#"}}], "default": {"backendRefs": [{"kind": "MeshService", "name": "b#", "port": 80}]}}`, ",")},
		{"outbounds of one Dataplane", 500, applying(ok, `{"type": "Dataplane", "mesh": "MESH", "name": "d", "networking": {"address": "10.0.0.1", "outbound": [...]}}`,
			`{"port": #, "tags": {"kuma.io/service": "s#"}}`, ",")},
		{"labels in JSON", 900, applying(ok, strings.Replace(strings.ReplaceAll(jsonPolicy, "#", "1"), "{", `{"labels": {...}, `, 1), `"k#": "v"`, ",")},
		{"items in YAML", 240, applying(ok, "type: Dataplane\nmesh: MESH\nname: d\nnetworking:\n  address: 10.0.0.1\n  outbound:\n...",
			"  - port: #\n    tags: {kuma.io/service: s}", "\n")},
		{"unknown fields", 2000, applying(invalid, `{"type": "Mesh", "name": "m", ...}`, `"field#": 1`, ",")},
		{"invalid values", 2000, applying(invalid, `{"type": "Mesh", "name": "m", "labels": {...}}`, `"k#": "-"`, ",")},
		{"resources that the write refuses", 500, applying(http.StatusNotFound, "[...]", strings.Replace(jsonPolicy, "MESH", "absent", 1), ",")},
		{"KDS items", 500, syncing},
	}
}

func (b *bench) measure(work workload, size int) (seconds, bytes float64) {
	run := work(b, size)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := time.Now()
	run()
	seconds = time.Since(start).Seconds()
	runtime.ReadMemStats(&after)
	return seconds, float64(after.TotalAlloc - before.TotalAlloc)
}

var _ = Describe("Ten times the input", Ordered, ContinueOnFailure, func() {
	var b *bench
	BeforeAll(func() {
		b = newBench(GinkgoT().TempDir())
		DeferCleanup(b.Audit.Close)
	})
	for _, g := range growths() {
		It("allocates about ten times as much for "+g.name, func() {
			b.measure(g.workload, 1) // fills the caches of types
			_, small := b.measure(g.workload, g.usual/10)
			_, large := b.measure(g.workload, g.usual)
			AddReportEntry("ratio", large/small, ReportEntryVisibilityFailureOrVerbose)
			Expect(large / small).To(BeNumerically("<", 14))
		})
	}
})

// BenchmarkGrowth reports how many times the time and the allocated bytes grow from the usual size to ten times that.
// The sizes take turns, and the best time of each counts.
func BenchmarkGrowth(b *testing.B) {
	RegisterTestingT(b)
	// The YAML library is quadratic in the keys of one object, which is why a document has a limit on them.
	keys := growth{"labels in YAML", 900, applying(http.StatusOK, strings.ReplaceAll(yamlPolicy, "#", "1")+"labels:\n...", "  k#: v", "\n")}
	for _, g := range append(growths(), keys) {
		b.Run(g.name, func(b *testing.B) {
			server := newBench(b.TempDir())
			var seconds, bytes [2][]float64
			for b.Loop() {
				for i, size := range []int{g.usual, 10 * g.usual} {
					taken, allocated := server.measure(g.workload, size)
					seconds[i], bytes[i] = append(seconds[i], taken), append(bytes[i], allocated)
				}
			}
			Expect(server.Audit.Close()).To(Succeed())
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1000*slices.Min(seconds[0]), "usual-ms")
			b.ReportMetric(slices.Min(seconds[1])/slices.Min(seconds[0]), "times-the-time")
			b.ReportMetric(slices.Min(bytes[1])/slices.Min(bytes[0]), "times-the-bytes")
		})
	}
}
