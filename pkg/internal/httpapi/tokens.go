package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
)

const maxValidity = 10 * 366 * 24 * time.Hour

type tokenInput struct {
	ID string `path:"id"`
}

type rotateInput struct {
	RevokeOld bool `doc:"Also revoke every token of the earlier keys" query:"revokeOld"`
}

func (s *server) addTokenRoutes() {
	register(s, route{method: http.MethodGet, path: "/_tokens", summary: "List the tokens that have not expired", access: admin},
		func(context.Context, *none) (*body[rest.Items[rest.Token]], error) {
			return items(s.Keyring.Tokens()), nil
		})
	register(s, route{method: http.MethodPost, path: "/_tokens", summary: "Issue a token for a user, a zone or a proxy", access: writer}, s.issue)
	register(s, route{method: http.MethodDelete, path: "/_tokens/{id}", summary: "Revoke a token", access: writer}, s.revoke)
	register(s, route{method: http.MethodPost, path: "/_keys", summary: "Sign further tokens with a new key", access: admin}, s.rotate)
	register(s, route{method: http.MethodGet, path: "/_ca", summary: "The certificate of this process's own CA", access: reader},
		func(context.Context, *none) (*raw, error) { return &raw{"application/x-pem-file", s.CA}, nil })
}

func (s *server) auditToken(ctx context.Context, subject, outcome string, details ...slog.Attr) {
	s.Audit.Record(ctx, auth.EventWrite, callerOf(ctx).actor, append(details, slog.String("resource", subject), slog.String("outcome", outcome))...)
}

func (s *server) issue(ctx context.Context, in *body[rest.TokenRequest]) (*body[rest.IssuedToken], error) {
	request := in.Body
	if err := auth.MayManage(callerOf(ctx).Grant, request.Grant); err != nil {
		return nil, s.deny(ctx, http.MethodPost, failure(http.StatusForbidden, "%v", err))
	}
	validFor, err := time.ParseDuration(request.ValidFor)
	if err != nil || validFor <= 0 || validFor > maxValidity {
		return nil, failure(http.StatusBadRequest, "validFor must be a duration like 720h, of at most ten years")
	}
	var join auth.Join
	switch err = auth.CheckGrant(request.Grant, s.types); {
	case err != nil:
	case request.Role == rest.RoleZone:
		join, err = s.Role.Join(request.Global)
	case request.Global != "":
		err = errors.New("global is only for the token of a zone")
	case request.Role == rest.RoleProxy && s.Role.Process().Mode != api.OriginZone:
		err = errors.New("the token of a proxy is created on its zone")
	}
	if err != nil {
		return nil, failure(http.StatusBadRequest, "%v", err)
	}
	issued, err := s.Keyring.Issue(ctx, request.Grant, validFor)
	if err != nil {
		return nil, s.writeFailure(err)
	}
	s.auditToken(ctx, "token/"+issued.ID, "created", slog.String("name", issued.Name), slog.String("role", string(issued.Role)),
		slog.Any("meshes", issued.Meshes), slog.Any("types", issued.Types))
	if request.Role == rest.RoleZone {
		join.Zone, join.Token = request.Name, issued.Secret
		issued.Secret = join.Encode()
	}
	return &body[rest.IssuedToken]{issued}, nil
}

func (s *server) revoke(ctx context.Context, in *tokenInput) (*body[rest.Written], error) {
	tokens := s.Keyring.Tokens()
	i := slices.IndexFunc(tokens, func(t rest.Token) bool { return t.ID == in.ID })
	// A token that this replica has yet to hear of must not be revoked unchecked.
	err := auth.ErrNoSuchID
	if i >= 0 {
		if err := auth.MayManage(callerOf(ctx).Grant, tokens[i].Grant); err != nil {
			return nil, s.deny(ctx, http.MethodDelete, failure(http.StatusForbidden, "%v", err))
		}
		err = s.Keyring.Revoke(ctx, in.ID)
	}
	switch {
	case errors.Is(err, auth.ErrNoSuchID):
		return nil, failure(http.StatusNotFound, "%v; `kdsctl token list` shows the ids", err)
	case err != nil:
		return nil, s.writeFailure(err)
	}
	s.auditToken(ctx, "token/"+in.ID, "revoked")
	return &body[rest.Written]{}, nil
}

func (s *server) rotate(ctx context.Context, in *rotateInput) (*body[rest.Rotation], error) {
	rotation, err := s.Keyring.Rotate(ctx, in.RevokeOld)
	if err != nil {
		return nil, s.writeFailure(err)
	}
	s.auditToken(ctx, "key/"+rotation.Key, "created", slog.Int("revoked", rotation.Revoked))
	return &body[rest.Rotation]{rotation}, nil
}
