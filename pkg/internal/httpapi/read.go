package httpapi

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/store"
)

type getInput struct {
	Place
	Format string `doc:"universal, or k8s for the Kubernetes form" query:"format"`
}

func (s *server) stateOf(d *api.Descriptor) store.Snapshot {
	if d.Insight {
		return s.Store.Status().Snapshot()
	}
	return s.Store.Snapshot()
}

func (s *server) checkMesh(mesh string) error {
	if mesh != "" && s.Store.Snapshot().Get(api.Key{Type: api.MeshType, Name: mesh}) == nil {
		return failure(http.StatusNotFound, "there is no mesh %.300q", mesh)
	}
	return nil
}

// find returns a resource that the caller may read.
func (s *server) find(ctx context.Context, d *api.Descriptor, key api.Key) (*api.Resource, error) {
	resource := s.stateOf(d).Get(key)
	if resource == nil {
		if err := s.checkMesh(key.Mesh); err != nil {
			return nil, err
		}
		return nil, failure(http.StatusNotFound, "%.600s not found", key)
	}
	if !mayRead(ctx, resource) {
		return nil, s.deny(ctx, http.MethodGet, failure(http.StatusForbidden, "%s holds a private key, so reading it takes an admin", key))
	}
	return s.show(ctx, d, resource), nil
}

func mayRead(ctx context.Context, r *api.Resource) bool {
	return callerOf(ctx).has(admin) || !r.HoldsSecret()
}

// show is the last step of a resource on its way to the caller.
func (s *server) show(ctx context.Context, d *api.Descriptor, r *api.Resource) *api.Resource {
	if r.HoldsSecret() {
		s.Audit.Record(ctx, auth.EventSecretRead, callerOf(ctx).actor, slog.String("resource", r.String()))
	}
	if d.Insight {
		return s.Role.CurrentInsight(r)
	}
	if unresolved := s.references.Unresolved(r.Key, s.Role.Process().Mode); unresolved != nil {
		r = r.Clone()
		r.Unresolved = unresolved
	}
	return r
}

func (s *server) get(ctx context.Context, d *api.Descriptor, in *getInput) (*body[json.RawMessage], error) {
	marshal := d.Marshal
	switch in.Format {
	case "", "universal":
	case "k8s", "kubernetes":
		marshal = d.MarshalKubernetes
	default:
		return nil, failure(http.StatusBadRequest, "format must be universal or k8s")
	}
	resource, err := s.find(ctx, d, in.key(d))
	if err != nil {
		return nil, err
	}
	form, err := marshal(resource)
	return &body[json.RawMessage]{form}, err
}
