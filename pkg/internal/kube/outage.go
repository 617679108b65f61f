package kube

import (
	"errors"
	"net/http"
	"syscall"
)

// outageReporter reports the watches that find the API server down. Client-go tries those again without telling its error handler.
type outageReporter struct {
	next    http.RoundTripper
	cluster *Cluster
}

func (c *Cluster) reportOutages(next http.RoundTripper) http.RoundTripper {
	return outageReporter{next, c}
}

func (r outageReporter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if errors.Is(err, syscall.ECONNREFUSED) && request.URL.Query().Has("watch") {
		r.cluster.fail(request.Context(), "watch the cluster", err)
	}
	return response, err
}
