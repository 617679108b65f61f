package writes

import (
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/store"
)

// unproxiedInbounds finds the Dataplanes that will lose their callers when a mesh turns mTLS on.
func unproxiedInbounds(state store.Reader, mesh string) api.Problems {
	var names []string
	for proxy := range state.List(api.DataplaneType, mesh) {
		networking := proxy.Spec.(*meshpb.Dataplane).GetNetworking()
		if slices.ContainsFunc(networking.GetInbound(), func(inbound *meshpb.Inbound) bool {
			return !networking.IsProxied(inbound) && inbound.GetState() != meshpb.Inbound_Ignored
		}) {
			names = append(names, proxy.DisplayName())
		}
	}
	if len(names) == 0 {
		return nil
	}
	which := slices.Min(names)
	if len(names) > 1 {
		which += fmt.Sprintf(" (and %d more)", len(names)-1)
	}
	return api.Problems{{Field: "mtls", Severity: api.Warning, Reason: "the Dataplane " + which +
		" has an inbound without a proxy in front: with mTLS on, calls to it through the mesh fail, and direct ones need no permission; set its servicePort"}}
}
