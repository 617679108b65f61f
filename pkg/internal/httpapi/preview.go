package httpapi

import (
	"context"
	"net/http"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/selector"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/masked"
	"github.com/kds-mesh/kds/pkg/internal/writes"
)

// PruneInput is what a write of many resources may delete.
type PruneInput struct {
	Prune     []string `doc:"KEY=VALUE, may be repeated: delete what has these labels and is not in the body" query:"prune,explode"`
	PruneMesh string   `doc:"Prune only in this mesh"                                                         query:"pruneMesh"`
}

func (in PruneInput) parse(ctx context.Context) (writes.Prune, error) {
	// Prune is empty if its first term is, whatever the others are.
	labels, err := selector.Parse(callerOf(ctx).url.Query()["prune"])
	if err != nil {
		return writes.Prune{}, failure(http.StatusBadRequest, "prune: %v", err)
	}
	return writes.Prune{Labels: labels, Mesh: in.PruneMesh}, nil
}

type applyInput struct {
	WriteInput
	PruneInput
}

type previewInput struct {
	WriteInput
	PruneInput
	Diff bool `doc:"Give a diff in the place of the zones" query:"diff"`
}

func (s *server) preview(ctx context.Context, in *previewInput) (*body[rest.Preview], error) {
	parsed, err := s.parse(&in.WriteInput)
	if err != nil {
		return nil, err
	}
	options := s.changeOptions(ctx, in.ChangeInput)
	options.AllowUnenforced = in.AllowUnenforced
	if options.Prune, err = in.parse(ctx); err != nil {
		return nil, err
	}
	var resources []*api.Resource
	for _, document := range parsed.Documents() {
		resources = append(resources, document.Resource)
	}
	rehearsal, err := s.Writer.RehearseApply(ctx, resources, options)
	if err != nil {
		return nil, s.record(ctx, http.MethodPost, 0, nil, err)
	}
	source := s.source()
	preview := rest.Preview{Revision: source.State.Cursor().Revision, Plan: rehearsal.Plan}
	for _, result := range rehearsal.Results {
		preview.Results = append(preview.Results, resultOf(result))
	}
	if !in.Diff {
		preview.Zones, err = source.Preview(ctx, rehearsal.Edits)
		return &body[rest.Preview]{preview}, err
	}
	preview.Diff, err = s.diffOfAll(rehearsal.Edits)
	return &body[rest.Preview]{preview}, err
}

func resultOf(result writes.Result) rest.Result {
	shown := rest.Result{Key: result.Key, Outcome: string(result.Outcome)}
	for _, warning := range result.Warnings {
		shown.Warnings = append(shown.Warnings, rest.Violation{Field: warning.Field, Reason: warning.Reason})
	}
	return shown
}

func (s *server) diffOfAll(edits []history.Edit) (string, error) {
	var diff strings.Builder
	for _, edit := range edits {
		text, err := masked.Diff(s.types, edit.Before, edit.After)
		if err != nil {
			return "", err
		}
		diff.WriteString(text)
	}
	return diff.String(), nil
}
