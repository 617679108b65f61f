package rest

import (
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
)

// Laggard is a proxy, or a whole zone, on which a revision is not known to be live.
type Laggard struct {
	Zone string `json:"zone"`
	// Type, Mesh and Name are empty for a whole zone. Mesh alone is set for a mesh in a zone.
	Type   api.Type `json:"type,omitempty"`
	Mesh   string   `json:"mesh,omitempty"`
	Name   string   `json:"name,omitempty"`
	State  State    `json:"state"`
	Reason string   `json:"reason,omitempty"`
	// Rollout keeps the revision from the zone. Queued means that it is moving towards the zone's wave.
	Rollout api.Revision `json:"rollout,omitempty"`
	Queued  bool         `json:"queued,omitempty"`
}

// ID is ZONE or ZONE/PROXY, as an operator names it to proceed without it.
func (l Laggard) ID() string {
	if l.Name == "" {
		return l.Zone
	}
	return l.Zone + "/" + l.Name
}

// IsStuck reports whether waiting for it is in vain.
func (l Laggard) IsStuck() bool {
	return l.State == Rejected || l.State == Held && !l.Queued || l.State == Unknown || l.State == Pinned
}

// Proxy returns the laggard in the form of a list of proxies, where a zone is an entry without a name.
func (l Laggard) Proxy() Proxy {
	proxy := Proxy{Type: l.Type, Mesh: l.Mesh, Name: l.Name, Zone: l.Zone, State: l.State}
	if l.State == Rejected {
		proxy.Rejection = l.Reason
	} else if l.Reason != "" {
		proxy.Problems = []string{l.Reason}
	}
	return proxy
}

// Halted is the state of a change of mTLS that waits for something which needs an operator.
const Halted State = "halted"

// MutualTLS is how far a mesh's mTLS has come towards what its Mesh asks for.
type MutualTLS struct {
	Mesh string `json:"mesh"`
	// State is Synced, Pending, Halted, or Rejected if there is a Problem.
	State State `json:"state"`
	// Phase is "prepare", "switch" or "finish" while a change is under way.
	Phase string `json:"phase,omitempty"`
	// InEffect is what proxies are told now, and Wanted what they will be told in the end.
	InEffect TLSTerms `json:"inEffect"`
	Wanted   TLSTerms `json:"wanted"`
	// WaitingFor has not confirmed the phase, and Waived names what it does not wait for.
	WaitingFor []Laggard `json:"waitingFor,omitempty"`
	Waived     []string  `json:"waived,omitempty"`
	// Problem says why the CA that the Mesh names cannot be used.
	Problem string `json:"problem,omitempty"`
}

// MutualTLSChanges lists the meshes that are not Synced.
type MutualTLSChanges struct {
	Items []MutualTLS `json:"items"`
}

// IsFinal reports whether the change is done, or cannot go on by itself.
func (m MutualTLS) IsFinal() bool {
	return m.State == Synced || m.Problem != "" || slices.ContainsFunc(m.WaitingFor, Laggard.IsStuck)
}

// TLSTerms sums up what proxies send and accept.
type TLSTerms struct {
	// Mode is "off", "accepting", "originating", "permissive" or "strict".
	Mode string `json:"mode"`
	// Issuer and Trusted are the first bytes of the SHA-256 of CA certificates, in hex.
	Issuer  string    `json:"issuer,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	Trusted []string  `json:"trusted,omitempty"`
}

// Proceed lets a change of mTLS go on without some zones or proxies.
type Proceed struct {
	// Without holds the IDs of laggards. Empty means all that halt the phase now.
	Without []string `json:"without,omitempty" maxItems:"1000"`
	// OnePhase waives them for this phase only, not for the rest of the change.
	OnePhase bool `json:"onePhase,omitempty"`
}
