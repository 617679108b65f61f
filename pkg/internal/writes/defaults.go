package writes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
)

// DefaultTimeoutsKey names the MeshTimeout that a new mesh gets for its sidecars.
func DefaultTimeoutsKey(mesh string) api.Key {
	return api.Key{Type: api.MeshTimeoutType, Mesh: mesh, Name: "mesh-timeout-all-" + mesh}
}

// meshWide is an entry of a MeshTimeout that names no particular destination or client.
type meshWide struct {
	field    string
	inbound  bool
	timeouts api.Timeouts
}

func meshWideEntries(policy *api.MeshTimeout) []meshWide {
	if policy.TargetRef.OrMesh().Kind != api.KindMesh {
		return nil
	}
	var entries []meshWide
	for i, to := range policy.To {
		if to.TargetRef.Kind == api.KindMesh {
			entries = append(entries, meshWide{fmt.Sprintf("spec.to[%d].default", i), false, to.Default})
		}
	}
	for i, from := range policy.From {
		entries = append(entries, meshWide{fmt.Sprintf("spec.from[%d].default", i), true, from.Default})
	}
	for i, rule := range policy.Rules {
		entries = append(entries, meshWide{fmt.Sprintf("spec.rules[%d].default", i), true, rule.Default})
	}
	return entries
}

// warnOfDefaultTimeouts catches the commonest surprise in Kuma's precedence:
// between two mesh-wide policies the earlier name wins, even if it is the default's.
func (a *admission) warnOfDefaultTimeouts(own *api.MeshTimeout) {
	r := a.resource
	defaults := a.tx.Get(DefaultTimeoutsKey(r.Mesh))
	forGateways := slices.Equal(own.TargetRef.OrMesh().ProxyTypes, []string{"Gateway"})
	hasRole := r.Labels[api.PolicyRoleLabel] != "" && r.Labels[api.PolicyRoleLabel] != api.RoleSystem
	if defaults == nil || defaults.Source.Peer != "" || defaults.Name >= r.DisplayName() || forGateways || hasRole {
		return
	}
	for _, entry := range meshWideEntries(own) {
		for _, winner := range meshWideEntries(defaults.Spec.(*api.MeshTimeout)) {
			if lost := setInBoth(entry.timeouts, winner.timeouts); entry.inbound == winner.inbound && len(lost) > 0 {
				a.warn(entry.field, "%s has no effect: the default policy %s sets it too, and its name sorts first; "+
					"edit that policy, or give this one targetRef: {kind: Dataplane}", strings.Join(lost, ", "), defaults.Name)
			}
		}
	}
}

func setInBoth(a, b api.Timeouts) []string {
	var fields []string
	add := func(name string, x, y api.Duration) {
		if x != "" && y != "" && x.Or(0) != y.Or(0) {
			fields = append(fields, name)
		}
	}
	add("connectionTimeout", a.ConnectionTimeout, b.ConnectionTimeout)
	add("idleTimeout", a.IdleTimeout, b.IdleTimeout)
	add("http.requestTimeout", a.HTTP.RequestTimeout, b.HTTP.RequestTimeout)
	add("http.streamIdleTimeout", a.HTTP.StreamIdleTimeout, b.HTTP.StreamIdleTimeout)
	add("http.maxStreamDuration", a.HTTP.MaxStreamDuration, b.HTTP.MaxStreamDuration)
	add("http.maxConnectionDuration", a.HTTP.MaxConnectionDuration, b.HTTP.MaxConnectionDuration)
	add("http.requestHeadersTimeout", a.HTTP.RequestHeadersTimeout, b.HTTP.RequestHeadersTimeout)
	return fields
}
