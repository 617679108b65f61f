package httpapi

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
)

const maxWait = 5 * time.Minute

type linkInput struct {
	Zone string `path:"zone"`
}

type proxiesInput struct {
	Mesh string `doc:"Absent means all" query:"mesh"`
	Zone string `doc:"Absent means all" query:"zone"`
}

type behindInput struct {
	Revision uint64 `path:"revision"`
	Timeout  string `doc:"How long to wait, up to 5m; 0s if absent" query:"timeout"`
}

type proxyInput struct {
	Type     string `enum:"Dataplane,ZoneIngress,ZoneEgress" path:"type"`
	Name     string `path:"name"`
	Mesh     string `doc:"That of a Dataplane; default if absent" query:"mesh"`
	Revision uint64 `doc:"The revision to wait for" query:"revision"`
	Timeout  string `doc:"How long to wait, up to 5m; 0s if absent" query:"timeout"`
}

func items[T rest.Link | rest.Proxy | rest.Token](list []T) *body[rest.Items[T]] {
	return &body[rest.Items[T]]{rest.Items[T]{Items: append([]T{}, list...)}}
}

func (s *server) addStatusRoutes() {
	register(s, route{method: http.MethodGet, path: "/_links", summary: "The state of each zone's link", access: reader},
		func(context.Context, *none) (*body[rest.Items[rest.Link]], error) { return items(s.Role.Links()), nil })
	register(s, route{method: http.MethodGet, path: "/_links/{zone}", summary: "One link, and what did not get across it", access: reader}, s.link)
	register(s, route{method: http.MethodPost, path: "/_links/{zone}/adopt", summary: "Accept the deletions and overwrites that are held", access: admin}, s.adopt)
	register(s, route{method: http.MethodGet, path: "/_proxies", summary: "The state of each proxy", access: reader},
		func(_ context.Context, in *proxiesInput) (*body[rest.Items[rest.Proxy]], error) {
			elsewhere := func(p rest.Proxy) bool { return in.Zone != "" && p.Zone != in.Zone }
			return items(slices.DeleteFunc(s.Role.Proxies(in.Mesh), elsewhere)), s.checkMesh(in.Mesh)
		})
	register(s, route{method: http.MethodGet, path: "/_proxies/{type}/{name}", access: reader,
		summary: "Wait for one of a zone's proxies to acknowledge or reject a revision, and give its state"}, s.proxy)
	register(s, route{method: http.MethodGet, path: "/_revisions/{revision}/behind", access: reader,
		summary: "Wait for proxies to acknowledge a revision, and list those that have not. The global lists zones too"}, s.behind)
}

func (s *server) link(_ context.Context, in *linkInput) (*body[rest.Link], error) {
	link, found := s.Role.Link(in.Zone)
	if !found {
		return nil, failure(http.StatusNotFound, "there is no zone %.100q here", in.Zone)
	}
	return &body[rest.Link]{link}, nil
}

func (s *server) adopt(ctx context.Context, in *linkInput) (*body[rest.Written], error) {
	if _, err := s.link(ctx, in); err != nil {
		return nil, err
	}
	if err := s.Role.Adopt(ctx, in.Zone); err != nil {
		return nil, failure(http.StatusConflict, "%v", err)
	}
	s.Audit.Record(ctx, auth.EventWrite, callerOf(ctx).actor, slog.String("resource", "zone/"+in.Zone), slog.String("outcome", "adopted"))
	return &body[rest.Written]{}, nil
}

// checkWait reads the timeout of a wait for a revision.
func (s *server) checkWait(revision uint64, text string) (time.Duration, error) {
	timeout, err := time.ParseDuration(cmp.Or(text, "0s"))
	if err != nil || timeout < 0 || timeout > maxWait {
		return 0, failure(http.StatusBadRequest, "timeout must be a duration from 0s to %s", maxWait)
	}
	if head := s.Store.Snapshot().Cursor().Revision; api.Revision(revision) > head {
		return 0, failure(http.StatusNotFound, "the newest revision here is %d", head)
	}
	return timeout, nil
}

func (s *server) proxy(ctx context.Context, in *proxyInput) (*body[rest.Proxy], error) {
	timeout, err := s.checkWait(in.Revision, in.Timeout)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	kind, _ := api.ProxyKindOf(api.Type(in.Type))
	key, _ := api.ProxyKey(kind.Word, cmp.Or(in.Mesh, api.DefaultMesh), in.Name)
	proxy, err := s.Role.AwaitProxy(ctx, key, api.Revision(in.Revision))
	switch {
	case err != nil:
		return nil, failure(http.StatusBadRequest, "%v", err)
	case proxy.Name == "":
		return nil, failure(http.StatusNotFound, "%.600s is neither stored nor connected", key)
	}
	return &body[rest.Proxy]{proxy}, nil
}

func (s *server) behind(ctx context.Context, in *behindInput) (*body[rest.Items[rest.Proxy]], error) {
	timeout, err := s.checkWait(in.Revision, in.Timeout)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	proxies, err := s.Role.ProxiesBehind(ctx, api.Revision(in.Revision))
	if err != nil {
		return nil, failure(http.StatusBadRequest, "%v", err)
	}
	return items(proxies), nil
}
