package presence

import (
	"maps"
	"net/netip"
	"strconv"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
)

// Admit sets the labels of a proxy that is being written over existing, which may
// be nil. Whatever its Envoy has yet to open is marked in the same transaction, so
// no caller ever sees it unmarked.
func Admit(proxy, existing *api.Resource) {
	isAssumed := proxy.Labels[api.PresenceLabel] == api.PresenceAssumed
	maps.DeleteFunc(proxy.Labels, func(key, _ string) bool { return isMark(key) })
	switch {
	case isAssumed:
		proxy.Labels[api.PresenceLabel] = api.PresenceAssumed
	case existing == nil:
		if proxy.Type != api.DataplaneType || len(inboundListeners(proxy)) > 0 {
			proxy.Labels[api.PresenceLabel] = api.PresenceStarting
		}
	default:
		if state := existing.Labels[api.PresenceLabel]; state != "" && state != api.PresenceAssumed {
			proxy.Labels[api.PresenceLabel] = state
		}
		before := inboundListeners(existing)
		for listener, label := range inboundListeners(proxy) {
			if before[listener] == "" || existing.Labels[label] != "" {
				proxy.Labels[label] = "true"
			}
		}
	}
}

func isMark(label string) bool {
	return label == api.PresenceLabel || strings.HasPrefix(label, api.StartingPortLabelPrefix)
}

// inboundListeners maps the name of each listener that callers dial to the label that marks it as starting.
func inboundListeners(proxy *api.Resource) map[string]string {
	dataplane, _ := proxy.Spec.(*meshpb.Dataplane)
	networking, listeners := dataplane.GetNetworking(), map[string]string{}
	for _, inbound := range networking.GetInbound() {
		if ip, err := netip.ParseAddr(networking.ListenAddress(inbound)); err == nil && networking.IsProxied(inbound) {
			listeners[netip.AddrPortFrom(ip, uint16(inbound.GetPort())).String()] = api.StartingPortLabelPrefix + strconv.Itoa(int(inbound.GetPort()))
		}
	}
	return listeners
}

// serving returns the labels of a proxy whose Envoy has these listeners.
func serving(proxy *api.Resource, open map[string]bool) map[string]string {
	labels := maps.Clone(proxy.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return isMark(key) })
	for listener, label := range inboundListeners(proxy) {
		if !open[listener] {
			labels[label] = "true"
		}
	}
	return labels
}
