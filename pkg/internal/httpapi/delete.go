package httpapi

import (
	"context"
	"fmt"
	"net/http"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

type deleteInput struct {
	Place
	ChangeInput
}

type deleteAllInput struct {
	ChangeInput
	Body []api.Key `minItems:"1"`
}

func (s *server) delete(ctx context.Context, key api.Key, in ChangeInput) (*written, error) {
	revision, results, err := s.Writer.Delete(ctx, key, s.changeOptions(ctx, in))
	if err := s.record(ctx, http.MethodDelete, revision, results, err); err != nil {
		return nil, err
	}
	answer := &written{Status: http.StatusOK, Revision: revision, Body: rest.Written{Rollout: s.rolloutOf(revision, results)}}
	if len(results) > 1 {
		answer.Body.Warnings = []string{fmt.Sprintf("the %d resources that belonged to it were deleted too", len(results)-1)}
	}
	for _, warning := range results[0].Warnings {
		answer.Body.Warnings = append(answer.Body.Warnings, warning.String())
	}
	return answer, nil
}

func (s *server) deleteAll(ctx context.Context, in *deleteAllInput) (*body[rest.Applied], error) {
	for _, key := range in.Body {
		switch d := s.types.Get(key.Type); {
		case d == nil || !isServed(d):
			return nil, failure(http.StatusBadRequest, "there is no type %.100q to delete", key.Type)
		case d.MeshScoped == (key.Mesh == ""):
			return nil, failure(http.StatusBadRequest, "%.600s needs a mesh if, and only if, its type belongs to one", key)
		case d.Sensitive && !callerOf(ctx).has(admin): // whether or not it exists
			return nil, s.deny(ctx, http.MethodPost, failure(http.StatusForbidden, "deleting a %s takes an admin", d.Type))
		}
	}
	options := s.changeOptions(ctx, in.ChangeInput)
	options.Delete = in.Body
	revision, results, err := s.Writer.Apply(ctx, nil, options)
	if err := s.record(ctx, http.MethodPost, revision, results, err); err != nil {
		return nil, err
	}
	return s.answerWith(revision, results), nil
}
