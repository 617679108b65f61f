package zone

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/masked"
)

const (
	adminTimeout   = 20 * time.Second
	maxAdminOutput = 256 << 20
)

// AdminOutput implements httpapi.Role, and answers the global's queries. It dials
// only the address that the proxy is connected from, and only these three pages.
func (z *zone) AdminOutput(ctx context.Context, query mux.AdminQuery) ([]byte, error) {
	if len(query.Question) > 0 {
		return z.detail(ctx, query)
	}
	proxy, connected := z.proxies.Proxy(query.Proxy)
	if !connected {
		return nil, fmt.Errorf("%.600s is not connected", query.Proxy)
	}
	if !proxy.Admin.IsValid() {
		return nil, fmt.Errorf("%s has no admin port; give it one with --admin-port", query.Proxy)
	}
	parameters := url.Values{}
	for name, set := range map[string]bool{"include_eds": query.IncludeEndpoints, "usedonly": query.UsedOnly} {
		if set {
			parameters.Set(name, "")
		}
	}
	if query.JSON {
		parameters.Set("format", "json")
	}
	page := map[mux.AdminOutput]string{mux.ConfigDump: "/config_dump", mux.Stats: "/stats", mux.Clusters: "/clusters"}[query.Output]
	output, err := fetch(ctx, &url.URL{Scheme: "http", Host: proxy.Admin.String(), Path: page, RawQuery: parameters.Encode()})
	if err != nil {
		return nil, fmt.Errorf("the admin port of %s: %w (on another machine it must listen on more than loopback: see --admin-address)", query.Proxy, err)
	}
	return masked.AdminOutput(query.Output, output), nil
}

func fetch(ctx context.Context, page *url.URL) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, err
	}
	// A bare transport follows no redirect and uses no proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	// Whatever else may listen on the port is not the caller's to read.
	if response.StatusCode != http.StatusOK || response.Header.Get("Server") != "envoy" {
		return nil, fmt.Errorf("it answered %d, or is not Envoy's", response.StatusCode)
	}
	output, err := io.ReadAll(io.LimitReader(response.Body, maxAdminOutput+1))
	if len(output) > maxAdminOutput {
		return nil, fmt.Errorf("its output is larger than the limit of %d MiB", maxAdminOutput>>20)
	}
	return output, err
}
