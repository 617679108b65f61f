package watermark

import (
	"fmt"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
)

// Follow implements rollout.Gate. Only those are behind who lack these very resources, or what follows from them.
func (g *Global) Follow(keys []api.Key) rollout.BehindIn {
	state, s := g.Store.Snapshot(), newSubject(0)
	for _, key := range keys {
		found, _ := find(state, key)
		s.add(found, "")
	}
	j := &inquiry{fleet: &fleet{global: g, state: state, allFeatures: features.Supported()}, subject: s}
	return j.behindIn
}

// behindIn counts what a zone has refused only once it has answered the revision, which may mend it.
func (j *inquiry) behindIn(name string, revision api.Revision) []rest.Laggard {
	// What a zone is not sent for want of a feature holds up no wave.
	zone := &link{Resource: &api.Resource{Key: api.Key{Type: api.ZoneType, Name: name}}, has: j.allFeatures}
	zone.status, _ = j.global.Links.Zone(name)
	whole := func(state rest.State, reason string) []rest.Laggard {
		return []rest.Laggard{{Zone: name, State: state, Reason: reason}}
	}
	switch state, reason := j.refusal(zone, j.items); {
	case !zone.status.Connected:
		return whole(rest.Offline, "the zone is not connected")
	case !zone.status.Synced || zone.status.Acknowledged < revision:
		return whole(rest.Pending, "the zone has not stored the revision")
	case state != "":
		return whole(state, reason)
	case !features.Of(zone.status.Features...).HasFeature(features.Watermark):
		return whole(rest.Unknown, "the zone has stored the revision, but does not report on its proxies")
	}
	v := j.judgeProxies(zone, revision, nil)
	var behind []rest.Laggard
	if len(v.Pins) > 0 {
		return whole(rest.Pinned, describePins(v.Pins))
	}
	if v.Reason != "" {
		behind = whole(rest.Pending, v.Reason)
	}
	for _, proxy := range v.Behind {
		if proxy.Count > 0 {
			proxy.Reason = strings.TrimSuffix(fmt.Sprintf("%d more of its proxies: %s", proxy.Count, proxy.Reason), ": ")
		}
		behind = append(behind, rest.Laggard{Zone: name, Type: proxy.Type, Mesh: proxy.Mesh, Name: proxy.Name, State: proxy.State, Reason: proxy.Reason})
	}
	return worstFirst(behind)
}
