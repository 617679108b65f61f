package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/inspect"
	"github.com/kds-mesh/kds/store"
)

type detailInput struct {
	Type      string `enum:"Dataplane,ZoneIngress,ZoneEgress"                 path:"type"`
	Name      string `doc:"As stored here or, with zone, as its zone has it"  path:"name"`
	Mesh      string `doc:"That of a Dataplane; default if absent"            query:"mesh"`
	Zone      string `query:"zone"`
	AboutType string `doc:"With aboutName: a resource whose effect is wanted" query:"aboutType"`
	AboutMesh string `query:"aboutMesh"`
	AboutName string `query:"aboutName"`
}

func (s *server) addInspectionRoutes() {
	register(s, route{method: http.MethodPost, path: "/_preview", access: writer, reads: anyResources,
		summary: "Say what /_apply would do, and to which zones and proxies"}, s.preview)
	register(s, route{method: http.MethodGet, path: "/_watch", access: reader, summary: "Wait for changes since a cursor"}, s.watch)
	register(s, route{method: http.MethodGet, path: "/_proxies/{type}/{name}/detail", access: reader,
		summary: "A proxy's state per xDS type, its policies, and which of them set each field"}, s.proxyDetail)
	register(s, route{method: http.MethodGet, path: "/_concerned", access: reader, summary: "The proxies that a resource has a bearing on"}, s.concerned)
}

func (s *server) source() inspect.Source {
	source := inspect.Source{State: s.Store.Snapshot(), Zone: s.Role.Process().Zone, Features: map[string][]string{}, Pins: map[string][]rest.Pin{}}
	for _, link := range s.Role.Links() {
		source.Features[link.Zone], source.Pins[link.Zone] = link.Features, link.Pins
	}
	return source
}

func (s *server) stored(state store.Reader, in ResourceQuery) (*api.Resource, error) {
	key, err := s.keyOf(in)
	if err != nil {
		return nil, err
	}
	if r := state.Get(key); r != nil {
		return r, nil
	}
	return nil, failure(http.StatusNotFound, "%.600s not found", key)
}

func (s *server) concerned(ctx context.Context, in *ResourceQuery) (*body[rest.Concerned], error) {
	source := s.source()
	r, err := s.stored(source.State, *in)
	if err != nil {
		return nil, err
	}
	found, err := source.Concerned(ctx, r)
	return &body[rest.Concerned]{found}, err
}

func (s *server) proxyDetail(ctx context.Context, in *detailInput) (*body[rest.ProxyDetail], error) {
	state := s.Store.Snapshot()
	kind, _ := api.ProxyKindOf(api.Type(in.Type))
	key, _ := api.ProxyKey(kind.Word, cmp.Or(in.Mesh, api.DefaultMesh), in.Name)
	proxy := state.Get(key)
	if proxy == nil {
		proxy = inspect.Find(state, rest.Cause{Key: key, Zone: in.Zone})
	}
	if proxy == nil {
		return nil, failure(http.StatusNotFound, "%.600s not found", key)
	}
	var question inspect.Question
	if in.AboutName != "" {
		about, err := s.stored(state, ResourceQuery{Type: in.AboutType, Mesh: in.AboutMesh, Name: in.AboutName})
		if err != nil {
			return nil, err
		}
		question.About = inspect.NameOf(about)
	}
	detail, err := s.askZone(ctx, proxy.Key, question)
	if err == nil {
		return &body[rest.ProxyDetail]{detail}, nil
	}
	if s.Role.Process().Mode == api.OriginZone {
		return nil, failure(http.StatusBadRequest, "%v", err)
	}
	detail = s.source().Estimate(inspect.NameOf(proxy), question)
	detail.Proxy, detail.Estimated = insight.Proxy(s.Store, proxy), err.Error()
	detail.State = rest.Unknown
	return &body[rest.ProxyDetail]{detail}, nil
}

func (s *server) askZone(ctx context.Context, proxy api.Key, question inspect.Question) (rest.ProxyDetail, error) {
	var detail rest.ProxyDetail
	text, err := json.Marshal(question)
	if err != nil {
		return detail, err
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout/2) // the estimate must still reach the caller in time
	defer cancel()
	answer, err := s.Role.AdminOutput(ctx, mux.AdminQuery{Proxy: proxy, Output: mux.ConfigDump, Question: text})
	if err == nil && (json.Unmarshal(answer, &detail) != nil || detail.Name == "") {
		err = errors.New("its zone does not say what a proxy has acknowledged, as only kds zones do")
	}
	return detail, err
}
