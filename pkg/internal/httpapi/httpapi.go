// Package httpapi is the REST API of a global or a zone: Kuma's routes for
// resources, and kds's own under paths that start with an underscore.
//
// Every route is declared with the access that it needs, and the routes of a type
// follow from its descriptor.
package httpapi

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/buildinfo"
	"github.com/kds-mesh/kds/internal/routes"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/references"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
)

// Role is what differs between the API of a global and that of a zone.
type Role interface {
	Process() rest.Process
	// Changed returns channels, or nil, that are closed when a link or a proxy may have changed.
	Changed() (links, proxies <-chan struct{})
	Links() []rest.Link
	// Link adds what did not get across.
	Link(zone string) (link rest.Link, found bool)
	Adopt(ctx context.Context, zone string) error
	Proxies(mesh string) []rest.Proxy
	// AwaitProxy waits until a proxy has acknowledged or rejected a revision, or ctx ends. An unknown one has no name.
	AwaitProxy(ctx context.Context, proxy api.Key, revision api.Revision) (rest.Proxy, error)
	// ProxiesBehind waits until no proxy is behind a revision, or ctx ends.
	ProxiesBehind(ctx context.Context, revision api.Revision) ([]rest.Proxy, error)
	Tracker() Tracker
	// AdminOutput takes the proxy by the key that it is stored under here.
	AdminOutput(ctx context.Context, query mux.AdminQuery) ([]byte, error)
	// Join returns what a zone needs to connect, less its name and token.
	Join(globalURL string) (auth.Join, error)
	// CurrentInsight brings a stored insight up to date with what is known now.
	CurrentInsight(stored *api.Resource) *api.Resource
}

// Config sets up the API.
type Config struct {
	Role    Role
	Store   store.Store
	Writer  *writes.Writer
	Keyring *auth.Keyring
	Audit   *auth.Audit
	// CA is the PEM of the process's own authority.
	CA []byte
	// TrustLoopback makes an admin of whoever calls from this machine without a token.
	TrustLoopback bool
	// IsStale runs before each request, and reports whether the store may lack what other replicas have written. It may be nil.
	IsStale func(*http.Request) bool
	// Profiles turns on /debug/pprof/.
	Profiles   bool
	InstanceID string
	Metrics    prometheus.Gatherer
	Logger     *slog.Logger
}

type server struct {
	Config
	types      *api.Types
	mux        *routes.Mux
	huma       huma.API
	references *references.Checker
	// access holds what each pattern of mux needs. A pattern that is not in it takes an admin.
	access map[string]access
}

// New returns the API's handler.
func New(config Config) (http.Handler, error) {
	s := &server{Config: config, types: config.Store.Snapshot().Types(), mux: routes.NewMux(config.Logger, "api"), access: map[string]access{}}
	s.references = references.NewChecker(config.Store)
	description := huma.DefaultConfig("kds", buildinfo.Version())
	// The documentation page would load scripts from elsewhere, and the hooks add a field to every body.
	description.DocsPath, description.SchemasPath, description.CreateHooks = "", "", nil
	description.Transformers = []huma.Transformer{toKumaError}
	description.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer", BearerFormat: "JWT"}}
	s.huma = humago.New(s.mux, description)
	s.huma.UseMiddleware(func(ctx huma.Context, next func(huma.Context)) { next(kumaStatuses{ctx}) })
	for _, file := range []string{"/openapi.json", "/openapi.yaml", "/openapi-3.0.json", "/openapi-3.0.yaml"} {
		s.access["GET "+file] = reader
	}
	s.addProcessRoutes()
	s.addProfileRoutes()
	s.addDashboardRoutes()
	s.addStatusRoutes()
	s.addProgressRoutes()
	s.addMutualTLSRoutes()
	s.addTokenRoutes()
	s.addBackupRoute()
	s.addKumaTokenRoutes()
	s.addHistoryRoutes()
	s.addRolloutRoutes()
	s.addPinRoutes()
	s.addOverviewRoutes()
	s.addInspectionRoutes()
	return s, s.addResourceRoutes()
}

// route declares one operation.
type route struct {
	method, path, summary string
	access                access
	// reads and returns name the schemas of bodies that are handled as raw JSON.
	reads, returns string
	// query describes the parameters of a route that reads them itself.
	query []*huma.Param
}

// body is the output of an operation that answers with one value.
type body[T any] struct {
	Body T
}

// raw is the output of an operation that writes its own bytes.
type raw struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func register[In, Out any](s *server, r route, handler func(context.Context, *In) (*Out, error)) {
	s.access[r.method+" "+r.path] = r.access
	huma.Register(s.huma, s.operation(r), handler)
}
