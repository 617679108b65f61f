package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/identity"
)

type mtlsInput struct {
	Mesh    string `path:"mesh"`
	Timeout string `doc:"How long to wait for the change to end, up to 5m; 0s if absent" query:"timeout"`
}

type proceedInput struct {
	Mesh string `path:"mesh"`
	Body rest.Proceed
}

func (s *server) addMutualTLSRoutes() {
	register(s, route{method: http.MethodGet, path: "/_mtls", access: reader, summary: "The meshes whose change of mTLS is not done"}, s.changesOfMutualTLS)
	register(s, route{method: http.MethodGet, path: "/_mtls/{mesh}", access: reader,
		summary: "How far a mesh's change of mTLS is, and what it waits for"}, s.mutualTLS)
	register(s, route{method: http.MethodPost, path: "/_mtls/{mesh}/proceed", access: admin,
		summary: "Let a change of mTLS go on without some zones or proxies"}, s.proceed)
}

func (s *server) changesOfMutualTLS(ctx context.Context, _ *none) (*body[rest.MutualTLSChanges], error) {
	now, cancel := context.WithCancel(ctx)
	cancel()
	changes := rest.MutualTLSChanges{Items: []rest.MutualTLS{}}
	for mesh := range s.Store.Snapshot().List(api.MeshType, "") {
		if status := s.Writer.Phases.Wait(now, mesh.Name); status.State != rest.Synced {
			changes.Items = append(changes.Items, status)
		}
	}
	return &body[rest.MutualTLSChanges]{changes}, nil
}

func (s *server) mutualTLS(ctx context.Context, in *mtlsInput) (*body[rest.MutualTLS], error) {
	timeout, err := s.checkWait(0, in.Timeout)
	if err != nil {
		return nil, err
	}
	if err := s.checkMesh(in.Mesh); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return &body[rest.MutualTLS]{s.Writer.Phases.Wait(ctx, in.Mesh)}, nil
}

func (s *server) proceed(ctx context.Context, in *proceedInput) (*body[rest.Proceed], error) {
	if err := s.checkMesh(in.Mesh); err != nil {
		return nil, err
	}
	without, err := s.Writer.Phases.Proceed(ctx, in.Mesh, in.Body)
	if refusal, refused := errors.AsType[*identity.RefusalError](err); refused {
		return nil, failure(http.StatusConflict, "%v", refusal)
	} else if err != nil {
		return nil, s.writeFailure(err)
	}
	s.Audit.Record(ctx, auth.EventWrite, callerOf(ctx).actor, slog.String("resource", "mesh/"+in.Mesh), slog.String("outcome", "mtls proceeded"),
		slog.String("without", strings.Join(without, ",")), slog.Bool("onePhase", in.Body.OnePhase))
	return &body[rest.Proceed]{rest.Proceed{Without: without, OnePhase: in.Body.OnePhase}}, nil
}
