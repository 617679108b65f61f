package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

const (
	longestPoll = 30 * time.Second
	redialDelay = 200 * time.Millisecond
)

// Progress says where a change is. GET /_status takes the same query, with one resource, as parameters.
func (c *Client) Progress(ctx context.Context, query rest.ProgressQuery) (rest.Progress, error) {
	body, err := json.Marshal(query)
	if err != nil {
		return rest.Progress{}, err
	}
	return fetch[rest.Progress](ctx, c, call{method: http.MethodPost, path: "/_status", body: body})
}

// Wait follows a change until its progress is final, through restarts of the server. If ctx ends
// first, it returns the last progress that it had and an error. Observe may be nil; it gets each
// new progress, or the last one and why the server does not answer.
func (c *Client) Wait(ctx context.Context, query rest.ProgressQuery, observe func(rest.Progress, error)) (rest.Progress, error) {
	var last rest.Progress
	for query.Timeout = ""; ; query.Timeout = longestPoll.String() {
		current, err := c.Progress(ctx, query)
		refusal, refused := errors.AsType[*rest.Error](err)
		switch {
		case err != nil && ctx.Err() != nil:
			return last, ctx.Err()
		case refused && refusal.Status < http.StatusInternalServerError:
			return last, err
		case err != nil:
			query.Seen = "none" // so that the server answers as soon as it is back
		case current.Revision == last.Revision && !current.Stored.IsZero() && !last.Stored.IsZero() && !current.Stored.Equal(last.Stored):
			return last, fmt.Errorf("the server has lost revision %d, and made another of that number", last.Revision)
		default:
			// A write that comes meanwhile supersedes the change, and does not take its place.
			last, query.Seen, query.Revision = current, current.Digest, max(query.Revision, current.Revision)
		}
		if observe != nil {
			observe(last, err)
		}
		if last.Final {
			return last, nil
		}
		if err != nil {
			select {
			case <-time.After(redialDelay):
			case <-ctx.Done():
			}
		}
	}
}

// Matrix returns the state in every zone of the resources of a type in a mesh. Either may be empty, for all.
// Its route also takes name, a part of one; limit, 200 if absent; and seen and timeout, as a ProgressQuery has them.
func (c *Client) Matrix(ctx context.Context, typ api.Type, mesh string) (rest.Matrix, error) {
	return fetch[rest.Matrix](ctx, c, call{method: http.MethodGet, path: "/_status/matrix", query: url.Values{"type": {string(typ)}, "mesh": {mesh}}})
}
