package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/kds-mesh/kds/api/rest"
)

// MutualTLS waits up to timeout until a mesh's change of mTLS is done or cannot go on, and says how far it is.
func (c *Client) MutualTLS(ctx context.Context, mesh string, timeout time.Duration) (rest.MutualTLS, error) {
	return fetch[rest.MutualTLS](ctx, c, call{method: http.MethodGet, path: "/_mtls/" + url.PathEscape(mesh), query: url.Values{"timeout": {timeout.String()}}})
}

// ProceedWithMutualTLS lets a mesh's change of mTLS go on without some zones or proxies, and returns those.
func (c *Client) ProceedWithMutualTLS(ctx context.Context, mesh string, request rest.Proceed) (rest.Proceed, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return rest.Proceed{}, err
	}
	return fetch[rest.Proceed](ctx, c, call{method: http.MethodPost, path: "/_mtls/" + url.PathEscape(mesh) + "/proceed", body: body})
}
