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

// Links returns every zone's link on the global, and its own on a zone.
func (c *Client) Links(ctx context.Context) ([]rest.Link, error) {
	list, err := fetch[rest.Items[rest.Link]](ctx, c, get("/_links"))
	return list.Items, err
}

// Link returns one zone's link, with what did not get across it.
func (c *Client) Link(ctx context.Context, zone string) (rest.Link, error) {
	return fetch[rest.Link](ctx, c, get("/_links/"+url.PathEscape(zone)))
}

// Adopt accepts the deletions and overwrites that are held on a zone's link.
func (c *Client) Adopt(ctx context.Context, zone string) error {
	_, _, err := c.do(ctx, call{method: http.MethodPost, path: "/_links/" + url.PathEscape(zone) + "/adopt"})
	return err
}

// Proxies returns the proxies of a mesh, or of all if mesh is empty.
func (c *Client) Proxies(ctx context.Context, mesh string) ([]rest.Proxy, error) {
	list, err := fetch[rest.Items[rest.Proxy]](ctx, c, call{method: http.MethodGet, path: "/_proxies", query: url.Values{"mesh": {mesh}}})
	return list.Items, err
}

// AwaitProxy waits up to timeout until one of a zone's proxies has acknowledged a
// revision or has rejected it, and returns its state either way.
func (c *Client) AwaitProxy(ctx context.Context, proxy api.Key, revision api.Revision, timeout time.Duration) (rest.Proxy, error) {
	return fetch[rest.Proxy](ctx, c, call{
		method: http.MethodGet, path: "/_proxies/" + url.PathEscape(string(proxy.Type)) + "/" + url.PathEscape(proxy.Name),
		query: url.Values{"mesh": {proxy.Mesh}, "revision": {fmt.Sprint(revision)}, "timeout": {timeout.String()}},
	})
}

// ProxiesBehind waits up to timeout until a revision of the server is live, and returns
// who is behind. A zone answers for its connected proxies. The global answers for all
// that should be connected, and lists a whole zone as an entry without a name.
func (c *Client) ProxiesBehind(ctx context.Context, revision api.Revision, timeout time.Duration) ([]rest.Proxy, error) {
	list, err := fetch[rest.Items[rest.Proxy]](ctx, c, call{
		method: http.MethodGet, path: fmt.Sprintf("/_revisions/%d/behind", revision), query: url.Values{"timeout": {timeout.String()}},
	})
	return list.Items, err
}

// ProxyOutput returns output of a proxy's admin port: "xds", "stats" or "clusters".
func (c *Client) ProxyOutput(ctx context.Context, proxy api.Key, output string) ([]byte, error) {
	path, err := c.itemPath(proxy)
	if err != nil {
		return nil, err
	}
	body, _, err := c.do(ctx, get(path+"/"+url.PathEscape(output)))
	return body, err
}
