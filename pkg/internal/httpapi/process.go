package httpapi

import (
	"context"
	"net/http"
	"os"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/buildinfo"
	"github.com/kds-mesh/kds/pkg/internal/dashboard"
)

type none struct{}

// whoAmI is the answer of /who-am-i.
type whoAmI struct {
	Name   string   `json:"name"`
	Groups []string `json:"groups"`
}

func (s *server) addProcessRoutes() {
	// The API listens only once the store is loaded, so to answer is to be ready.
	ok := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	s.handle(route{path: "/ready", summary: "Answers 200 once the store is loaded and every port is open", access: public}, ok)
	s.handle(route{path: "/healthy", summary: "Answers 200 while the process runs", access: public}, ok)
	s.handle(route{path: "/metrics", summary: "Prometheus metrics", access: reader}, promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{}))
	s.handle(route{path: "/", summary: "The product and its version", access: public},
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, s.index()) }))

	register(s, route{method: http.MethodGet, path: "/_process", summary: "Whether this is a global or a zone", access: reader},
		func(context.Context, *none) (*body[rest.Process], error) {
			process := s.Role.Process()
			process.Revision = s.Store.Snapshot().Cursor().Revision
			return &body[rest.Process]{process}, nil
		})
	register(s, route{method: http.MethodGet, path: "/who-am-i", summary: "The caller's name and role", access: reader},
		func(ctx context.Context, _ *none) (*body[whoAmI], error) {
			return &body[whoAmI]{whoAmI{callerOf(ctx).Name, []string{string(callerOf(ctx).Role)}}}, nil
		})
	register(s, route{method: http.MethodGet, path: "/_resources", summary: "The types and their paths", access: reader},
		func(context.Context, *none) (*body[typeList], error) { return &body[typeList]{s.typeList()}, nil })
}

// handle declares a GET route that needs nothing of the framework.
func (s *server) handle(r route, handler http.Handler) {
	r.method = http.MethodGet
	pattern := "GET " + r.path
	if strings.HasSuffix(pattern, "/") {
		pattern += "{$}"
	}
	s.access[pattern] = r.access
	s.mux.Handle(pattern, handler)
	operation := s.operation(r)
	operation.Responses["200"] = &huma.Response{Description: "OK"}
	s.huma.OpenAPI().AddOperation(&operation)
}

func (s *server) index() rest.Index {
	index := rest.Index{Product: "kds", Version: buildinfo.Version(), InstanceID: s.InstanceID, GUI: dashboard.Path}
	index.Hostname, _ = os.Hostname() // empty if unknown
	if id := s.Store.Snapshot().Get(api.Key{Type: api.ConfigType, Name: api.ClusterIDName}); id != nil {
		index.ClusterID = id.Spec.(*systempb.Config).GetConfig()
	}
	return index
}
