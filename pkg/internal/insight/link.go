// Package insight turns what a process knows of its connections into what its
// API shows, and into the insights that it stores.
package insight

import (
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/legacy"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/reconcile"
)

// Link sums up a zone's link. Head is the newest revision of this process.
func Link(zone string, status mux.Status, head api.Revision) rest.Link {
	link := rest.Link{
		Zone: zone, Enabled: true, Since: status.Since, LastProgress: status.LastProgress, Error: status.Error,
		Version: status.Version, Features: status.Features, Acknowledged: status.Acknowledged, Lag: head - min(status.Acknowledged, head),
	}
	rejections := slices.Concat(status.RejectedByPeer, status.RejectedHere)
	switch {
	case !status.Connected && status.Stalled:
		link.State = rest.Stalled
	case !status.Connected:
		link.State = rest.Offline
	case slices.ContainsFunc(rejections, func(r reconcile.Rejection) bool { return r.Held }):
		link.State = rest.Held
	case len(rejections)+len(status.Unsent) > 0:
		link.State = rest.Rejected
	case !status.Synced || !status.Received || link.Lag > 0:
		link.State = rest.Pending
	default:
		link.State = rest.Synced
	}
	return link
}

// Verdicts lists rejections for the API.
func Verdicts(rejections []reconcile.Rejection) []rest.Verdict {
	var verdicts []rest.Verdict
	for _, r := range rejections {
		verdicts = append(verdicts, rest.Verdict{Resource: r.Item.String(), Reason: r.Reason, Held: r.Held})
	}
	return verdicts
}

// Notes tells what does not cross a link. Peer is "the zone" or "the global".
func Notes(status mux.Status, peer string) []string {
	notes := slices.Clone(status.Unsent)
	for _, retired := range legacy.RetiredTypes() {
		if count := status.Retired[retired.Type]; count > 0 {
			notes = append(notes, fmt.Sprintf("%s holds %d of the type %s, which kds neither keeps nor applies. %s", peer, count, retired.Type, retired.Replacement))
		}
	}
	if len(status.Unanswered) > 0 {
		notes = append(notes, fmt.Sprintf("%s asks for types that kds does not send, and keeps whatever it has of them: %v",
			peer, slices.Sorted(slices.Values(status.Unanswered))))
	}
	return notes
}
