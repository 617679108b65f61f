// Package rest holds the bodies of the REST API, other than resources. Those of
// Kuma's routes are as kumactl reads them.
package rest

import (
	"encoding/json"
	"strings"

	"github.com/kds-mesh/kds/api"
)

// Index is the answer at "/".
type Index struct {
	Product    string `json:"product"`
	Version    string `json:"version"`
	Hostname   string `json:"hostname"`
	InstanceID string `json:"instanceId"`
	ClusterID  string `json:"clusterId"`
	GUI        string `json:"gui"`
}

// Process says what answers at an address.
type Process struct {
	Mode api.Origin `json:"mode"`
	// Zone and XDSAddress are set in a zone. The host is empty if it listens on every address.
	Zone       string `json:"zone,omitempty"`
	XDSAddress string `json:"xdsAddress,omitempty"`
	// XDSReplicas are the addresses of the zone's other replicas.
	XDSReplicas []string `json:"xdsReplicas,omitempty"`
	// XDSInsecure means that the xDS port has neither TLS nor tokens.
	XDSInsecure bool         `json:"xdsInsecure,omitempty"`
	Revision    api.Revision `json:"revision"`
}

// List is one page of resources in the Universal form.
type List struct {
	Total int               `json:"total"`
	Items []json.RawMessage `json:"items"`
	// Next is the URL of the next page, or null.
	Next *string `json:"next"`
	// Withheld counts the resources left out because they hold a key, and the caller is no admin.
	Withheld int `json:"withheld,omitempty"`
}

// Written is the answer to a PUT or DELETE of one resource.
type Written struct {
	Warnings []string `json:"warnings,omitempty"`
	// Rollout is as in Applied.
	Rollout api.Revision `json:"rollout,omitempty"`
}

// RevisionHeader is on the answer to a write, and names the revision that holds it.
const RevisionHeader = "Kds-Revision"

// Applied is the outcome of one transaction.
type Applied struct {
	Revision api.Revision `json:"revision"`
	// Results follow the order of the request. What the write brought with it comes after.
	Results []Result `json:"results"`
	// Rollout is the one that the write began, or that still holds what it asked for.
	Rollout api.Revision `json:"rollout,omitempty"`
}

// Result is what happened to one resource.
type Result struct {
	api.Key
	// Outcome is created, configured, unchanged, deleted or pruned.
	Outcome  string      `json:"outcome"`
	Warnings []Violation `json:"warnings,omitempty"`
}

// Violation is a finding about one field.
type Violation struct {
	Field  string `json:"field"`
	Reason string `json:"reason"`
	// Resource is the one concerned, and Line its place in the request's body, if known.
	Resource *api.Key `json:"resource,omitempty"`
	Line     int      `json:"line,omitempty"`
}

// Error is the body of every failure.
type Error struct {
	Type   string `json:"type"`
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
	// Details repeats Detail for older clients.
	Details           string      `json:"details"`
	InvalidParameters []Violation `json:"invalid_parameters,omitempty"`
}

func (e *Error) Error() string {
	lines := []string{e.Detail}
	for _, v := range e.InvalidParameters {
		line := api.Problem{Field: v.Field, Reason: v.Reason}.String()
		if v.Resource != nil {
			line = v.Resource.String() + ": " + line
		}
		if !strings.Contains(e.Detail, v.Reason) {
			lines = append(lines, "  "+line)
		}
	}
	return strings.Join(lines, "\n")
}

// GetStatus returns the HTTP status.
func (e *Error) GetStatus() int { return e.Status }

// Items is a list that has no pages.
type Items[T Link | Proxy | Token] struct {
	Items []T `json:"items"`
}
