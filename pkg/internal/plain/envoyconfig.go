package plain

import "github.com/kds-mesh/kds/internal/rawconfig"

// EnvoyConfig is Envoy's own configuration, with what it takes from the mesh.
type EnvoyConfig struct {
	// Name is what messages call it.
	Name   string            `json:"name"`
	Config *rawconfig.Config `json:"-"`
	// Backends holds, by cluster name, the mesh's cluster for each backendRef that resolves.
	Backends map[string]Cluster `json:"backends,omitempty"`
	// Secrets holds the bytes of the Secrets that it names and may have.
	Secrets map[string][]byte `json:"-"`
	// Fault says why it cannot be served. To serve the rest without it would close its ports.
	Fault string `json:"fault,omitempty"`
}
