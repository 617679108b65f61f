package mux

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/reconcile"
)

// sender answers a peer's subscriptions and keeps it up to date.
type sender struct {
	// mu is held by whichever of the two goroutines works: the one that reads, or the one that follows the store.
	// While a send blocks, the peer's requests wait in the flow-control window.
	mu sync.Mutex
	// retryPlanned has the second set its timer.
	retryPlanned chan struct{}

	link     *link
	write    func(*part) error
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
	follower     follower
}

func runSender(l *link, write func(*part) error, read func(*incoming) error) error {
	s := &sender{link: l, write: write, retryPlanned: make(chan struct{}, 1), watchdog: l.newWatchdog("the peer did not subscribe, read or acknowledge")}
	l.fail(l.sendError(s.run(read)))
	// The reader may outlive this call, but sees under the lock that the link has ended.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchdog.rest()
	return context.Cause(l.ctx)
}

// run follows the store until the link ends. It holds the lock except while it waits.
func (s *sender) run(read func(*incoming) error) error {
	end := s.link.end
	var refresh <-chan time.Time
	if interval := end.Limits.RefreshInterval; interval > 0 {
		refresh = time.Tick(interval)
	}
	// Each is taken before the lanes look, so that a write meanwhile is not slept through.
	resources, insights, ended := end.nextResources(), end.nextInsights(), s.link.ctx.Done()
	go s.readRequests(read)
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.link.ctx.Err() == nil {
		if err := s.advance(); err != nil {
			return err
		}
		var hasResources, hasInsights, refreshes bool
		retry := s.nextRetry()
		s.mu.Unlock()
		select {
		case <-ended:
		case <-s.retryPlanned:
		case <-retry:
		case <-resources:
			resources, hasResources = end.nextResources(), true
		case <-insights:
			insights, hasInsights = end.nextInsights(), true
		case <-refresh:
			refreshes = true
		}
		s.mu.Lock()
		if hasResources {
			s.follower.noteHead(end.Store.Snapshot().Cursor().Revision)
		}
		for _, lane := range s.lanes {
			lane.isStale = lane.isStale || hasResources && !lane.insights || hasInsights && lane.insights
			lane.refreshDue = lane.refreshDue || refreshes
		}
	}
	return nil
}

// readRequests handles each where it is read: most are ACKs and watermarks, which are not worth waking another goroutine.
func (s *sender) readRequests(read func(*incoming) error) {
	var in incoming
	for s.link.ctx.Err() == nil {
		err := read(&in)
		if err == nil {
			err = s.take(&in)
		}
		if err != nil {
			s.link.fail(readError(err))
		}
	}
}

func (s *sender) take(in *incoming) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.link.ctx.Err(); err != nil {
		return err
	}
	if err := s.handle(in); err != nil {
		return err
	}
	// A send on a stream that has ended gives EOF, and the next read has the cause.
	if err := s.advance(); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if slices.ContainsFunc(s.lanes, func(l *lane) bool { return !l.retryAt.IsZero() }) {
		loop.Wake(s.retryPlanned)
	}
	return nil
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
	for _, lane := range s.lanes {
		if lane.flight == nil && lane.hasWork() {
			if err := s.sendNext(lane); err != nil {
				return err
			}
		}
	}
	if s.peer != nil && !slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.flight != nil }) {
		s.watchdog.rest()
	}
	s.publish()
	return nil
}

func (s *sender) handle(in *incoming) error {
	r := &in.request
	s.link.update(func(status *Status) { status.LastProgress = time.Now() })
	if s.peer == nil {
		s.peer = &reconcile.Peer{Name: s.link.peer.Name, Features: s.link.learn(r.GetNode())}
	}
	typ := api.Type(r.GetTypeUrl())
	if text, isWatermark := in.watermarkText(); isWatermark {
		if typ = watermarkField; s.link.peer.Features.HasFeature(features.Watermark) {
			return s.follower.takeWatermark(s.link, text)
		}
	}
	if r.GetResponseNonce() != "" {
		if lane := s.laneOf(typ); lane != nil && lane.flight != nil {
			s.takeVerdict(lane, r)
		}
		return nil
	}
	return s.takeSubscription(typ, r)
}

func (s *sender) laneOf(typ api.Type) *lane {
	for _, lane := range s.lanes {
		if slices.Contains(lane.types, typ) {
			return lane
		}
	}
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
		status.Watermark = s.follower.watermarkAt(status.Acknowledged)
		status.Deliveries, status.Tallies = s.follower.deliveries, s.follower.tallies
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
