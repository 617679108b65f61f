package envoy

import (
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/types/known/anypb"
)

// slot is a place in a listener whose filter comes over ECDS. Any edit within a
// listener drains it; an edit of a slot only changes what new connections get.
type slot struct {
	name string
	// types are those that can fill it.
	types []string
}

func slots() []slot {
	const filters = "type.googleapis.com/envoy.extensions.filters."
	return []slot{
		{"inspector", []string{filters + "listener.tls_inspector.v3.TlsInspector", filters + "listener.original_dst.v3.OriginalDst"}},
		{"rate_limit", []string{filters + "network.local_ratelimit.v3.LocalRateLimit"}},
		{"access", []string{filters + "network.rbac.v3.RBAC"}},
		{"proxy", []string{filters + "network.tcp_proxy.v3.TcpProxy", filters + "network.direct_response.v3.Config"}},
	}
}

func (m *Messages) moveFiltersToExtensions() {
	all := slots()
	// move leaves a filter that fits no slot where it is.
	move := func(owner string, name *string, config *anypb.Any) *corev3.ExtensionConfigSource {
		i := slices.IndexFunc(all, func(s slot) bool { return slices.Contains(s.types, config.GetTypeUrl()) })
		if i < 0 {
			return nil
		}
		*name = owner + "/" + all[i].name
		// A patch may have added a second of the kind.
		for n := 2; slices.ContainsFunc(m.Extensions, func(e *corev3.TypedExtensionConfig) bool { return e.GetName() == *name }); n++ {
			*name = owner + "/" + all[i].name + strconv.Itoa(n)
		}
		m.Extensions = append(m.Extensions, &corev3.TypedExtensionConfig{Name: *name, TypedConfig: config})
		return &corev3.ExtensionConfigSource{ConfigSource: fromADS(), TypeUrls: all[i].types}
	}
	for _, l := range m.Listeners {
		for _, f := range l.GetListenerFilters() {
			if source := move(l.GetName(), &f.Name, f.GetTypedConfig()); source != nil {
				f.ConfigType = &listenerv3.ListenerFilter_ConfigDiscovery{ConfigDiscovery: source}
			}
		}
		for _, chain := range chainsOf(l) {
			for _, f := range chain.GetFilters() {
				if source := move(strings.TrimSuffix(l.GetName()+"/"+chain.GetName(), "/"), &f.Name, f.GetTypedConfig()); source != nil {
					f.ConfigType = &listenerv3.Filter_ConfigDiscovery{ConfigDiscovery: source}
				}
			}
		}
	}
}

// chainsOf includes the default chain.
func chainsOf(l *listenerv3.Listener) []*listenerv3.FilterChain {
	if l.GetDefaultFilterChain() == nil {
		return l.GetFilterChains()
	}
	return append(slices.Clip(l.GetFilterChains()), l.GetDefaultFilterChain())
}
