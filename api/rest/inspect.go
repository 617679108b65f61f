package rest

import (
	"encoding/json"

	"github.com/kds-mesh/kds/api"
)

// Preview is what an apply would do.
type Preview struct {
	// Revision is the newest one, against which it was worked out.
	Revision api.Revision `json:"revision"`
	Results  []Result     `json:"results"`
	// Plan names the RolloutPlan under which the change would be staged.
	Plan string `json:"plan,omitempty"`
	// Diff is a unified diff with secrets masked, if it was asked for.
	Diff string `json:"diff,omitempty"`
	// Zones are those that would get some of the change. They are left out if the diff was asked for.
	Zones []ZonePreview `json:"zones,omitempty"`
}

// ZonePreview is what a change would do in one zone.
type ZonePreview struct {
	Zone string `json:"zone"`
	// Affected and Unaffected count its proxies, and Proxies names the first 20 affected ones.
	Affected   int       `json:"affected"`
	Unaffected int       `json:"unaffected"`
	Proxies    []api.Key `json:"proxies,omitempty"`
	// Problems are what would be left out of some proxy's configuration, or keep it from being built. At most 20.
	Problems []string `json:"problems,omitempty"`
	// Pins would keep some of the change from it. The counts are of the rest.
	Pins []Pin `json:"pins,omitempty"`
}

// Events is one answer of a watch.
type Events struct {
	// Items has the latest change of each resource since the cursor that was sent, oldest first.
	Items []Event `json:"items"`
	// Cursor is what to send next. It stays good through a restart of the server.
	Cursor string `json:"cursor"`
}

// Event says that a resource was written or deleted.
type Event struct {
	api.Key
	Revision api.Revision      `json:"revision"`
	Deleted  bool              `json:"deleted,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// Resource is the Universal form. It is absent after a deletion, in a watch of all types, and if it holds a secret.
	Resource json.RawMessage `json:"resource,omitempty"`
}

// ProxyDetail is what a proxy's zone and its admin port say of it.
type ProxyDetail struct {
	Proxy
	// Estimated says why the zone could not be asked. Policies, Settings and Effect are then
	// worked out from what the global holds, and there are no Types.
	Estimated string `json:"estimated,omitempty"`
	// Unread says why the admin port could not be read. Types then have no counters, and nothing is known to be Missing.
	Unread string      `json:"unread,omitempty"`
	Types  []TypeState `json:"types,omitempty"`
	// Policies are all that select it.
	Policies []Cause   `json:"policies"`
	Settings []Setting `json:"settings"`
	// Effect is set if a resource was asked about.
	Effect *Effect `json:"effect,omitempty"`
}

// TypeState is how far a proxy is with one type of xDS resource.
type TypeState struct {
	// Type is CDS, EDS, SDS, LDS, RDS or ECDS.
	Type  string `json:"type"`
	State State  `json:"state"`
	// Rejection is Envoy's own text.
	Rejection string `json:"rejection,omitempty"`
	// Resources counts those that it should have, and Missing names those that are not active as they should be.
	Resources int      `json:"resources"`
	Missing   []string `json:"missing,omitempty"`
	// Succeeded, Rejected and Failed sum Envoy's update_success, update_rejected and update_failure.
	Succeeded uint64 `json:"succeeded"`
	Rejected  uint64 `json:"rejected"`
	Failed    uint64 `json:"failed"`
	// Version is Envoy's version_text, for CDS and LDS.
	Version string `json:"version,omitempty"`
}

// Setting is one field of the merged policies of a proxy.
type Setting struct {
	// Scope is what it applies to, such as "to backend", "inbound 8080" or "proxy".
	Scope string `json:"scope"`
	Field string `json:"field"`
	Claim
	// Overridden are the weaker claims on the field, the strongest first.
	Overridden []Claim `json:"overridden,omitempty"`
}

// Claim is the value that one policy gives a field. It is "***" if the policy holds a secret.
type Claim struct {
	Value  string `json:"value"`
	Policy Cause  `json:"policy"`
}

// Effect is what one resource does to one proxy.
type Effect struct {
	// Held means that the proxy's zone has the resource. Digest identifies the spec that it has, for a policy without a secret.
	Held   bool   `json:"held"`
	Digest string `json:"digest,omitempty"`
	// Resources are the xDS resources that it brings or alters, each as "RDS name". Missing are those not active as they should be.
	Resources []string `json:"resources,omitempty"`
	Missing   []string `json:"missing,omitempty"`
	// Removed are those that it takes away. They may linger, so they are not looked for.
	Removed []string `json:"removed,omitempty"`
}

// Concerned are the proxies that a resource has a bearing on.
type Concerned struct {
	Total int `json:"total"`
	// Proxies are ten at most, first those on which some of it is overridden. Each has the name that its zone knows.
	Proxies []Cause `json:"proxies"`
	// Digest is what an Effect has if the zone holds this very version.
	Digest string `json:"digest,omitempty"`
}
