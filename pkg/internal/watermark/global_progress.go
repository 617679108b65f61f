package watermark

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/internal/peerrecord"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// Progress says where a change is, once that is final or news, or when ctx ends.
func (g *Global) Progress(ctx context.Context, query rest.ProgressQuery) (answer rest.Progress, err error) {
	err = follower{g.Store, g.Changed, g.ReconnectedBy}.follow(ctx, query.Seen, func(state store.Snapshot) (string, bool, error) {
		s, err := resolve(state, "", query.Revision, query.Resources)
		if err != nil {
			return "", false, err
		}
		f := g.survey(state)
		j := f.inquire(s, query.SkipOffline)
		verdicts := make([]verdict, len(f.zones))
		for i, zone := range f.zones {
			verdicts[i] = j.judge(zone)
		}
		answer, err = sumUp(s, query, verdicts)
		return answer.Digest, answer.Final, err
	})
	return answer, err
}

// Matrix gives the state of many resources. It looks at a zone for each of them only if the zone is behind or in trouble.
func (g *Global) Matrix(ctx context.Context, query MatrixQuery) (matrix rest.Matrix, err error) {
	err = follower{store: g.Store, changed: g.Changed}.follow(ctx, query.Seen, func(state store.Snapshot) (string, bool, error) {
		f := g.survey(state)
		byName := make(map[string]*link, len(f.zones))
		for _, zone := range f.zones {
			byName[zone.Name], zone.clearThrough = zone, zone.clearance()
		}
		slices.SortFunc(f.zones, func(a, b *link) int { return cmp.Compare(a.clearThrough, b.clearThrough) })
		matrix = query.tabulate(state, "", len(f.zones), func(s *subject) (verdicts []verdict) {
			j, author := f.inquire(s, false), byName[s.items[0].Source.Peer]
			for _, zone := range f.zones {
				if zone.clearThrough >= j.gate && len(j.deliveries) == 0 && j.phasing == "" {
					break
				}
				if zone != author {
					verdicts = append(verdicts, j.judge(zone))
				}
			}
			if author != nil {
				verdicts = append(verdicts, j.judge(author))
			}
			return verdicts
		})
		return matrix.Digest, query.Seen == "", nil
	})
	return matrix, err
}

// fleet is the zones at one moment.
type fleet struct {
	global      *Global
	state       store.Snapshot
	zones       []*link
	allFeatures features.Features
	withProxies func() map[string]bool
}

// link is a Zone and what its link knows.
type link struct {
	*api.Resource
	status  mux.Status
	has     features.Features
	wasSeen bool
	// clearThrough is a revision up to which nothing is amiss in it.
	clearThrough api.Revision
}

func (g *Global) survey(state store.Snapshot) *fleet {
	f := &fleet{global: g, state: state, allFeatures: features.Supported(), withProxies: sync.OnceValue(func() map[string]bool {
		zones := map[string]bool{}
		for _, proxy := range insight.ListProxies(state, "") {
			zones[proxy.Source.Peer] = true
		}
		return zones
	})}
	for zone := range state.List(api.ZoneType, "") {
		l := &link{Resource: zone, has: f.allFeatures}
		if l.status, l.wasSeen = g.Links.Zone(zone.Name); len(l.status.Features) < len(f.allFeatures) {
			l.has = features.Of(l.status.Features...)
		}
		f.zones = append(f.zones, l)
	}
	return f
}

func (l *link) clearance() api.Revision {
	status := &l.status
	if !status.Connected || !l.has.HasFeature(features.EnvoyConfig) || len(status.RejectedByPeer)+len(status.Unsent)+len(status.Watermark.Exceptions)+len(status.Watermark.Pins) > 0 {
		return 0
	}
	return status.Watermark.Through
}

// inquiry judges one subject in any zone.
type inquiry struct {
	*fleet
	*subject
	skipOffline bool
	// gate is the subject's, or the global's last phase of mTLS that may follow from it. Phasing is set while more are to come.
	gate    api.Revision
	phasing string
	// deliveries are the rollouts that carry it.
	deliveries []rollout.Delivery
}

func (f *fleet) inquire(s *subject, skipOffline bool) *inquiry {
	j := &inquiry{fleet: f, subject: s, skipOffline: skipOffline, gate: s.gate}
	if s.derives(api.MeshPhaseType) {
		j.gate = max(j.gate, lastPhase(f.state, api.GlobalPhaseName, s))
		for mesh, phase := range identity.UnderWay(f.state, api.GlobalPhaseName) {
			if phase.Since <= s.gate && s.isIn(mesh) {
				j.phasing = "mesh " + mesh + " is in the phase " + phase.Phase + " of a change of mTLS"
			}
		}
	}
	revisions := []api.Revision{s.revision}
	if len(s.items) > 0 {
		revisions = nil
	}
	for _, r := range s.items {
		holding := rollout.Holding(f.state, r.Key)
		revisions, s.rollout = append(revisions, cmp.Or(holding, r.written)), max(s.rollout, holding)
	}
	slices.Sort(revisions)
	for _, revision := range slices.Compact(revisions) {
		if delivery := rollout.DeliveryOf(f.state, revision); delivery.Rollout() != 0 {
			j.deliveries = append(j.deliveries, delivery)
		}
	}
	return j
}

// lastPhase returns the revision of the newest step of mTLS that may follow from a subject.
func lastPhase(state store.Reader, name string, s *subject) (last api.Revision) {
	for stored := range state.List(api.MeshPhaseType, "") {
		if stored.Name == name && s.isIn(stored.Mesh) && stored.Spec.(*api.MeshPhase).Since <= s.gate {
			last = max(last, stored.Version)
		}
	}
	return last
}

func (j *inquiry) judge(zone *link) verdict {
	v, carried := whole(zone.Name, rest.Synced, ""), j.revision
	if !j.isGone() {
		v, carried = j.judgeNow(zone)
	}
	if v.State == rest.Unaffected || v.State == rest.Held || v.State == rest.Pinned || !zone.status.Connected && !j.isGone() {
		return v
	}
	delivery, tally := zone.status.Timeline(carried)
	if v.Stored = delivery.Answered; tally.IsLive && v.State.IsDone() {
		v.Live = tally.Received
	}
	if _, last := zone.status.Timeline(j.gate); j.derives(api.MeshPhaseType) && !v.Live.IsZero() && last.Through > tally.Through {
		v.Live, tally.Acked = last.Received, max(tally.Acked, last.Acked)
	}
	if tally.Through != 0 {
		v.count(tally.Acked, tally.Proxies)
	} else if v.State == rest.Synced && !j.isGone() && j.gate == j.revision && len(j.deliveries) == 0 && zone.wasPassedOver(j.subject) {
		v.State = rest.Unaffected
	}
	v.supersede(j.subject)
	return v
}

// judgeNow also returns the revision that carried the subject to the zone.
func (j *inquiry) judgeNow(zone *link) (v verdict, carried api.Revision) {
	sent, own := j.split(zone)
	if len(sent)+len(own) == 0 && !j.isEverything {
		return whole(zone.Name, rest.Unaffected, "it is not sent to this zone"), 0
	}
	if !zone.status.Connected && isReserved(j.state, zone.Resource) {
		return whole(zone.Name, rest.Unaffected, "the zone is disabled, and has never connected"), 0
	}
	gate, carried := j.gate, j.revision
	for _, delivery := range j.deliveries {
		released, held := delivery.To(zone.Resource)
		if held != nil {
			v = whole(zone.Name, held.State, held.Reason)
			v.mayPass = held.Queued
			return v, 0
		}
		if gate = max(gate, released); carried == j.revision {
			carried = zone.firstBatch(j.revision, released)
		}
	}
	status := &zone.status
	switch state, reason := j.refusal(zone, sent); {
	case !status.Connected:
		v = whole(zone.Name, rest.Offline, "the zone is not connected")
		v.mayPass = !zone.wasSeen && time.Now().Before(j.global.ReconnectedBy)
		if !peerrecord.HasHeardFrom(j.state, zone.Name) {
			v.Reason = "the zone has never connected to this global; if it runs no proxies yet: kdsctl zone disable " + zone.Name
		} else if v.mayPass {
			v.Reason = "the zone has not connected since the global started"
		}
		if v.Pins = j.pinsOn(status.Watermark.Pins); len(v.Pins) > 0 {
			v.Reason += "; when it last was, " + describePins(v.Pins)
		}
	case !status.Synced || status.Acknowledged < gate:
		v = whole(zone.Name, rest.Pending, "the zone has not stored it yet")
	case state != "":
		v = whole(zone.Name, state, reason)
	case zone.has.HasFeature(features.Watermark):
		v = j.judgeProxies(zone, gate, own)
	case !status.Received:
		v = whole(zone.Name, rest.Pending, "the zone has not said which proxies it has")
	case j.withProxies()[zone.Name]:
		v = whole(zone.Name, rest.Unknown, "the zone has stored it, but does not report on its proxies, as Kuma's do not")
	default:
		v = whole(zone.Name, rest.Unaffected, "the zone has stored it, and has no proxies")
		v.Stored = first(status.Timeline(carried)).Answered
	}
	return v, carried
}

// isReserved reports whether a Zone only holds a name. A disabled zone that has connected may still run proxies, so it is waited for.
func isReserved(state store.Reader, zone *api.Resource) bool {
	return !audience.IsEnabled(zone) && !peerrecord.HasHeardFrom(state, zone.Name)
}

// wasPassedOver reports whether the link knows that no batch held what a subject's revision wrote.
func (l *link) wasPassedOver(s *subject) bool {
	isItsOwn := slices.ContainsFunc(s.items, func(r item) bool { return r.Source.Peer == l.Name || r.written != s.revision })
	return !s.isEverything && !isItsOwn && len(l.status.Deliveries) > 0 && l.status.Deliveries[0].After < s.revision && first(l.status.Timeline(s.revision)).Through == 0
}

func first(delivery mux.Delivery, _ mux.Tally) mux.Delivery { return delivery }

// firstBatch returns the revision that released a staged one to the zone, if the link remembers a batch for that.
func (l *link) firstBatch(staged, released api.Revision) api.Revision {
	if first(l.status.Timeline(released)).Through != 0 {
		return released
	}
	return staged
}

// split returns the items that the zone is sent, or may have been, and those that it wrote itself.
func (j *inquiry) split(zone *link) (sent, own []item) {
	peer := reconcile.Peer{Name: zone.Name, Features: j.allFeatures}
	for _, r := range j.items {
		switch {
		case r.Source.Peer == zone.Name:
			own = append(own, r)
		case !audience.IsMeantForZone(j.state, zone.Name, r.Resource):
		case r.isNew && audience.WithheldBecause(j.state, peer.Name, peer.Features, r.Resource) != "":
		default:
			sent = append(sent, r)
		}
	}
	return sent, own
}

// refusal tells of an item that has not reached the zone's store.
func (j *inquiry) refusal(zone *link, sent []item) (rest.State, string) {
	if j.isEverything {
		return refusal(zone.status, "")
	}
	for _, r := range sent {
		if !r.isDeleted && len(zone.has) < len(j.allFeatures) && audience.WithheldBecause(j.state, zone.Name, j.allFeatures, r.Resource) == "" {
			if reason := audience.WithheldBecause(j.state, zone.Name, zone.has, r.Resource); reason != "" {
				return rest.Rejected, r.String() + " is withheld: " + reason
			}
		}
		if len(zone.status.RejectedByPeer)+len(zone.status.Unsent) == 0 {
			continue
		}
		names := []string{"", r.Name + "." + r.Mesh, reconcile.HashedName(r.Mesh, r.DisplayName(), r.Zone(), r.Namespace()) + "." + r.Mesh}
		its := mux.Status{
			RejectedByPeer: slices.DeleteFunc(slices.Clone(zone.status.RejectedByPeer), func(rejection reconcile.Rejection) bool {
				return rejection.Item.Type != r.Type || !slices.Contains(names, rejection.Item.Name)
			}),
			Unsent: slices.DeleteFunc(slices.Clone(zone.status.Unsent), func(text string) bool {
				return !strings.Contains(strings.ToLower(text), strings.ToLower(string(r.Type)))
			}),
		}
		if state, reason := refusal(its, ""); state != "" {
			return state, reason
		}
	}
	return "", ""
}

func (j *inquiry) judgeProxies(zone *link, gate api.Revision, own []item) verdict {
	v, watermark := whole(zone.Name, rest.Synced, ""), &zone.status.Watermark
	// Until the zone has looked at the change, its exceptions are about the version before, which this one may mend.
	if watermark.Through < gate {
		v.delay("the zone has stored it, and waits for its proxies")
	}
	if len(own) > 0 && (watermark.Own == 0 || j.gate > watermark.Covered && watermark.Own < peerrecord.CursorOf(j.state, zone.Name).Revision) {
		v.delay("the zone has not yet reported on its proxies")
	}
	if v.State == rest.Pending && watermark.Omitted == 0 {
		return v
	}
	// The global's revisions say nothing of when a zone made its own writes.
	v.addBlockers(j.subject, watermark.Exceptions, func(e mux.Exception, through api.Revision) bool {
		return len(own) > 0 || !e.IsLocal && through < gate
	}, j.skipOffline)
	for _, r := range own {
		v.addStarting(r, func() bool { return insight.Proxy(j.global.Store, r.Resource).State == rest.Online })
	}
	if j.phasing != "" {
		v.delay(j.phasing)
	}
	v.addPins(j.pinsOn(watermark.Pins))
	return v
}
