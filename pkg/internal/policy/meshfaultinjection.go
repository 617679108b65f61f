package policy

import (
	"net/http"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// meshFaultInjectionApplier splits the routes that the other types have left.
func meshFaultInjectionApplier() applier {
	return applier{typ: api.MeshFaultInjectionType, isLast: true, inbound: (*builder).injectFaults}
}

func (b *builder) injectFaults(listener *plain.Listener, inbound *meshpb.Inbound) {
	if listener.HTTP == nil {
		return
	}
	listener.HTTP.Routes = routesFor(b, listener, listener.HTTP.Routes, b.faultAudiences(inbound), func(route *plain.Route, a audience[api.Faults]) {
		for _, e := range slices.Backward(a.entries) {
			for _, given := range e.conf.HTTP {
				switch fault := faultOf(given); {
				case fault == plain.Fault{}:
				case len(route.Faults) == api.MaxFaults:
					b.problemf("%s: a fault is left out on port %d: at most %d apply to one request", titleOf(e.policy), inbound.GetPort(), api.MaxFaults)
				default:
					route.Faults = append(route.Faults, fault)
				}
			}
		}
	})
}

// faultAudiences follows Kuma: the faults of all "rules" that match a client add up, and
// of "from" the strongest match replaces the others. Any "rules" make it ignore "from".
func (b *builder) faultAudiences(inbound *meshpb.Inbound) []audience[api.Faults] {
	byTag := inboundEntries(b, inbound, func(p *api.MeshFaultInjection) []api.Entry[api.Faults] { return p.From })
	byIdentity := inboundEntries(b, inbound, func(p *api.MeshFaultInjection) []forClients[api.Faults] { return clientRules(nil, p.Rules) })
	if len(byIdentity) > 0 {
		for _, e := range byTag {
			b.problemf("%s does not apply to port %d: %s has rules for it, and those replace from", titleOf(e.policy), inbound.GetPort(), titleOf(byIdentity[0].policy))
		}
		return audiencesOf(byIdentity)
	}
	var audiences []audience[api.Faults]
	for _, e := range slices.Backward(byTag) {
		if e.conf.Default.HTTP == nil {
			continue
		}
		client := clientTagged(b.proxy.Mesh, e.conf.TargetRef)
		if audiences = append(audiences, audience[api.Faults]{client, []entry[api.Faults]{{policy: e.policy, conf: e.conf.Default}}}); client.IsAnyone() {
			return audiences
		}
	}
	return append(audiences, audience[api.Faults]{})
}

// faultOf leaves out the parts that Envoy would reject. Their author was warned.
func faultOf(given api.HTTPFault) plain.Fault {
	var fault plain.Fault
	if delay := given.Delay; delay != nil && delay.Value.Or(0) > 0 {
		fault.Delay, fault.DelayPercent = delay.Value.Or(0), decimal(delay.Percentage)
	}
	if abort := given.Abort; abort != nil && abort.HTTPStatus >= http.StatusOK {
		fault.AbortStatus, fault.AbortPercent = uint32(abort.HTTPStatus), decimal(abort.Percentage)
	}
	if bandwidth := given.ResponseBandwidth; bandwidth != nil && bandwidth.Kilos() > 0 {
		fault.KiBPerSecond, fault.BandwidthPercent = bandwidth.Kilos(), decimal(bandwidth.Percentage)
	}
	return fault
}
