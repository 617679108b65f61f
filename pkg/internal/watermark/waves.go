package watermark

import (
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/reconcile"
)

// BehindIn implements rollout.Gate. What a zone has refused counts only once it has answered the revision, which may mend it.
func (g *Global) BehindIn(zone string, revision api.Revision, scope rollout.Scope) []rest.Laggard {
	status, _ := g.Links.Zone(zone)
	status.RejectedByPeer = slices.DeleteFunc(slices.Clone(status.RejectedByPeer), func(r reconcile.Rejection) bool { return !slices.Contains(scope.Types, r.Item.Type) })
	whole := func(state rest.State, reason string) []rest.Laggard {
		return []rest.Laggard{{Zone: zone, State: state, Reason: reason}}
	}
	switch state, reason := refusal(status, scope.Mesh); {
	case !status.Connected:
		return whole(rest.Offline, "the zone is not connected")
	case !status.Synced || status.Acknowledged < revision:
		return whole(rest.Pending, "the zone has not stored the revision")
	case state != "":
		return whole(state, reason)
	case !slices.Contains(status.Features, features.Watermark):
		return whole(rest.Unknown, "the zone has stored the revision, but does not report on its proxies")
	default:
		return worstFirst(exceptions(zone, status.Watermark, revision, scope.Mesh))
	}
}
