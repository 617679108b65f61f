package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
)

func failure(status int, format string, args ...any) *rest.Error {
	detail := fmt.Sprintf(format, args...)
	return &rest.Error{Type: "/std-errors", Status: status, Title: http.StatusText(status), Detail: detail, Details: detail}
}

// kumaStatus is for the framework's 422, where Kuma answers 400.
func kumaStatus(status int) int {
	if status == http.StatusUnprocessableEntity {
		return http.StatusBadRequest
	}
	return status
}

type humaContext = huma.Context

// kumaStatuses applies kumaStatus to an answer.
type kumaStatuses struct {
	humaContext
}

func (c kumaStatuses) SetStatus(status int) { c.humaContext.SetStatus(kumaStatus(status)) }

// toKumaError gives the framework's own errors the envelope that kumactl reads.
func toKumaError(ctx huma.Context, _ string, value any) (any, error) {
	model, ok := value.(*huma.ErrorModel)
	if !ok {
		return value, nil
	}
	converted := failure(kumaStatus(model.Status), "%s", model.Detail)
	if model.Status == http.StatusRequestEntityTooLarge {
		converted = failure(model.Status, "the body is larger than the limit of %d MiB", ctx.Operation().MaxBodyBytes>>20)
	}
	for _, detail := range model.Errors {
		_, field, _ := strings.Cut(detail.Location, ".")
		converted.InvalidParameters = append(converted.InvalidParameters, rest.Violation{Field: field, Reason: detail.Message})
	}
	return converted, nil
}

func violationOf(d manifest.Diagnostic) rest.Violation {
	violation := rest.Violation{Field: d.Field, Reason: d.Reason, Line: d.Line}
	if d.Resource.Name != "" {
		violation.Resource = &d.Resource
	}
	return violation
}

// writeFailure turns the error of a write into an answer.
func (s *server) writeFailure(err error) *rest.Error {
	refused, ok := errors.AsType[*writes.RefusedError](err)
	if !ok {
		s.Logger.Error("a write failed", "error", err)
		if errors.Is(err, store.ErrInDoubt) {
			return failure(http.StatusServiceUnavailable, "%v", err)
		}
		return failure(http.StatusServiceUnavailable, "nothing was written: %v", err)
	}
	answer := failure(map[writes.Cause]int{
		writes.Invalid: http.StatusBadRequest, writes.NotFound: http.StatusNotFound,
		writes.NotOwned: http.StatusMethodNotAllowed, writes.Forbidden: http.StatusForbidden,
	}[refused.Cause()], "%v", refused)
	for _, finding := range refused.Findings[:min(len(refused.Findings), manifest.MaxErrors)] {
		answer.InvalidParameters = append(answer.InvalidParameters, rest.Violation{Field: finding.Field, Reason: finding.Reason, Resource: &finding.Resource})
	}
	return answer
}
