package api

// MeshPhaseType is the type of [MeshPhase].
const MeshPhaseType Type = "MeshPhase"

// The names of a mesh's two phases.
const (
	// GlobalPhaseName is written by the global, and is where all zones are to be.
	GlobalPhaseName = "global"
	// ZonePhaseName is written by a zone, stays there, and is what its proxies are told.
	ZonePhaseName = "zone"
)

// MeshPhase says how far a mesh's mutual TLS has come towards what its Mesh asks
// for. Only control planes read and write it, and it holds the CA's key.
type MeshPhase struct {
	Terms TLSTerms `json:"terms"`
	// Phase names the step that led to Terms, until every proxy has confirmed it.
	// Some may then still go by Before.
	Phase  string    `json:"phase,omitempty"`
	Before *TLSTerms `json:"before,omitempty"`
	// Since is the writer's revision from which on the change has been under way.
	Since Revision `json:"since,omitempty"`
	// Waived are the zones and proxies that this change does not wait for, and
	// WaivedOnce those that only this phase does not.
	Waived     []string `json:"waived,omitempty"`
	WaivedOnce []string `json:"waivedOnce,omitempty"`

	// The rest is set only by the global.

	// Written is a digest of the Mesh's mtls and its Secrets. A zone that holds others does not follow this phase.
	Written string `json:"written,omitempty"`
	// Shown is what zones get that know no phases, such as Kuma's.
	Shown *ShownTLS `json:"shown,omitempty"`
}

// TLSTerms is what the proxies of a mesh send and accept.
type TLSTerms struct {
	// Stage is 0 for off, 1 for accepting TLS, 2 for sending it too, and 3 for enforcing the mode.
	Stage      int  `json:"stage"`
	Permissive bool `json:"permissive,omitempty"`
	// Cert and Key are the issuer's, and Roots the chains to trust, in order. All are PEM.
	Cert     string   `json:"cert,omitempty"`
	Key      string   `json:"key,omitempty"`
	Roots    []string `json:"roots,omitempty"`
	Lifetime Duration `json:"lifetime,omitempty"`
	// Problem says why there is no issuer although mTLS is on.
	Problem string `json:"problem,omitempty"`
}

// ShownTLS is a version of a Mesh's mtls, as protobuf, and of the Secrets that it names.
type ShownTLS struct {
	MTLS    []byte            `json:"mtls,omitempty"`
	Secrets map[string][]byte `json:"secrets,omitempty"`
}

// IsSpec implements [Spec].
func (*MeshPhase) IsSpec() {}

func (*MeshPhase) holdsSecret() bool { return true }

func meshPhaseDescriptor() *Descriptor {
	return &Descriptor{
		Type: MeshPhaseType, MeshScoped: true, Flow: FlowDown, KeepsName: true, Sensitive: true,
		NewSpec: func() Spec { return &MeshPhase{} },
		Effect:  "they follow it through a [change of mTLS](mtls.md). Only control planes read and write it",
	}
}
