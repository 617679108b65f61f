package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/legacy"
)

const anyResources = "Resources"

// Place is the part of a path that says which resources are meant. Either may be
// absent, so the framework cannot bind them.
type Place struct {
	mesh, name string
}

// Resolve implements huma.Resolver.
func (p *Place) Resolve(ctx huma.Context) []error {
	p.mesh, p.name = ctx.Param("mesh"), ctx.Param("name")
	return nil
}

func (p *Place) key(d *api.Descriptor) api.Key {
	return api.Key{Type: d.Type, Mesh: p.mesh, Name: p.name}
}

func collectionPath(plural string, meshScoped bool) string {
	if meshScoped {
		return "/meshes/{mesh}/" + plural
	}
	return "/" + plural
}

func plurals(d *api.Descriptor) []string {
	if d.PluralAlias == "" {
		return []string{d.Plural}
	}
	return []string{d.Plural, d.PluralAlias}
}

func (s *server) addResourceRoutes() error {
	for _, d := range s.types.All() {
		if err := s.describe(d); err != nil {
			return err
		}
		for _, plural := range plurals(d) {
			if isServed(d) {
				s.addTypeRoutes(d, plural)
			} else if plural != "" {
				s.refuseRoute(http.MethodGet, collectionPath(plural, d.MeshScoped), failure(http.StatusNotImplemented,
					"kds computes no %s; `kdsctl zone list` and `kdsctl proxy list` show the state of the mesh", d.Type))
			}
		}
	}
	for _, retired := range legacy.RetiredTypes() {
		if retired.Plural != "" {
			s.addRetiredRoutes(retired)
		}
	}
	register(s, route{method: http.MethodPost, path: "/_apply", access: writer, reads: anyResources,
		summary: "Create or replace many resources in one transaction"}, s.apply)
	register(s, route{method: http.MethodPost, path: "/_delete", access: writer, summary: "Delete many resources in one transaction"}, s.deleteAll)
	return nil
}

func (s *server) addTypeRoutes(d *api.Descriptor, plural string) {
	collection, name := collectionPath(plural, d.MeshScoped), string(d.Type)
	item := collection + "/{name}"
	reading, writing := reader, writer
	if d.Sensitive {
		reading, writing = admin, admin
	}
	list := func(ctx context.Context, in *listInput) (*body[rest.List], error) {
		return s.list(ctx, d, in, d.Marshal)
	}
	register(s, route{method: http.MethodGet, path: collection, summary: "List " + name, access: reading, returns: name + "List"}, list)
	if d.MeshScoped {
		register(s, route{method: http.MethodGet, path: "/" + plural, summary: "List " + name + " in all meshes", access: reading, returns: name + "List"}, list)
	}
	register(s, route{method: http.MethodGet, path: item, summary: "Read a " + name, access: reading, returns: name},
		func(ctx context.Context, in *getInput) (*body[json.RawMessage], error) { return s.get(ctx, d, in) })
	if d.Insight {
		return
	}
	register(s, route{method: http.MethodPut, path: item, summary: "Create or replace a " + name, access: writing, reads: name},
		func(ctx context.Context, in *WriteInput) (*written, error) { return s.put(ctx, d, in) })
	register(s, route{method: http.MethodDelete, path: item, summary: "Delete a " + name, access: writing},
		func(ctx context.Context, in *deleteInput) (*written, error) {
			return s.delete(ctx, in.key(d), in.ChangeInput)
		})
}

// addRetiredRoutes answers as a Kuma that holds none, so that kumactl gets as far
// as the write, whose refusal names the replacement.
func (s *server) addRetiredRoutes(retired legacy.RetiredType) {
	collection := collectionPath(retired.Plural, retired.MeshScoped)
	explanation := fmt.Sprintf("kds does not take the type %s. %s", retired.Type, retired.Replacement)
	s.refuseRoute(http.MethodGet, collection+"/{name}", failure(http.StatusNotFound, "%s", explanation))
	s.refuseRoute(http.MethodDelete, collection+"/{name}", failure(http.StatusNotFound, "%s", explanation))
	s.refuseRoute(http.MethodPut, collection+"/{name}", failure(http.StatusBadRequest, "%s", explanation))
	s.access["GET "+collection] = reader
	s.mux.HandleFunc("GET "+collection, func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, rest.List{Items: []json.RawMessage{}})
	})
}

func (s *server) refuseRoute(method, path string, answer *rest.Error) {
	s.access[method+" "+path] = reader
	s.mux.HandleFunc(method+" "+path, func(w http.ResponseWriter, _ *http.Request) { writeError(w, answer) })
}
