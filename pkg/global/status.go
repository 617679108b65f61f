package global

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/internal/peerrecord"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/httpapi"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// Process implements httpapi.Role.
func (g *global) Process() rest.Process { return rest.Process{Mode: api.OriginGlobal} }

// Links implements httpapi.Role.
func (g *global) Links() []rest.Link {
	state := g.Store.Snapshot()
	var links []rest.Link
	for zone := range state.List(api.ZoneType, "") {
		link, _ := g.summary(state, zone)
		links = append(links, link)
	}
	return links
}

func (g *global) summary(state store.Snapshot, zone *api.Resource) (rest.Link, mux.Status) {
	status, seen := g.links.Zone(zone.Name)
	link := insight.Link(zone.Name, status, state.Cursor().Revision)
	link.Enabled = zone.Spec.(*systempb.Zone).IsEnabled()
	link.Pins, link.HeldBy = status.Watermark.Pins, g.writer.Rollouts.HoldingBack(state, zone)
	countBehind(&link, status)
	if !seen {
		link.Since = g.offlineSince(zone.Name)
	}
	for r := range state.From(zone.Name) {
		if r.Type == api.DataplaneType {
			link.Proxies++
		}
	}
	return link, status
}

// Link implements httpapi.Role.
func (g *global) Link(name string) (rest.Link, bool) {
	state := g.Store.Snapshot()
	zone := state.Get(zoneKey(name))
	if zone == nil {
		return rest.Link{}, false
	}
	link, status := g.summary(state, zone)
	link.RejectedByZone, link.RejectedByGlobal = insight.Verdicts(status.RejectedByPeer), insight.Verdicts(status.RejectedHere)
	link.Notes = insight.Notes(status, "the zone")
	if len(status.AwaitedZones) > 0 {
		link.Notes = append(link.Notes, fmt.Sprintf(
			"the zone keeps the services and ingresses that it has of other zones until the global has heard from %s, or --max-backoff has passed",
			strings.Join(status.AwaitedZones, ", ")))
	}
	if status.Synced {
		link.Withheld = g.withheld(state, status)
	}
	return link, true
}

// withheld is worked out when asked for, so it costs nothing per change.
func (g *global) withheld(state store.Snapshot, status mux.Status) []rest.Verdict {
	zone := reconcile.Peer{Name: status.Peer, Features: features.Of(status.Features...)}
	var verdicts []rest.Verdict
	for _, d := range state.Types().All() {
		for r := range state.List(d.Type, "") {
			if d.Type == api.MeshPhaseType || !audience.IsMeantForZone(state, zone.Name, r) {
				continue
			}
			reason := audience.WithheldBecause(state, zone.Name, zone.Features, r)
			switch {
			case audience.FeatureLackedFor(zone.Features, d.Type) != "":
			case !slices.Contains(status.Subscribed, d.Type):
				reason = "the zone does not ask for this type, so it may be too old to know it"
			case g.Filter != nil && g.Filter(state, zone, r):
				continue
			case g.Filter != nil && reason == "":
				reason = "this global's own filter holds it back"
			case reason == "":
				continue
			}
			verdicts = append(verdicts, rest.Verdict{Resource: r.String(), Reason: reason})
		}
	}
	return verdicts
}

// Adopt implements httpapi.Role. It releases what is held at either end.
func (g *global) Adopt(ctx context.Context, zone string) error {
	link, _ := g.Link(zone)
	if link.State != rest.Held {
		return fmt.Errorf("zone %s is %s, and nothing is held", zone, link.State)
	}
	if !slices.Contains(link.Features, features.Batches) && !slices.ContainsFunc(link.RejectedByGlobal, func(v rest.Verdict) bool { return v.Held }) {
		return fmt.Errorf("it is the zone that holds, and without the feature %s the global cannot tell it; run the command against the zone's API", features.Batches)
	}
	if _, err := g.Store.Update(ctx, func(tx store.Tx) error { peerrecord.Adopt(tx, zone); return nil }); err != nil {
		return err
	}
	return g.links.Adopt(zone)
}

// Proxies implements httpapi.Role.
func (g *global) Proxies(mesh string) []rest.Proxy {
	var proxies []rest.Proxy
	for _, stored := range insight.ListProxies(g.Store.Snapshot(), mesh) {
		proxy := insight.Proxy(g.Store, stored)
		if !g.isConnected(proxy.Zone) {
			proxy.State, proxy.Since = rest.Unknown, g.offlineSince(proxy.Zone)
		}
		g.markProgress(&proxy)
		proxies = append(proxies, proxy)
	}
	return proxies
}

var errAskTheZone = errors.New("only a zone knows what its proxies have acknowledged; ask the zone's API")

// AwaitProxy implements httpapi.Role.
func (g *global) AwaitProxy(context.Context, api.Key, api.Revision) (rest.Proxy, error) {
	return rest.Proxy{}, errAskTheZone
}

// ProxiesBehind implements httpapi.Role.
func (g *global) ProxiesBehind(ctx context.Context, revision api.Revision) ([]rest.Proxy, error) {
	var proxies []rest.Proxy
	for _, laggard := range g.watermark.Wait(ctx, revision, "") {
		proxies = append(proxies, laggard.Proxy())
	}
	return proxies, nil
}

// Tracker implements httpapi.Role.
func (g *global) Tracker() httpapi.Tracker { return g.watermark }

// AdminOutput implements httpapi.Role.
func (g *global) AdminOutput(ctx context.Context, query mux.AdminQuery) ([]byte, error) {
	proxy := g.Store.Snapshot().Get(query.Proxy)
	if proxy == nil {
		return nil, fmt.Errorf("%s not found", query.Proxy)
	}
	query.Proxy.Name = proxy.WrittenName()
	return g.links.QueryAdmin(ctx, proxy.Zone(), query)
}
