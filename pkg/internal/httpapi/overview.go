package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/masked"
)

const adminTimeout = 30 * time.Second

// overview is a resource beside its insight, which kumactl inspect reads.
type overview struct {
	typ, insight api.Type
	// field holds the spec, and field + "Insight" the insight.
	field string
}

func (s *server) addOverviewRoutes() {
	for _, o := range []overview{
		{api.ZoneType, api.ZoneInsightType, "zone"},
		{api.DataplaneType, api.DataplaneInsightType, "dataplane"},
		{api.ZoneIngressType, api.ZoneIngressInsightType, "zoneIngress"},
		{api.ZoneEgressType, api.ZoneEgressInsightType, "zoneEgress"},
	} {
		d := s.types.Get(o.typ)
		for _, plural := range plurals(d) {
			s.addOverview(o, d, plural)
			if o.typ != api.ZoneType {
				s.addAdminRoutes(d, collectionPath(plural, d.MeshScoped)+"/{name}/")
			}
		}
	}
}

func (s *server) addOverview(o overview, d *api.Descriptor, plural string) {
	collection, summary := collectionPath(plural, d.MeshScoped), string(d.Type)+" with its insight"
	marshal := func(r *api.Resource) ([]byte, error) { return s.marshalOverview(o, r) }
	list := func(ctx context.Context, in *listInput) (*body[rest.List], error) { return s.list(ctx, d, in, marshal) }
	register(s, route{method: http.MethodGet, path: collection + "/_overview", summary: "List each " + summary, access: reader}, list)
	if d.MeshScoped {
		register(s, route{method: http.MethodGet, path: "/" + plural + "/_overview", summary: "List each " + summary + ", in all meshes", access: reader}, list)
	}
	register(s, route{method: http.MethodGet, path: collection + "/{name}/_overview", summary: "Read a " + summary, access: reader},
		func(ctx context.Context, in *struct{ Place }) (*body[json.RawMessage], error) {
			resource, err := s.find(ctx, d, in.key(d))
			if err != nil {
				return nil, err
			}
			form, err := marshal(resource)
			return &body[json.RawMessage]{form}, err
		})
}

func (s *server) marshalOverview(o overview, r *api.Resource) ([]byte, error) {
	d, head := s.types.Get(o.typ), *r
	head.Type, head.Spec = o.typ+"Overview", d.NewSpec()
	text, err := d.Marshal(&head)
	if err != nil {
		return nil, err
	}
	var form map[string]json.RawMessage
	if err := json.Unmarshal(text, &form); err != nil {
		return nil, err
	}
	if form[o.field], err = api.MarshalSpec(r.Spec); err != nil {
		return nil, err
	}
	if insight := s.Store.Status().Snapshot().Get(api.Key{Type: o.insight, Mesh: r.Mesh, Name: r.Name}); insight != nil {
		if form[o.field+"Insight"], err = api.MarshalSpec(s.Role.CurrentInsight(insight).Spec); err != nil {
			return nil, err
		}
	}
	return json.Marshal(form)
}

type adminInput struct {
	Place
	IncludeEndpoints bool   `doc:"For xds: include the endpoints"                 query:"include_eds"`
	Format           string `doc:"For stats and clusters" enum:"text,json"        query:"format"`
	UsedOnly         bool   `doc:"For stats: leave out those that never changed"  query:"usedonly"`
}

func (s *server) addAdminRoutes(d *api.Descriptor, prefix string) {
	for _, output := range []mux.AdminOutput{mux.ConfigDump, mux.Stats, mux.Clusters} {
		register(s, route{method: http.MethodGet, path: prefix + string(output), summary: "Fetch " + string(output) + " from the proxy's admin port", access: reader},
			func(ctx context.Context, in *adminInput) (*raw, error) {
				if _, err := s.find(ctx, d, in.key(d)); err != nil {
					return nil, err
				}
				ctx, cancel := context.WithTimeout(ctx, adminTimeout)
				defer cancel()
				query := mux.AdminQuery{Proxy: in.key(d), Output: output, IncludeEndpoints: in.IncludeEndpoints, JSON: in.Format == "json", UsedOnly: in.UsedOnly}
				content, err := s.Role.AdminOutput(ctx, query)
				if err != nil {
					return nil, failure(http.StatusBadGateway, "%v", err)
				}
				// A Kuma zone hides only what Envoy does.
				if content = masked.AdminOutput(output, content); output == mux.ConfigDump || query.JSON {
					return &raw{jsonType, content}, nil
				}
				return &raw{"text/plain; charset=utf-8", content}, nil
			})
	}
}
