package plain

import (
	"time"

	"github.com/kds-mesh/kds/api"
)

// Route answers with Redirect if that is set, and otherwise forwards to Backends.
type Route struct {
	// Name is the policy that the route comes from, or "" for the default route.
	Name            string        `json:"name,omitempty"`
	Match           api.HTTPMatch `json:"match"`
	Client          Client        `json:"client,omitzero"`
	RequestHeaders  HeaderEdits   `json:"requestHeaders,omitzero"`
	ResponseHeaders HeaderEdits   `json:"responseHeaders,omitzero"`
	// Host and Path change the URL that is redirected to, or that the backend sees.
	Host     string      `json:"host,omitempty"`
	Path     *PathChange `json:"path,omitempty"`
	Redirect *Redirect   `json:"redirect,omitempty"`

	Backends    []Backend       `json:"backends,omitempty"`
	Mirrors     []Mirror        `json:"mirrors,omitempty"`
	Timeout     time.Duration   `json:"timeout,omitempty"`
	IdleTimeout time.Duration   `json:"idleTimeout,omitempty"`
	Retry       *Retry          `json:"retry,omitempty"`
	Hash        []api.HashInput `json:"hash,omitempty"`

	// Limit and Faults are for inbounds.
	Limit  *RequestLimit `json:"limit,omitempty"`
	Faults []Fault       `json:"faults,omitempty"`
}

// HeaderEdits removes, then sets, then adds headers.
type HeaderEdits struct {
	Set    []api.Header `json:"set,omitempty"`
	Add    []api.Header `json:"add,omitempty"`
	Remove []string     `json:"remove,omitempty"`
}

// PathChange replaces the whole path, or only the prefix that matched.
type PathChange struct {
	Value      string `json:"value"`
	PrefixOnly bool   `json:"prefixOnly,omitempty"`
}

// Redirect keeps from the request what it leaves zero.
type Redirect struct {
	Status uint32 `json:"status"`
	Scheme string `json:"scheme,omitempty"`
	Port   uint32 `json:"port,omitempty"`
}

// Backend gets a share of a route's requests, or of a listener's connections.
type Backend struct {
	To     Destination `json:"to"`
	Weight uint32      `json:"weight"`
}

// Mirror gets a copy of some of a route's requests.
type Mirror struct {
	To      Destination `json:"to"`
	Percent float64     `json:"percent"`
}
