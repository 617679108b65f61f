package plain

import (
	"fmt"

	"github.com/kds-mesh/kds/api"
)

// Patches are edits of a proxy's Envoy messages, and what their matches can ask about.
type Patches struct {
	Edits []Patch `json:"edits"`
	// Listeners and Clusters hold the mesh's own, by name.
	Listeners map[string]Traits `json:"listeners,omitempty"`
	Clusters  map[string]Traits `json:"clusters,omitempty"`
}

// Patch is one modification of a MeshProxyPatch.
type Patch struct {
	Place PatchPlace `json:"place"`
	// Title is how a problem names its policy.
	Title string `json:"title"`
	// The edit may hold a private key.
	api.ProxyPatch `json:"-"`
}

// PatchPlace says where a Patch was written.
type PatchPlace struct {
	Policy api.Key `json:"policy"`
	Index  int     `json:"index"`
}

// Field is the path within the policy.
func (p PatchPlace) Field() string {
	return fmt.Sprintf("spec.default.appendModifications[%d]", p.Index)
}

// Traits describe a listener or cluster as Kuma would have made it, so that a patch written for Kuma finds it.
type Traits struct {
	Origin string            `json:"origin"`
	Names  []string          `json:"names,omitempty"`
	Tags   map[string]string `json:"tags,omitempty"`
	// Routes and Hosts are the names of a listener's route configuration and virtual host.
	Routes []string `json:"routes,omitempty"`
	Hosts  []string `json:"hosts,omitempty"`
}
