package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

// Preview says what Apply would do, and to which zones and proxies. It writes nothing.
func (c *Client) Preview(ctx context.Context, resources []*api.Resource, options ApplyOptions) (rest.Preview, error) {
	return c.preview(ctx, resources, options, "false")
}

// Diff is Preview with a diff in the place of the zones.
func (c *Client) Diff(ctx context.Context, resources []*api.Resource, options ApplyOptions) (rest.Preview, error) {
	return c.preview(ctx, resources, options, "true")
}

func (c *Client) preview(ctx context.Context, resources []*api.Resource, options ApplyOptions, diff string) (rest.Preview, error) {
	request, err := c.applyCall("/_preview", resources, options)
	if err != nil {
		return rest.Preview{}, err
	}
	request.query.Set("diff", diff)
	return fetch[rest.Preview](ctx, c, request)
}

// Watch waits up to timeout for changes since a cursor. Type and mesh may be empty, for all. With no cursor
// it returns all that there is. A refusal with the status 410 means that the caller must start again with none.
func (c *Client) Watch(ctx context.Context, typ api.Type, mesh, cursor string, timeout time.Duration) (rest.Events, error) {
	query := url.Values{"type": {string(typ)}, "mesh": {mesh}, "cursor": {cursor}, "timeout": {timeout.String()}}
	return fetch[rest.Events](ctx, c, call{method: http.MethodGet, path: "/_watch", query: query})
}

// ProxyDetail describes a proxy, by its stored name or by that in its zone. About is zero, or the stored key of a resource whose Effect is wanted.
func (c *Client) ProxyDetail(ctx context.Context, proxy rest.Cause, about api.Key) (rest.ProxyDetail, error) {
	query := url.Values{"mesh": {proxy.Mesh}, "zone": {proxy.Zone}, "aboutType": {string(about.Type)}, "aboutMesh": {about.Mesh}, "aboutName": {about.Name}}
	path := "/_proxies/" + url.PathEscape(string(proxy.Type)) + "/" + url.PathEscape(proxy.Name) + "/detail"
	return fetch[rest.ProxyDetail](ctx, c, call{method: http.MethodGet, path: path, query: query})
}

// Concerned returns the proxies that a stored resource has a bearing on.
func (c *Client) Concerned(ctx context.Context, key api.Key) (rest.Concerned, error) {
	query := url.Values{"type": {string(key.Type)}, "mesh": {key.Mesh}, "name": {key.Name}}
	return fetch[rest.Concerned](ctx, c, call{method: http.MethodGet, path: "/_concerned", query: query})
}
