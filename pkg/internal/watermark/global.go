package watermark

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// Links is the part of mux.Server that a Global asks.
type Links interface {
	Zone(name string) (mux.Status, bool)
	Changed() <-chan struct{}
}

// Global is safe for concurrent use, and costs nothing until asked. It implements identity.Gate.
type Global struct {
	Store store.Store
	Links Links
	// ReconnectedBy is when the zones that are running have found the global again after its start.
	ReconnectedBy time.Time
}

// Changed returns a channel that is closed when a zone's status may have changed.
func (g *Global) Changed() <-chan struct{} { return g.Links.Changed() }

// IsUnattended reports whether the global has no zones.
func (g *Global) IsUnattended(state store.Reader, _ string) bool {
	for range state.List(api.ZoneType, "") {
		return false
	}
	return true
}

// Wait waits until a revision is live in a mesh, or in all if mesh is empty, with
// the mTLS phases that it began. It stops early when ctx ends or when only those
// are left for whom waiting is in vain, and returns who is behind, worst first.
func (g *Global) Wait(ctx context.Context, revision api.Revision, mesh string) []rest.Laggard {
	for {
		changed, state, began := g.Changed(), g.Store.Snapshot(), time.Now()
		behind := g.behind(revision, mesh, func(rest.Pin) bool { return true })
		isFinal := !slices.ContainsFunc(behind, func(l rest.Laggard) bool { return !l.IsStuck() })
		phasing := underWay(state, api.GlobalPhaseName, reconcile.GlobalPeer, revision, mesh)
		if isFinal && (len(behind) > 0 || len(phasing) == 0) || ctx.Err() != nil {
			return append(behind, phasing...)
		}
		progress.Pace(ctx, time.Since(began))
		select {
		case <-ctx.Done():
		case <-changed:
		case <-state.Next():
		}
	}
}

// Behind returns the zones and proxies on which a revision is not known to be live, worst first. Of pins it
// counts only those that could keep a CA from a zone, so that a pinned route holds up no change of mTLS.
func (g *Global) Behind(revision api.Revision, mesh string) []rest.Laggard {
	return g.behind(revision, mesh, func(p rest.Pin) bool { return p.Resource.Type == api.SecretType })
}

func (g *Global) behind(revision api.Revision, mesh string, counts func(rest.Pin) bool) []rest.Laggard {
	state := g.Store.Snapshot()
	withProxies := sync.OnceValue(func() map[string]bool {
		zones := map[string]bool{}
		for dataplane := range state.List(api.DataplaneType, mesh) {
			zones[dataplane.Source.Peer] = true
		}
		return zones
	})
	var behind []rest.Laggard
	delivery := rollout.DeliveryOf(state, revision)
	for zone := range state.List(api.ZoneType, "") {
		status, _ := g.Links.Zone(zone.Name)
		if !status.Connected && isReserved(state, zone) {
			continue
		}
		revision, held := delivery.To(zone)
		if held != nil {
			behind = append(behind, *held)
			continue
		}
		whole := func(state rest.State, reason string) {
			behind = append(behind, rest.Laggard{Zone: zone.Name, State: state, Reason: reason})
		}
		switch state, reason := refusal(status, mesh); {
		case !status.Connected:
			whole(rest.Offline, "the zone is not connected")
		case state != "":
			whole(state, reason)
		case !status.Synced || status.Acknowledged < revision:
			whole(rest.Pending, "the zone has not stored the revision")
		case slices.Contains(status.Features, features.Watermark):
			behind = append(behind, exceptions(zone.Name, status.Watermark, revision, mesh)...)
			if pins := slices.DeleteFunc(slices.Clone(status.Watermark.Pins), func(p rest.Pin) bool { return !counts(p) || !concerns(mesh, p.Resource.Mesh) }); len(pins) > 0 {
				whole(rest.Pinned, describePins(pins))
			}
		case !status.Received:
			whole(rest.Pending, "the zone has not said which proxies it has")
		case withProxies()[zone.Name]:
			whole(rest.Unknown, "the zone has stored the revision, but does not report on its proxies: it is Kuma's, or lacks the feature "+features.Watermark)
		}
	}
	return worstFirst(behind)
}

// refusal tells of something in a mesh that has not reached the zone's store.
func refusal(status mux.Status, mesh string) (rest.State, string) {
	for _, rejection := range status.RejectedByPeer {
		// An item is named <name>.<mesh>, with an empty mesh if it belongs to none.
		name := rejection.Item.Name
		inMesh := strings.HasSuffix(name, "."+mesh) || strings.HasSuffix(name, ".") && (rejection.Item.Type != api.MeshType || name == mesh+".")
		if mesh != "" && name != "" && !inMesh {
			continue
		}
		if rejection.Held {
			return rest.Held, rejection.Item.String() + " " + rejection.Reason
		}
		return rest.Rejected, rejection.Item.String() + ": " + rejection.Reason
	}
	if len(status.Unsent) > 0 {
		return rest.Rejected, status.Unsent[0]
	}
	return "", ""
}

func exceptions(zone string, watermark mux.Watermark, revision api.Revision, mesh string) []rest.Laggard {
	var behind []rest.Laggard
	for _, e := range watermark.Exceptions {
		laggard := rest.Laggard{Zone: zone, Type: e.Type, Mesh: e.Mesh, Name: e.Name, State: e.State, Reason: e.Reason}
		if e.Type == api.MeshType {
			laggard.Type, laggard.Mesh, laggard.Name = "", e.Name, ""
		}
		if e.Count > 0 {
			laggard.Reason = strings.TrimSuffix(fmt.Sprintf("%d more of its proxies: %s", e.Count, e.Reason), ": ")
		}
		if !e.IsLocal && e.Through < revision && concerns(mesh, laggard.Mesh) {
			behind = append(behind, laggard)
		}
	}
	if watermark.Through < revision {
		reason := "the zone has stored the revision, and waits for its proxies"
		if watermark.Omitted > 0 {
			reason = fmt.Sprintf("%d more of its proxies are behind; the zone's own API lists them", watermark.Omitted)
		}
		behind = append(behind, rest.Laggard{Zone: zone, State: rest.Pending, Reason: reason})
	}
	return behind
}
