package api

import (
	"encoding/json"
	"slices"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// MeshProxyPatchType is the type of [MeshProxyPatch].
const MeshProxyPatchType Type = "MeshProxyPatch"

// MeshProxyPatch edits a proxy's Envoy configuration after all other policies.
type MeshProxyPatch struct {
	TargetRef *TargetRef   `json:"targetRef,omitempty"`
	Default   ProxyPatches `json:"default"`
}

// ProxyPatches are the settings of a MeshProxyPatch.
type ProxyPatches struct {
	AppendModifications []ProxyPatch `json:"appendModifications,omitzero"`
}

// ProxyPatch edits one kind of Envoy resource: exactly one field is set.
type ProxyPatch struct {
	Cluster       *ResourcePatch[EnvoyMatch]       `json:"cluster,omitempty"`
	Listener      *ResourcePatch[ListenerMatch]    `json:"listener,omitempty"`
	NetworkFilter *FilterPatch                     `json:"networkFilter,omitempty"`
	HTTPFilter    *FilterPatch                     `json:"httpFilter,omitempty"`
	VirtualHost   *ResourcePatch[VirtualHostMatch] `json:"virtualHost,omitempty"`
}

// ResourcePatch adds, removes or changes clusters, listeners or virtual hosts.
type ResourcePatch[Match any] struct {
	Match     *Match `json:"match,omitempty"`
	Operation string `json:"operation" enum:"Add,Remove,Patch"`
	PatchContent
}

// FilterPatch edits a chain of filters, in which the place matters.
type FilterPatch struct {
	Match     *FilterMatch `json:"match,omitempty"`
	Operation string       `json:"operation" enum:"Remove,Patch,AddFirst,AddBefore,AddAfter,AddLast"`
	PatchContent
}

// PatchContent is what an operation adds or changes.
type PatchContent struct {
	// Value is an Envoy resource, or a part of one, as YAML.
	Value       *string     `json:"value,omitempty"`
	JSONPatches []JSONPatch `json:"jsonPatches,omitzero"`
}

// JSONPatch is one operation of RFC 6902.
type JSONPatch struct {
	Op    string          `json:"op" enum:"add,remove,replace,move,copy"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
	From  *string         `json:"from,omitempty"`
}

// EnvoyMatch picks Envoy resources by name, and by what generated them.
type EnvoyMatch struct {
	Origin *string `json:"origin,omitempty"`
	Name   *string `json:"name,omitempty"`
}

// ListenerMatch picks listeners.
type ListenerMatch struct {
	EnvoyMatch
	Tags map[string]string `json:"tags,omitzero"`
}

// FilterMatch picks filters.
type FilterMatch struct {
	EnvoyMatch
	ListenerName *string           `json:"listenerName,omitempty"`
	ListenerTags map[string]string `json:"listenerTags,omitzero"`
}

// VirtualHostMatch picks virtual hosts.
type VirtualHostMatch struct {
	EnvoyMatch
	RouteConfigurationName *string `json:"routeConfigurationName,omitempty"`
}

// IsSpec implements [Spec].
func (*MeshProxyPatch) IsSpec() {}

// Target implements [Policy].
func (p *MeshProxyPatch) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (*MeshProxyPatch) Destinations() []TargetRef { return nil }

func meshProxyPatchDescriptor() *Descriptor {
	return policyDescriptor(MeshProxyPatchType, "meshproxypatches", "mpp", func() Spec { return &MeshProxyPatch{} }, checkMeshProxyPatch).
		applied("they apply it to sidecars")
}

// A patch can give a listener or a cluster its own TLS key, and a filter its passwords.
func (p *MeshProxyPatch) holdsSecret() bool {
	return slices.ContainsFunc(p.Default.AppendModifications, func(patch ProxyPatch) bool {
		text, err := json.Marshal(patch)
		return err != nil || privateKeyPattern.Match(text) || slices.ContainsFunc(patch.contents(), PatchContent.holdsSecret)
	})
}

func (p ProxyPatch) contents() (contents []PatchContent) {
	if p.Cluster != nil {
		contents = append(contents, p.Cluster.PatchContent)
	}
	if p.Listener != nil {
		contents = append(contents, p.Listener.PatchContent)
	}
	if p.VirtualHost != nil {
		contents = append(contents, p.VirtualHost.PatchContent)
	}
	for _, filter := range []*FilterPatch{p.NetworkFilter, p.HTTPFilter} {
		if filter != nil {
			contents = append(contents, filter.PatchContent)
		}
	}
	return contents
}

func (c PatchContent) holdsSecret() bool {
	return c.Value != nil && envoyproto.HoldsCredential("", []byte(*c.Value)) ||
		slices.ContainsFunc(c.JSONPatches, func(p JSONPatch) bool { return envoyproto.HoldsCredential(p.Path, p.Value) })
}
