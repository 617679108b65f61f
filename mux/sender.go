package mux

import (
	"context"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
)

// A peer can name any type, so the list of those that it gets no answer for is bounded.
const maxUnanswered = 100

type senderStream interface {
	Send(*response) error
	Recv() (*request, error)
}

// sender answers a peer's subscriptions and keeps it up to date.
type sender struct {
	link     *link
	stream   senderStream
	watchdog *watchdog
	// peer is nil until the first request has told the rest of its features.
	peer  *reconcile.Peer
	lanes []*lane
	// opening gathers the subscriptions of the lane that is being opened.
	opening    opening
	unanswered []api.Type
	nonce      uint64
	// lanesChanged is set when the status has more to learn than progress.
	lanesChanged bool
	// watermark is the zone's last, and lastSent the revision of the last batch of resources.
	watermark  Watermark
	lastSent   api.Revision
	deliveries deliveries
}

// opening is how a peer begins a lane.
type opening struct {
	types []api.Type
	held  reconcile.Versions
	mark  resumeMark
}

func runSender(l *link, stream senderStream) error {
	s := &sender{link: l, stream: stream, watchdog: l.newWatchdog("the peer did not subscribe, read or acknowledge")}
	defer s.watchdog.rest()
	requests := receiveAll(l, stream.Recv)
	var refresh <-chan time.Time
	if interval := l.end.Limits.RefreshInterval; interval > 0 {
		refresh = time.Tick(interval)
	}
	for {
		// Taken first, so that a write during advance is not slept through.
		resources, insights := l.end.Store.Snapshot().Next(), l.end.Store.Status().Snapshot().Next()
		if err := s.advance(); err != nil {
			return l.sendError(err)
		}
		if !slices.ContainsFunc(s.lanes, func(lane *lane) bool { return lane.insights }) {
			insights = nil
		}
		select {
		case <-l.ctx.Done():
			return context.Cause(l.ctx)
		case r := <-requests:
			if err := s.handle(r); err != nil {
				return err
			}
		case <-resources:
		case <-insights:
		case <-s.nextRetry():
		case <-refresh:
			for _, lane := range s.lanes {
				lane.refreshDue = true
			}
		}
	}
}

func (s *sender) nextRetry() <-chan time.Time {
	var earliest time.Time
	for _, lane := range s.lanes {
		if at := lane.retryAt; lane.flight == nil && !at.IsZero() && (earliest.IsZero() || at.Before(earliest)) {
			earliest = at
		}
	}
	if earliest.IsZero() {
		return nil
	}
	return time.After(time.Until(earliest))
}

// advance sends what each idle lane has to send.
func (s *sender) advance() error {
	waiting := s.peer == nil
	s.deliveries.noteHead(s.link.end.Store.Snapshot().Cursor().Revision)
	for _, lane := range s.lanes {
		if lane.flight == nil {
			if err := s.sendNext(lane); err != nil {
				return err
			}
		}
		waiting = waiting || lane.flight != nil
	}
	if !waiting {
		s.watchdog.rest()
	}
	s.publish()
	return nil
}

func (s *sender) handle(r *request) error {
	s.link.update(func(status *Status) { status.LastProgress = time.Now() })
	if s.peer == nil {
		s.peer = &reconcile.Peer{Name: s.link.peer.Name, Features: s.link.learn(r.GetNode())}
	}
	if r.GetTypeUrl() == watermarkField && s.link.peer.Features.HasFeature(features.Watermark) {
		return s.takeWatermark(r)
	}
	typ := api.Type(r.GetTypeUrl())
	if r.GetResponseNonce() != "" {
		if lane := s.laneOf(typ); lane != nil && lane.flight != nil {
			s.takeVerdict(lane, r)
		}
		return nil
	}
	s.subscribe(typ, r.GetInitialResourceVersions())
	if !s.link.batches() {
		if s.laneOf(typ) != nil {
			s.opening = opening{} // Kuma subscribes again when it rejects, which starts nothing over
		}
		return s.openLane()
	}
	text := resumeMarkText(r.GetNode())
	if text == "" {
		return nil
	}
	var err error
	if s.opening.mark, err = decodeMark[resumeMark](text); err != nil {
		return err
	}
	return s.openLane()
}

func (s *sender) laneOf(typ api.Type) *lane {
	for _, lane := range s.lanes {
		if slices.Contains(lane.types, typ) {
			return lane
		}
	}
	return nil
}

func (s *sender) subscribe(typ api.Type, versions map[string]string) {
	s.lanesChanged = true
	if !s.link.carries(s.link.end.types().Get(typ), s.link.end.sends) {
		// Any answer, even an empty one, would make a Kuma peer delete what it has of the type.
		if typ = api.Type(clip(string(typ), maxPeerText)); len(s.unanswered) < maxUnanswered && !slices.Contains(s.unanswered, typ) {
			s.unanswered = append(slices.Clip(s.unanswered), typ)
		}
		return
	}
	if !slices.Contains(s.opening.types, typ) {
		s.opening.types = append(s.opening.types, typ)
	}
	if s.opening.held == nil {
		s.opening.held = reconcile.Versions{}
	}
	for name, version := range versions {
		s.opening.held[reconcile.ItemID{Type: typ, Name: name}] = version
	}
}

// openLane starts the lane of the gathered subscriptions, in place of any that had their types.
func (s *sender) openLane() error {
	start := s.opening
	if s.opening = (opening{}); len(start.types) == 0 {
		return nil
	}
	opened, err := newLane(s.link.end, *s.peer, start)
	if err != nil {
		return err
	}
	s.lanes = slices.DeleteFunc(s.lanes, func(old *lane) bool {
		replaced := slices.ContainsFunc(old.types, func(typ api.Type) bool { return slices.Contains(start.types, typ) })
		if replaced && old.flight != nil && old.flight.reason == reasonRefresh {
			opened.afterRefresh, opened.knownRejections = true, len(old.rejections)
		}
		return replaced
	})
	s.lanes = append(s.lanes, opened)
	slices.SortFunc(s.lanes, func(a, b *lane) int { return a.order - b.order })
	return nil
}

// publish brings the link's status up to date.
func (s *sender) publish() {
	s.link.update(func(status *Status) {
		status.Synced, status.Acknowledged = false, 0
		for _, lane := range s.lanes {
			if lane.insights {
				continue
			}
			if !lane.synced {
				status.Synced, status.Acknowledged = false, 0
				break
			}
			if !status.Synced || lane.acknowledged < status.Acknowledged {
				status.Synced, status.Acknowledged = true, lane.acknowledged
			}
		}
		status.Watermark = s.currentWatermark(status.Acknowledged)
		status.Deliveries, status.Tallies = s.deliveries.done, s.deliveries.tallies
		if !s.lanesChanged {
			return
		}
		status.Subscribed, status.Unanswered, status.RejectedByPeer, status.Unsent = nil, s.unanswered, nil, nil
		status.AwaitedZones = nil
		for _, lane := range s.lanes {
			if len(lane.awaitedZones) > 0 {
				status.AwaitedZones = lane.awaitedZones
			}
			status.Subscribed = append(status.Subscribed, lane.types...)
			status.RejectedByPeer = append(status.RejectedByPeer, lane.rejections...)
			status.Unsent = append(status.Unsent, lane.unsent...)
		}
	})
	s.lanesChanged = false
}
