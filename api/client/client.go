// Package client calls the REST API of a global or a zone.
//
// A refusal by the server is a [*rest.Error]. A Client is safe for concurrent use.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/loopback"
	"github.com/kds-mesh/kds/internal/network"
)

// Options are a client's credentials. On loopback none are needed.
type Options struct {
	Token string
	// RootCAs verifies the server. Nil means the system's roots.
	RootCAs *x509.CertPool
	// OnStale, if set, is called for each answer that has rest.StaleHeader.
	OnStale func()
}

// Client talks to one process.
type Client struct {
	base  *url.URL
	token string
	http  *http.Client
	types *api.Types
	// onStale may be nil.
	onStale func()
}

// New returns a client for the API at a URL such as http://127.0.0.1:5681.
func New(address string, options Options) (*Client, error) {
	base, err := url.Parse(strings.TrimSuffix(address, "/"))
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") || base.User != nil {
		return nil, errors.New("the API's address must be a URL like http://127.0.0.1:5681 or https://HOST:5681, without a password")
	}
	if options.Token != "" && base.Scheme == "http" && !loopback.IsHost(base.Hostname()) {
		return nil, fmt.Errorf("a token is not sent in plaintext to %s; use https://", base.Host)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: network.Dial, TLSClientConfig: &tls.Config{RootCAs: options.RootCAs, MinVersion: tls.VersionTLS12}}
	// A redirect would turn a write into a read, or take the token elsewhere.
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{base: base, token: options.Token, onStale: options.OnStale, types: api.NewTypes(), http: &http.Client{Transport: transport, CheckRedirect: noRedirects}}, nil
}

// Host is the host name or address in the client's URL.
func (c *Client) Host() string { return c.base.Hostname() }

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// HasStatus reports whether err is a refusal with that HTTP status.
func HasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*rest.Error](err)
	return ok && refusal.Status == status
}

type call struct {
	method string
	// path is escaped already.
	path  string
	query url.Values
	body  []byte
}

func (c *Client) do(ctx context.Context, r call) ([]byte, http.Header, error) {
	target := c.base.String() + r.path
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(r.body))
	if err != nil {
		return nil, nil, err
	}
	if r.body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot reach %s: %w", c.base, errors.Unwrap(err))
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, nil, fmt.Errorf("read the answer of %s: %w", c.base, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, nil, refusalOf(response, body)
	}
	if c.onStale != nil && response.Header.Get(rest.StaleHeader) != "" {
		c.onStale()
	}
	return body, response.Header, nil
}

func refusalOf(response *http.Response, body []byte) error {
	refusal := &rest.Error{}
	if json.Unmarshal(body, refusal) != nil || refusal.Title == "" {
		refusal = &rest.Error{Title: response.Status, Detail: fmt.Sprintf("%s answered %s; is it the API of kds?", response.Request.URL.Host, response.Status)}
	}
	refusal.Status = response.StatusCode
	return refusal
}

func fetch[T any](ctx context.Context, c *Client, r call) (T, error) {
	var result T
	body, _, err := c.do(ctx, r)
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal(body, &result); err != nil {
		return result, fmt.Errorf("%s does not answer like the API of kds: %w", c.base, err)
	}
	return result, nil
}

func get(path string) call { return call{method: http.MethodGet, path: path} }

// Index returns the product and version of the server.
func (c *Client) Index(ctx context.Context) (rest.Index, error) {
	return fetch[rest.Index](ctx, c, get("/"))
}

// Process says whether the server is a global or a zone.
func (c *Client) Process(ctx context.Context) (rest.Process, error) {
	return fetch[rest.Process](ctx, c, get("/_process"))
}
