package mux

import (
	"slices"
	"strconv"
	"time"

	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
)

// sendNext sends an idle lane's next batch, if it has one.
func (s *sender) sendNext(l *lane) error {
	if l.start != nil {
		return s.answerSubscription(l)
	}
	began, before := time.Now(), l.reconciler.Revision()
	delta, reason := l.nextDelta(s.link.end, s.link.batches())
	if l.reconciler.Revision() != before || reason != reasonEvent {
		s.link.end.metrics.generated(reason, !delta.IsEmpty(), began)
		s.noteUnsent(l, l.notSent())
	}
	if !l.insights {
		began = s.follower.takeDue(began)
	}
	if delta.IsEmpty() && delta.Digest == "" {
		return nil
	}
	var mark batchMark
	if !l.insights && s.link.peer.Features.HasFeature(features.Watermark) {
		mark.After = before
		s.follower.noteBatch(Delivery{After: before, Through: delta.Cursor.Revision, Due: began})
	}
	return s.send(l, delta, reason, mark)
}

func (s *sender) noteUnsent(l *lane, reasons []string) {
	if slices.Equal(l.unsent, reasons) {
		return
	}
	for _, reason := range reasons {
		if !slices.Contains(l.unsent, reason) {
			s.link.log.Error("cannot send", "reason", reason)
			s.link.end.metrics.generationErrors.Inc()
		}
	}
	l.unsent, s.lanesChanged = reasons, true
}

func (s *sender) send(l *lane, delta reconcile.Delta, reason string, mark batchMark) error {
	limit, batches := s.link.end.Limits.MaxMessageSize, s.link.batches()
	chunkSize := limit
	if batches {
		chunkSize = preferredChunk
	}
	sendable, unsendable := withoutOversized(delta, limit)
	chunks := pack(sendable, l.types, min(chunkSize, limit))
	l.flight = &flight{delta: delta, reason: reason, place: s.nonce, rejections: unsendable}
	if batches {
		mark.Cursor, mark.Digest, mark.Ties = delta.Cursor, delta.Digest, delta.Ties
		chunks.addMark(mark)
	}
	if !l.insights {
		s.follower.lastSent = max(s.follower.lastSent, delta.Cursor.Revision)
	}
	s.watchdog.arm()
	for i, p := range chunks.parts {
		if !batches || i == len(chunks.parts)-1 {
			s.nonce++
			p.nonce, p.sender = strconv.FormatUint(s.nonce, 10), s.link.end.nodeID
			l.flight.pending = append(l.flight.pending, p)
		}
		if err := s.write(p); err != nil {
			return err
		}
		if len(chunks.parts) > 1 {
			s.noteProgress(l) // a long answer that moves is not stalled
		}
		s.link.end.metrics.carried(sent, p.typ, len(p.items)+len(p.removed))
	}
	s.link.update(func(status *Status) { status.Responses.Sent += uint64(len(l.flight.pending)) })
	return nil
}

// noteProgress counts only the oldest flight, so that a busy lane cannot hide a stuck one.
func (s *sender) noteProgress(l *lane) {
	if !slices.ContainsFunc(s.lanes, func(other *lane) bool { return other.flight != nil && other.flight.place < l.flight.place }) {
		s.watchdog.feed()
	}
}

func (s *sender) takeVerdict(l *lane, r *request) {
	answered := slices.IndexFunc(l.flight.pending, func(p *part) bool { return p.nonce == r.GetResponseNonce() })
	if answered < 0 {
		return
	}
	nack := r.GetErrorDetail()
	// A peer that names more than it was sent does not get to fill the memory.
	if nack != nil && len(l.flight.rejections) <= 2*(len(l.flight.delta.Items)+len(l.flight.delta.Removed)) {
		l.flight.rejections = append(l.flight.rejections, decodeNack(nack, l.flight.pending[answered].names())...)
	}
	if s.link.batches() && isContinued(nack) {
		return
	}
	l.flight.pending = slices.Delete(l.flight.pending, answered, answered+1)
	s.noteProgress(l)
	if !l.insights {
		s.link.adopted = false // or a later refresh would accept what the operator has not seen
	}
	if nack != nil {
		s.link.end.metrics.nacks.WithLabelValues(received).Inc()
		s.link.update(func(status *Status) { status.Responses.Rejected++ })
		if l.flight.reason != reasonRetry {
			s.link.log.Warn("the peer rejected resources", "reason", clip(nack.GetMessage(), maxReasonLength))
		}
	} else {
		s.link.update(func(status *Status) { status.Responses.Acknowledged++ })
	}
	if len(l.flight.pending) > 0 {
		return
	}
	if !l.insights {
		s.follower.noteAnswer()
	}
	s.lanesChanged = l.settle(s.link.end.Limits) || s.lanesChanged
}
