package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

// Rollouts lists the rollouts of a resource, or all if its key is zero.
func (c *Client) Rollouts(ctx context.Context, resource api.Key) ([]rest.Rollout, error) {
	list, err := fetch[rest.Rollouts](ctx, c, call{method: http.MethodGet, path: "/_rollouts", query: keyQuery(resource)})
	return list.Items, err
}

// Rollout waits up to timeout until a rollout is over or needs an operator, and says how far it is.
func (c *Client) Rollout(ctx context.Context, revision api.Revision, timeout time.Duration) (rest.Rollout, error) {
	return fetch[rest.Rollout](ctx, c, call{method: http.MethodGet, path: fmt.Sprintf("/_rollouts/%d", revision), query: url.Values{"timeout": {timeout.String()}}})
}

// SteerRollout pauses, resumes, promotes or aborts a rollout.
func (c *Client) SteerRollout(ctx context.Context, revision api.Revision, action rest.RolloutAction) (rest.Rollout, error) {
	return fetch[rest.Rollout](ctx, c, call{method: http.MethodPost, path: fmt.Sprintf("/_rollouts/%d/%s", revision, url.PathEscape(string(action)))})
}
