package envoy

import (
	"crypto/sha256"
	"fmt"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

const retireScript = "function envoy_on_request(request) request:streamInfo():drainConnectionUponCompletion() end"

// retireOldManagers makes a drain fail no request. Envoy asks a client to leave a draining
// chain only by chance, and cuts it at the end. So each connection manager has a filter
// that asks at once, named after the manager's content, and the routes turn off only
// those of the current managers.
func (m *Messages) retireOldManagers() {
	for _, listener := range m.Listeners {
		for _, chain := range chainsOf(listener) {
			for _, filter := range chain.GetFilters() {
				if packed := filter.GetTypedConfig(); packed.MessageIs((*hcmv3.HttpConnectionManager)(nil)) {
					m.addRetirement(packed)
				}
			}
		}
	}
}

func (m *Messages) addRetirement(packed *anypb.Any) {
	manager := &hcmv3.HttpConnectionManager{}
	m.fail(packed.UnmarshalTo(manager))
	i := slices.IndexFunc(m.Routes, func(r *routev3.RouteConfiguration) bool { return r.GetName() == manager.GetRds().GetRouteConfigName() })
	if i < 0 {
		return
	}
	digest := sha256.Sum256(packed.GetValue())
	filter := m.httpFilter(fmt.Sprintf("retire.%x", digest[:8]), &luav3.Lua{DefaultSourceCode: inlineText(retireScript), SharedVmId: "retire"})
	manager.HttpFilters = slices.Insert(manager.HttpFilters, 0, filter)
	m.fail(anypb.MarshalFrom(packed, manager, proto.MarshalOptions{Deterministic: true}))
	if m.Routes[i].TypedPerFilterConfig == nil {
		m.Routes[i].TypedPerFilterConfig = map[string]*anypb.Any{}
	}
	m.Routes[i].TypedPerFilterConfig[filter.GetName()] = m.turnedOff()
}

func (m *Messages) turnedOff() *anypb.Any { return m.pack(&routev3.FilterConfig{Disabled: true}) }
