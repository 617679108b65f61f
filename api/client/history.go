package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

// ChangeOptions describe a write, and say how it goes to the zones.
type ChangeOptions struct {
	// Message and Commit are kept in the history.
	Message, Commit string
	// Rollout names the RolloutPlan to stage the change under, or is rest.NoPlan. Empty leaves it to the plans' selectors.
	Rollout string
	// Retry takes content whose rollout was aborted.
	Retry bool
}

func (o ChangeOptions) addTo(query url.Values) url.Values {
	for name, value := range map[string]string{"message": o.Message, "commit": o.Commit, "rollout": o.Rollout} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if o.Retry {
		query.Set("retry", "true")
	}
	return query
}

// HistoryOptions narrow a History.
type HistoryOptions struct {
	// Resource is zero for all.
	Resource api.Key
	// Before leaves out that revision and later ones. Size is 50 if zero.
	Before api.Revision
	Size   int
	Diff   bool
}

func keyQuery(key api.Key) url.Values {
	if key.Type == "" {
		return url.Values{}
	}
	return url.Values{"type": {string(key.Type)}, "mesh": {key.Mesh}, "name": {key.Name}}
}

// History returns one page of changes, newest first.
func (c *Client) History(ctx context.Context, options HistoryOptions) (rest.History, error) {
	query := keyQuery(options.Resource)
	query.Set("before", fmt.Sprint(options.Before))
	query.Set("diff", strconv.FormatBool(options.Diff))
	if options.Size != 0 {
		query.Set("size", strconv.Itoa(options.Size))
	}
	return fetch[rest.History](ctx, c, call{method: http.MethodGet, path: "/_history", query: query})
}

// Change returns all that one revision wrote, with diffs.
func (c *Client) Change(ctx context.Context, revision api.Revision) (rest.Change, error) {
	return fetch[rest.Change](ctx, c, get(fmt.Sprintf("/_history/%d", revision)))
}

// Undo writes earlier versions as a new revision. It is staged only if options name a plan.
func (c *Client) Undo(ctx context.Context, undo rest.Undo, options ApplyOptions) (rest.Applied, error) {
	body, err := json.Marshal(undo)
	if err != nil {
		return rest.Applied{}, err
	}
	query := options.addTo(url.Values{"allowUnenforced": {strconv.FormatBool(options.AllowUnenforced)}})
	return fetch[rest.Applied](ctx, c, call{method: http.MethodPost, path: "/_undo", query: query, body: body})
}
