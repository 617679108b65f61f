package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/watermark"
)

// Tracker knows where changes are. Its methods answer at the latest when ctx ends.
type Tracker interface {
	Progress(ctx context.Context, query rest.ProgressQuery) (rest.Progress, error)
	Matrix(ctx context.Context, query watermark.MatrixQuery) (rest.Matrix, error)
	Obstacles() string
}

type progressInput struct {
	Revision    uint64   `doc:"Absent means the resource's last, or without a resource the newest" query:"revision"`
	Type        string   `doc:"With name, the resource; absent means all that the revision wrote" query:"type"`
	Mesh        string   `doc:"default if absent" query:"mesh"`
	Name        string   `query:"name"`
	Zones       []string `doc:"The zones to judge by; all if absent" query:"zone"`
	SkipOffline bool     `query:"skipOffline"`
	Seen        string   `doc:"The digest of an answer, to wait for another" query:"seen"`
	Timeout     string   `doc:"How long to wait, up to 5m; 0s if absent" query:"timeout"`
}

type matrixInput struct {
	Type    string `doc:"Absent means meshes, policies, and external and multi-zone services" query:"type"`
	Mesh    string `doc:"Absent means all" query:"mesh"`
	Name    string `doc:"A part of the name" query:"name"`
	Limit   int    `default:"200" maximum:"5000" minimum:"1" query:"limit"`
	Seen    string `doc:"The digest of an answer, to wait for another" query:"seen"`
	Timeout string `doc:"How long to wait, up to 5m; 0s if absent" query:"timeout"`
}

func (s *server) addProgressRoutes() {
	register(s, route{method: http.MethodGet, path: "/_status", access: reader, summary: "Where a revision or a resource is, by zone and proxy"},
		func(ctx context.Context, in *progressInput) (*body[rest.Progress], error) {
			query := rest.ProgressQuery{Revision: api.Revision(in.Revision), Zones: in.Zones, SkipOffline: in.SkipOffline, Seen: in.Seen, Timeout: in.Timeout}
			if in.Type != "" || in.Name != "" {
				query.Resources = []api.Key{{Type: api.Type(in.Type), Mesh: in.Mesh, Name: in.Name}}
			}
			return s.progress(ctx, &body[rest.ProgressQuery]{query})
		})
	register(s, route{method: http.MethodPost, path: "/_status", access: reader, summary: "Where several resources are. It writes nothing"}, s.progress)
	register(s, route{method: http.MethodGet, path: "/_status/matrix", access: reader, summary: "The state of many resources in every zone, worst first"}, s.matrix)
}

func (s *server) trackedType(name string) (*api.Descriptor, error) {
	d := s.types.Find(name)
	if d == nil || d.Insight || d.Plural == "" {
		return nil, failure(http.StatusBadRequest, "%.100q is no type of resource that can be written", name)
	}
	return d, nil
}

func (s *server) progress(ctx context.Context, in *body[rest.ProgressQuery]) (*body[rest.Progress], error) {
	query := in.Body
	timeout, err := s.checkWait(0, query.Timeout)
	if err != nil {
		return nil, err
	}
	for i := range query.Resources {
		key := &query.Resources[i]
		d, err := s.trackedType(string(key.Type))
		if err != nil {
			return nil, err
		}
		if key.Type = d.Type; !d.MeshScoped {
			key.Mesh = ""
		} else if key.Mesh == "" {
			key.Mesh = api.DefaultMesh
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := s.Role.Tracker().Progress(ctx, query)
	if missing, isMissing := errors.AsType[*watermark.NotFoundError](err); isMissing {
		return nil, failure(http.StatusNotFound, "%v", missing)
	}
	return &body[rest.Progress]{answer}, err
}

func (s *server) matrix(ctx context.Context, in *matrixInput) (*body[rest.Matrix], error) {
	timeout, err := s.checkWait(0, in.Timeout)
	if err != nil {
		return nil, err
	}
	if err := s.checkMesh(in.Mesh); err != nil {
		return nil, err
	}
	query := watermark.MatrixQuery{Mesh: in.Mesh, Name: in.Name, Limit: in.Limit, Seen: in.Seen}
	if in.Type != "" {
		d, err := s.trackedType(in.Type)
		if err != nil {
			return nil, err
		}
		if d.Sensitive && !callerOf(ctx).has(admin) {
			return nil, failure(http.StatusForbidden, "only an admin may list the type %s", d.Type)
		}
		query.Type = d.Type
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	matrix, err := s.Role.Tracker().Matrix(ctx, query)
	return &body[rest.Matrix]{matrix}, err
}
