package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
)

type rolloutInput struct {
	Revision uint64 `path:"revision"`
	Timeout  string `doc:"How long to wait for it to end or to need an operator, up to 5m; 0s if absent" query:"timeout"`
}

type steerInput struct {
	Revision uint64 `path:"revision"`
	Action   string `enum:"pause,resume,promote,promote-full,abort" path:"action"`
}

func (s *server) addRolloutRoutes() {
	register(s, route{method: http.MethodGet, path: "/_rollouts", summary: "The staged rollouts under way, and the last that are over", access: reader}, s.rollouts)
	register(s, route{method: http.MethodGet, path: "/_rollouts/{revision}", summary: "The waves and the timeline of one rollout", access: reader}, s.rollout)
	register(s, route{method: http.MethodPost, path: "/_rollouts/{revision}/{action}", summary: "Pause, resume, promote or abort a rollout", access: writer}, s.steer)
}

// rolloutOf returns the rollout that a write began, or that still holds some of what it asked for, or 0.
func (s *server) rolloutOf(revision api.Revision, results []writes.Result) api.Revision {
	state, found := s.Store.Snapshot(), api.Revision(0)
	if change, _ := history.Get(state, revision); change.Plan != "" && slices.ContainsFunc(results, func(r writes.Result) bool { return r.Outcome != store.Unchanged }) {
		return revision
	}
	for _, result := range results {
		found = max(found, rollout.Holding(state, result.Key))
	}
	return found
}

func (s *server) rollouts(_ context.Context, in *ResourceQuery) (*body[rest.Rollouts], error) {
	key, err := s.keyOf(*in)
	if err != nil || s.Writer.Rollouts == nil {
		return &body[rest.Rollouts]{rest.Rollouts{Items: []rest.Rollout{}}}, err
	}
	return &body[rest.Rollouts]{rest.Rollouts{Items: s.Writer.Rollouts.List(key)}}, nil
}

func noRollout(revision uint64) error {
	return failure(http.StatusNotFound, "revision %d has no rollout here; `kdsctl rollout list` on the global shows those that are kept", revision)
}

func (s *server) rollout(ctx context.Context, in *rolloutInput) (*body[rest.Rollout], error) {
	timeout, err := s.checkWait(0, in.Timeout)
	if err != nil {
		return nil, err
	}
	if s.Writer.Rollouts == nil {
		return nil, noRollout(in.Revision)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	shown, err := s.Writer.Rollouts.Wait(ctx, api.Revision(in.Revision))
	if err != nil {
		return nil, noRollout(in.Revision)
	}
	return &body[rest.Rollout]{shown}, nil
}

func (s *server) steer(ctx context.Context, in *steerInput) (*body[rest.Rollout], error) {
	if s.Writer.Rollouts == nil {
		return nil, noRollout(in.Revision)
	}
	who := callerOf(ctx)
	err := s.Writer.Rollouts.Steer(ctx, api.Revision(in.Revision), rest.RolloutAction(in.Action), rollout.Operator{Name: who.actor.Name, Authorize: func(r *api.Resource) error {
		if err := auth.MayWrite(who.Grant, r); err != nil {
			return failure(http.StatusForbidden, "the rollout has %s: %v", r.Key, err)
		}
		return nil
	}})
	if forbidden, ok := errors.AsType[*rest.Error](err); ok {
		return nil, s.deny(ctx, http.MethodPost, forbidden)
	}
	switch refusal, refused := errors.AsType[*rollout.RefusalError](err); {
	case refused:
		return nil, failure(http.StatusConflict, "%v", refusal)
	case errors.Is(err, rollout.ErrNotFound):
		return nil, noRollout(in.Revision)
	case err != nil:
		return nil, s.writeFailure(err)
	}
	s.Audit.Record(ctx, auth.EventWrite, who.actor, slog.String("resource", fmt.Sprintf("rollout/%d", in.Revision)), slog.String("outcome", in.Action))
	return s.rollout(ctx, &rolloutInput{Revision: in.Revision})
}
