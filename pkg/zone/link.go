package zone

import (
	"context"
	"errors"
	"fmt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/internal/peerrecord"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/pin"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// Process implements httpapi.Role.
func (z *zone) Process() rest.Process {
	return rest.Process{Mode: api.OriginZone, Zone: z.name, XDSAddress: z.listener.Addr().String(), XDSReplicas: z.Replicas.Advertised(), XDSInsecure: z.Insecure}
}

// Join implements httpapi.Role.
func (z *zone) Join(string) (auth.Join, error) {
	return auth.Join{}, errors.New("the token of a zone is created on the global")
}

func (z *zone) summary() (rest.Link, mux.Status) {
	status := mux.Status{Error: "the zone runs alone: it was given no global"}
	if z.link != nil {
		status = z.link.Status()
	}
	state := z.Store.Snapshot()
	link := insight.Link(z.name, status, state.Cursor().Revision)
	link.Pins = pin.List(state)
	for range state.List(api.DataplaneType, "") {
		link.Proxies++
	}
	return link, status
}

// Links implements httpapi.Role.
func (z *zone) Links() []rest.Link {
	link, _ := z.summary()
	return []rest.Link{link}
}

// Link implements httpapi.Role.
func (z *zone) Link(name string) (rest.Link, bool) {
	link, status := z.summary()
	link.RejectedByZone, link.RejectedByGlobal = insight.Verdicts(status.RejectedHere), insight.Verdicts(status.RejectedByPeer)
	link.Notes = insight.Notes(status, "the global")
	state := z.Store.Snapshot()
	for r := range state.From(reconcile.GlobalPeer) {
		link.Notes = append(link.Notes, unenforcedIn(state, r)...)
		link.Notes = append(link.Notes, ownDefaultsOver(state, r)...)
	}
	if status.Connected {
		link.Notes = append(link.Notes, stranded(state, features.Of(status.Features...))...)
	}
	return link, name == z.name
}

// stranded tells of the EnvoyConfigs that a link without their feature does not carry.
func stranded(state store.Reader, shared features.Features) []string {
	feature := audience.FeatureLackedFor(shared, api.EnvoyConfigType)
	if feature == "" {
		return nil
	}
	var notes []string
	for r := range state.List(api.EnvoyConfigType, "") {
		fate := "is withheld from the global"
		if r.Source.Peer != "" {
			fate = "stays as an earlier global left it, until it is deleted here"
		}
		notes = append(notes, fmt.Sprintf("%s %s: the link lacks the feature %s", r.Key, fate, feature))
	}
	return notes
}

// isStranded reports whether the global that a copy came from has given way to one that cannot delete it.
func (z *zone) isStranded(copied *api.Resource) bool {
	_, status := z.summary()
	return status.Connected && audience.FeatureLackedFor(features.Of(status.Features...), copied.Type) != ""
}

// Adopt implements httpapi.Role. It releases what this zone holds; what the global holds is the global's to release.
func (z *zone) Adopt(ctx context.Context, _ string) error {
	link, status := z.summary()
	if here := insight.Link(z.name, mux.Status{Connected: status.Connected, RejectedHere: status.RejectedHere}, 0); here.State != rest.Held {
		if link.State == rest.Held {
			return errors.New("it is the global that holds this zone's changes; run the command against the global's API")
		}
		return fmt.Errorf("zone %s is %s, and nothing is held", z.name, link.State)
	}
	if _, err := z.Store.Update(ctx, func(tx store.Tx) error { peerrecord.Adopt(tx, reconcile.GlobalPeer); return nil }); err != nil {
		return err
	}
	return z.link.Restart(ctx)
}

// ownDefaultsOver tells of the default policies that the zone made for one of the
// global's meshes while it ran alone. Nobody wrote them, yet they outrank the global's.
func ownDefaultsOver(state store.Reader, synced *api.Resource) []string {
	if synced.Type != api.MeshType {
		return nil
	}
	var notes []string
	for _, key := range writes.DefaultPolicyKeys(synced.Name) {
		if own := state.Get(key); own != nil && own.Source.Peer == "" {
			notes = append(notes, fmt.Sprintf("%s is this zone's own and overrides the global's mesh-wide policies of that type; delete it here to follow those", key))
		}
	}
	return notes
}

// unenforcedIn tells of what a synced resource asks for in vain. Its author was
// not warned if the global is Kuma's.
func unenforcedIn(state store.Reader, r *api.Resource) []string {
	var notes []string
	for _, problem := range state.Types().Get(r.Type).Validate(r).Of(api.Unenforced) {
		notes = append(notes, fmt.Sprintf("%s: %s", r.Key, problem))
	}
	if unknown := r.UnknownFields(); unknown != nil {
		notes = append(notes, fmt.Sprintf("%s has a field of a later release, which does nothing here: %v", r.Key, unknown))
	}
	return notes
}

func (z *zone) warningOfUnenforced(callback reconcile.SyncCallback) reconcile.SyncCallback {
	return func(ctx context.Context, batch reconcile.Batch) error {
		err := callback(ctx, batch)
		state := z.Store.Snapshot()
		for _, item := range batch.Items {
			if r := state.Copy(batch.Peer.Name, item.ID.Type, item.ID.Name); r != nil && r.Source.Version == item.Version {
				for _, note := range unenforcedIn(state, r) {
					z.Logger.Warn("the global sent a setting that has no effect here", "reason", note)
				}
			}
		}
		return err
	}
}

// Changed implements httpapi.Role.
func (z *zone) Changed() (links, proxies <-chan struct{}) {
	if z.link != nil {
		links = z.link.Changed()
	}
	return links, z.proxies.Changed()
}
