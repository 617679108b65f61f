package rest

import (
	"time"

	"github.com/kds-mesh/kds/api"
)

// State says how far a zone or a proxy is with its configuration.
type State string

// The states. Only Synced means that all is done.
const (
	Synced   State = "synced"
	Pending  State = "pending"
	Rejected State = "rejected"
	// Held: deletions or overwrites wait for an adoption, or a change for the zone's wave of a rollout.
	Held    State = "held"
	Offline State = "offline"
	// Stalled: the link ended because the peer stopped answering.
	Stalled State = "stalled"
	// Online is all that the global knows of a connected proxy, and Unknown is a
	// proxy whose zone is not connected.
	Online  State = "online"
	Unknown State = "unknown"
)

// Link is the KDS link of one zone, as the process that answers sees it.
type Link struct {
	Zone    string `json:"zone"`
	State   State  `json:"state"`
	Enabled bool   `json:"enabled"`
	// Since is when the link came up or went down, and LastProgress when the peer last sent anything.
	Since        time.Time `json:"since,omitzero"`
	LastProgress time.Time `json:"lastProgress,omitzero"`
	// Error says why the last link ended.
	Error string `json:"error,omitempty"`
	// Version is the peer's; Features are those that both ends have.
	Version  string   `json:"version,omitempty"`
	Features []string `json:"features,omitempty"`
	// Acknowledged is the revision of this process up to which the peer has
	// answered, and Lag how many have come since.
	Acknowledged api.Revision `json:"acknowledged"`
	Lag          api.Revision `json:"lag"`
	// Proxies counts the zone's Dataplanes.
	Proxies int `json:"proxies"`
	// On the global, Behind counts by state the proxies that a connected zone names as not synced, and Rejecting is one that rejects.
	Behind    map[State]int `json:"behind,omitempty"`
	Rejecting *Laggard      `json:"rejecting,omitempty"`
	// Pins are the zone's, as the global last heard. HeldBy are the rollouts whose wave for it has not started.
	Pins   []Pin          `json:"pins,omitempty"`
	HeldBy []api.Revision `json:"heldBy,omitempty"`

	// The rest is filled only when one link is asked for.

	// RejectedByZone and RejectedByGlobal are what each end did not take.
	RejectedByZone   []Verdict `json:"rejectedByZone,omitempty"`
	RejectedByGlobal []Verdict `json:"rejectedByGlobal,omitempty"`
	// Withheld is what the global did not send the zone.
	Withheld []Verdict `json:"withheld,omitempty"`
	// Notes tell of types and settings that do not cross the link, or have no effect past it.
	Notes []string `json:"notes,omitempty"`
}

// Overall is State, unless the link is well and the zone lacks something all the same, because of a pin or a rollout.
func (l Link) Overall() State {
	switch {
	case l.State != Synced && l.State != Pending:
		return l.State
	case len(l.Pins) > 0:
		return Pinned
	case len(l.HeldBy) > 0:
		return Held
	default:
		return l.State
	}
}

// Verdict says why one resource did not get across.
type Verdict struct {
	Resource string `json:"resource"`
	Reason   string `json:"reason"`
	// Held marks what an adoption would let through.
	Held bool `json:"held,omitempty"`
}

// Proxy is a Dataplane, ZoneIngress or ZoneEgress, or an Envoy that has connected under a name which has none.
type Proxy struct {
	Type api.Type `json:"type"`
	// Mesh is empty for an ingress or an egress.
	Mesh  string `json:"mesh"`
	Name  string `json:"name"`
	Zone  string `json:"zone"`
	State State  `json:"state"`
	// Services are the service tags of its inbounds.
	Services  []string  `json:"services,omitempty"`
	Since     time.Time `json:"since,omitzero"`
	Envoy     string    `json:"envoy,omitempty"`
	Transport string    `json:"transport,omitempty"`
	// Rejection is Envoy's own text, or why no configuration can be built.
	Rejection string `json:"rejection,omitempty"`
	// Problems says what was asked for and is left out of its configuration, or has no endpoint.
	Problems []string `json:"problems,omitempty"`
}
