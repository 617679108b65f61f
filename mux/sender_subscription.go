package mux

import (
	"fmt"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
)

// A peer can name any type, so the list of those that it gets no answer for is bounded.
const maxUnanswered = 100

// opening is how a peer begins a lane.
type opening struct {
	types []api.Type
	held  reconcile.Versions
	mark  resumeMark
}

// takeSubscription opens a lane with the last of its subscriptions. Without batches each is the last.
func (s *sender) takeSubscription(typ api.Type, r *request) (err error) {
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
	if s.opening.mark, err = decodeMark[resumeMark](text); err != nil {
		return err
	}
	return s.openLane()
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

func (s *sender) answerSubscription(l *lane) error {
	if s.awaitsZones(l) {
		return nil
	}
	began, start := time.Now(), l.start
	mark := batchMark{First: true, InLineage: s.link.end.Store.InLineage(start.mark.Cursor), Adopted: s.link.adopted}
	var delta reconcile.Delta
	if start.mark.Digest == "" {
		delta = l.reconciler.Start(start.held)
	} else {
		var resumed bool
		delta, resumed = l.reconciler.Resume(start.mark.Cursor, start.mark.Digest)
		mark.List = !resumed
	}
	s.link.end.metrics.generated(reasonSubscribe, !delta.IsEmpty(), began)
	if obstacles := s.obstaclesToWholeAnswer(l, delta); len(obstacles) > 0 {
		s.noteUnsent(l, obstacles)
		return nil // tried again at the next change
	}
	s.noteUnsent(l, l.notSent())
	if drift := len(delta.Items) + len(delta.Removed) - l.knownRejections; l.afterRefresh && drift > 0 {
		s.link.log.Warn("a refresh found drift and repairs it", "resources", drift)
		s.link.end.metrics.drift.Add(float64(drift))
	}
	l.start = nil
	return s.send(l, delta, reasonSubscribe, mark)
}

// obstaclesToWholeAnswer is for a peer without batches, which deletes whatever a
// first answer lacks. It gets all of it or none.
func (s *sender) obstaclesToWholeAnswer(l *lane, delta reconcile.Delta) []string {
	if s.link.batches() {
		return nil
	}
	obstacles := l.reconciler.Failures()
	limit := s.link.end.Limits.MaxMessageSize
	if chunks := pack(delta, l.types, limit); len(chunks.parts) > 1 || chunks.size > limit {
		obstacles = append(obstacles, fmt.Sprintf("its %d items exceed the message limit of %d bytes, and the peer cannot take them in parts", len(delta.Items), limit))
	}
	for i, obstacle := range obstacles {
		obstacles[i] = fmt.Sprintf("no %s is sent: %s", l.types[0], obstacle)
	}
	return obstacles
}
