package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"net/http"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
)

// WriteInput is a body of resources, and how to write them.
type WriteInput struct {
	Place
	ChangeInput
	AllowUnenforced bool   `doc:"Take security settings that only Kuma zones enforce"                query:"allowUnenforced"`
	Validate        string `doc:"strict, or warn to drop unknown fields with a warning" enum:"strict,warn" query:"validate"`
	RawBody         []byte `contentType:"application/yaml"`
}

type written struct {
	Status   int
	Revision api.Revision `header:"Kds-Revision"`
	Body     rest.Written
}

// parse reads a body as kdsctl reads a file.
func (s *server) parse(in *WriteInput) (*manifest.Reader, error) {
	body := manifest.NewReader(s.types, manifest.Options{Mesh: in.mesh, WarnOfUnknownFields: in.Validate == "warn"})
	if err := body.Read("body", bytes.NewReader(in.RawBody)); err != nil {
		return nil, err
	}
	if body.ErrorCount() == 0 && len(body.Documents()) == 0 {
		return nil, failure(http.StatusBadRequest, "the body holds no resource")
	}
	if body.ErrorCount() == 0 {
		return body, nil
	}
	invalid := failure(http.StatusBadRequest, "the body is invalid, and nothing was written")
	for _, diagnostic := range body.Diagnostics() {
		if diagnostic.Severity == api.Invalid {
			invalid.InvalidParameters = append(invalid.InvalidParameters, violationOf(diagnostic))
		}
	}
	return nil, invalid
}

func (s *server) options(ctx context.Context) writes.Options {
	return writes.Options{Authorize: func(r *api.Resource) error { return auth.MayWrite(callerOf(ctx).Grant, r) }}
}

func (s *server) write(ctx context.Context, method string, body *manifest.Reader, in *WriteInput, prune writes.Prune) (rest.Applied, error) {
	var resources []*api.Resource
	for _, document := range body.Documents() {
		resources = append(resources, document.Resource)
	}
	options := s.changeOptions(ctx, in.ChangeInput)
	options.AllowUnenforced, options.Prune = in.AllowUnenforced, prune
	revision, results, err := s.Writer.Apply(ctx, resources, options)
	if err := s.record(ctx, method, revision, results, err); err != nil {
		return rest.Applied{}, err
	}
	warnings := map[api.Key][]rest.Violation{}
	for _, diagnostic := range body.Diagnostics() {
		warnings[diagnostic.Resource] = append(warnings[diagnostic.Resource], rest.Violation{Field: diagnostic.Field, Reason: diagnostic.Reason})
	}
	applied := rest.Applied{Revision: revision, Rollout: s.rolloutOf(revision, results)}
	for _, result := range results {
		for _, warning := range result.Warnings {
			warnings[result.Key] = append(warnings[result.Key], rest.Violation{Field: warning.Field, Reason: warning.Reason})
		}
		warnings[result.Key] = s.withUnresolved(result.Key, warnings[result.Key])
		applied.Results = append(applied.Results, rest.Result{Key: result.Key, Outcome: string(result.Outcome), Warnings: warnings[result.Key]})
	}
	return applied, nil
}

// answerWith is for a change that has no body of resources to warn about.
func (s *server) answerWith(revision api.Revision, results []writes.Result) *body[rest.Applied] {
	applied := rest.Applied{Revision: revision, Rollout: s.rolloutOf(revision, results), Results: make([]rest.Result, len(results))}
	for i, result := range results {
		applied.Results[i] = resultOf(result)
	}
	return &body[rest.Applied]{applied}
}

// withUnresolved adds to a write's warnings the references that lead nowhere, unless one is about them already.
func (s *server) withUnresolved(key api.Key, warnings []rest.Violation) []rest.Violation {
	// A global that has yet to hear of any proxy would warn of everything.
	here := s.Role.Process().Mode
	if here == api.OriginGlobal && !hasAny(s.Store.Snapshot().List(api.DataplaneType, key.Mesh)) {
		return warnings
	}
	warned := map[string]bool{}
	for _, warning := range warnings {
		addWithParents(warned, warning.Field)
	}
	for _, unresolved := range s.references.Unresolved(key, here) {
		if !warned[unresolved.Field] {
			warnings = append(warnings, rest.Violation{Field: unresolved.Field, Reason: unresolved.Reason})
			addWithParents(warned, unresolved.Field)
		}
	}
	return warnings
}

func addWithParents(fields map[string]bool, field string) {
	for end := len(field); end >= 0; end = strings.LastIndexByte(field[:end], '.') {
		fields[field[:end]] = true
	}
}

func hasAny(resources iter.Seq[*api.Resource]) bool {
	for range resources {
		return true
	}
	return false
}

// record audits the outcome of a write, and returns its error as an answer.
func (s *server) record(ctx context.Context, method string, revision api.Revision, results []writes.Result, err error) error {
	if err != nil {
		answer := s.writeFailure(err)
		if answer.Status == http.StatusForbidden {
			return s.deny(ctx, method, answer)
		}
		return answer
	}
	for _, result := range results {
		if result.Outcome != store.Unchanged {
			s.Audit.RecordWrite(ctx, callerOf(ctx).actor, result.Key.String(), string(result.Outcome), revision)
		}
	}
	return nil
}

func (s *server) apply(ctx context.Context, in *applyInput) (*body[rest.Applied], error) {
	parsed, bodyErr := s.parse(&in.WriteInput)
	prune, pruneErr := in.parse(ctx)
	if err := cmp.Or(bodyErr, pruneErr); err != nil {
		return nil, err
	}
	applied, err := s.write(ctx, http.MethodPost, parsed, &in.WriteInput, prune)
	return &body[rest.Applied]{applied}, err
}

func (s *server) put(ctx context.Context, d *api.Descriptor, in *WriteInput) (*written, error) {
	parsed, err := s.parse(in)
	if err != nil {
		return nil, err
	}
	if documents := parsed.Documents(); len(documents) > 1 || documents[0].Resource.Key != in.key(d) {
		return nil, failure(http.StatusBadRequest, "the body must be one resource, with the type, mesh and name of the URL: %.600s", in.key(d))
	}
	applied, err := s.write(ctx, http.MethodPut, parsed, in, writes.Prune{})
	if err != nil {
		return nil, err
	}
	answer := &written{Status: http.StatusOK, Revision: applied.Revision, Body: rest.Written{Rollout: applied.Rollout}}
	if applied.Results[0].Outcome == string(store.Created) {
		answer.Status = http.StatusCreated
	}
	for _, warning := range applied.Results[0].Warnings {
		answer.Body.Warnings = append(answer.Body.Warnings, api.Problem{Field: warning.Field, Reason: warning.Reason}.String())
	}
	return answer, nil
}
