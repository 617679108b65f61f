package httpapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/kumatoken"
	"github.com/kds-mesh/kds/pkg/internal/writes"
)

type dataplaneTokenRequest struct {
	Mesh     string              `json:"mesh"               maxLength:"253"   minLength:"1"`
	Name     string              `json:"name,omitempty"     maxLength:"253"`
	Tags     map[string][]string `json:"tags,omitempty"     nullable:"true"`
	Type     string              `json:"type,omitempty"`
	Workload string              `json:"workload,omitempty" maxLength:"253"`
	ValidFor string              `json:"validFor,omitempty"`
}

type zoneTokenRequest struct {
	Zone     string   `json:"zone,omitempty"     maxLength:"253"`
	Scope    []string `json:"scope"`
	ValidFor string   `json:"validFor,omitempty"`
}

// addKumaTokenRoutes serves `kumactl generate`. Such a token may be for many proxies, and holds in every zone, so it takes an admin.
func (s *server) addKumaTokenRoutes() {
	register(s, route{method: http.MethodPost, path: "/tokens/dataplane", summary: "Issue a dataplane token for kuma-dp", access: admin},
		func(ctx context.Context, in *body[dataplaneTokenRequest]) (*raw, error) {
			r := in.Body
			if r.Type != "" && r.Type != "dataplane" {
				return nil, failure(http.StatusBadRequest, "type must be dataplane or absent; an ingress or egress takes a zone token")
			}
			if s.Store.Snapshot().Get(api.Key{Type: api.MeshType, Name: r.Mesh}) == nil {
				return nil, failure(http.StatusNotFound, "there is no mesh %q", r.Mesh)
			}
			return s.issueKumaToken(ctx, kumatoken.Claims{Mesh: r.Mesh, Name: r.Name, Tags: r.Tags, Type: r.Type, Workload: r.Workload}, r.ValidFor)
		})
	register(s, route{method: http.MethodPost, path: "/tokens/zone", summary: "Issue a zone token for kuma-dp as an ingress or egress", access: admin},
		func(ctx context.Context, in *body[zoneTokenRequest]) (*raw, error) {
			r := in.Body
			if len(r.Scope) == 0 || slices.ContainsFunc(r.Scope, func(scope string) bool { return scope != "ingress" && scope != "egress" }) {
				return nil, failure(http.StatusBadRequest, "scope must list ingress, egress or both")
			}
			return s.issueKumaToken(ctx, kumatoken.Claims{Zone: r.Zone, Scope: r.Scope}, r.ValidFor)
		})
}

func (s *server) issueKumaToken(ctx context.Context, claims kumatoken.Claims, validity string) (*raw, error) {
	validFor, err := time.ParseDuration(cmp.Or(validity, maxValidity.String()))
	if err != nil || validFor <= 0 || validFor > maxValidity {
		return nil, failure(http.StatusBadRequest, "validFor must be a duration like 720h, of at most ten years")
	}
	secret, id, err := kumatoken.Sign(s.Store.Snapshot(), claims, validFor)
	if errors.Is(err, kumatoken.ErrNoSigningKey) {
		if err := s.addFirstKey(ctx, claims.Mesh); err != nil {
			return nil, err
		}
		secret, id, err = kumatoken.Sign(s.Store.Snapshot(), claims, validFor)
	}
	if err != nil {
		return nil, failure(http.StatusConflict, "cannot sign: %v", err)
	}
	s.auditToken(ctx, "kuma-token/"+id, "created", slog.String("mesh", claims.Mesh), slog.String("name", claims.Name), slog.Any("tags", claims.Tags),
		slog.String("workload", claims.Workload), slog.String("zone", claims.Zone), slog.Any("scope", claims.Scope))
	return &raw{"text/plain", []byte(secret)}, nil
}

func (s *server) addFirstKey(ctx context.Context, mesh string) error {
	if s.Writer.Zone != "" && !s.Writer.Alone {
		return failure(http.StatusBadRequest, "this zone has no key to sign with; ask the global for the token")
	}
	key, err := kumatoken.FirstKey(mesh)
	if err != nil {
		return err
	}
	revision, results, err := s.Writer.Apply(ctx, []*api.Resource{key}, writes.Options{Authorize: func(r *api.Resource) error {
		if r.Version != 0 {
			return errors.New("it exists")
		}
		return nil
	}})
	if err != nil && s.Store.Snapshot().Get(key.Key) != nil {
		return nil
	}
	return s.record(ctx, http.MethodPost, revision, results, err)
}
