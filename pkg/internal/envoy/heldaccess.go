package envoy

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	directresponsev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/direct_response/v3"
	networkrbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/rbac/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// TakeAccess makes the inbounds of an old config admit the callers that those of the current one do, and changes
// nothing else. So a proxy that is held on an old config does not keep a permission that has been revoked.
func (c *Config) TakeAccess(current *Config) {
	for _, t := range []Type{envoyproto.Route, envoyproto.Extension} {
		for name, old := range c[t] {
			// What belongs to a listener of the mesh is named after its socket.
			listener, _, _ := strings.Cut(name, "/")
			_, err := netip.ParseAddrPort(listener)
			switch now := current.Get(Reference{Type: t, Name: name}); {
			case err != nil || now == nil || now.Version == old.Version:
			case t == envoyproto.Route:
				c[t][name] = withAccessOf(old, now)
			case refusesConnections(now):
				c[t][name] = now
			}
		}
	}
}

func refusesConnections(extension *Resource) bool {
	var filter corev3.TypedExtensionConfig
	return extension.Payload.UnmarshalTo(&filter) == nil &&
		(filter.GetTypedConfig().MessageIs(&networkrbacv3.RBAC{}) || filter.GetTypedConfig().MessageIs(&directresponsev3.Config{}))
}

func withAccessOf(old, current *Resource) *Resource {
	var routes, model routev3.RouteConfiguration
	if old.Payload.UnmarshalTo(&routes) != nil || current.Payload.UnmarshalTo(&model) != nil {
		return old
	}
	access := map[string]*anypb.Any{}
	for _, host := range model.GetVirtualHosts() {
		access[host.GetName()] = host.GetTypedPerFilterConfig()[httpAccessFilter]
	}
	changed := false
	for _, host := range routes.GetVirtualHosts() {
		if wanted := access[host.GetName()]; wanted != nil && !proto.Equal(wanted, host.GetTypedPerFilterConfig()[httpAccessFilter]) {
			if host.TypedPerFilterConfig == nil {
				host.TypedPerFilterConfig = map[string]*anypb.Any{}
			}
			host.TypedPerFilterConfig[httpAccessFilter], changed = wanted, true
		}
	}
	if !changed {
		return old
	}
	resource, err := NewEncoder().encode(&routes)
	if err != nil {
		return old
	}
	return resource
}

// Unpatched returns what the policies alone make of a proxy, for TakeAccess. It is nil if that
// cannot be built either, or if a patch has a say in who may call, which this would undo.
func (e *Encoder) Unpatched(proxy plain.Proxy) *Config {
	if proxy.Patches != nil && slices.ContainsFunc(proxy.Patches.Edits, func(edit plain.Patch) bool {
		text, err := json.Marshal(edit.ProxyPatch)
		return err != nil || bytes.Contains(text, []byte(".rbac"))
	}) {
		return nil
	}
	proxy.Patches, proxy.EnvoyConfigs = nil, nil
	config, _ := e.Config(&proxy) // the caller has reported why
	return config
}
