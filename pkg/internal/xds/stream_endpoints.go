package xds

import (
	"runtime"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// turnsPerCore is how many proxies a second get changed endpoints while they keep changing.
// That takes about a quarter of the cores. While builds queue, which bring the endpoints too, there are slowdown times fewer.
const turnsPerCore, slowdown = 1500, 8

// turns spreads the responses of a steady churn over time. A proxy that waits gets all its changes in one. Server.mu guards it.
type turns struct {
	gap time.Duration
	// next is the turn after all that were given out. It lags behind the clock by the turns that are saved up.
	next time.Time
}

func newTurns() turns {
	return turns{gap: time.Second / time.Duration(turnsPerCore*runtime.GOMAXPROCS(0))}
}

// take saves up enough for a few changes that concern all of some proxies, so that only churn waits.
func (t *turns) take(now time.Time, proxies int, buildsQueue bool) time.Time {
	const changes, fewest = 2, 1000
	if oldest := now.Add(-t.gap * time.Duration(max(changes*proxies, fewest))); t.next.Before(oldest) {
		t.next = oldest
	}
	if t.next = t.next.Add(t.gap); buildsQueue && t.next.After(now) {
		t.next = t.next.Add((slowdown - 1) * t.gap)
	}
	return t.next
}

// subscription is the endpoints of one cluster as a stream last took them.
type subscription struct {
	set      *endpointSet
	resource *envoy.Resource
}

// endpointsMoved needs Server.mu.
func (s *stream) endpointsMoved(set *endpointSet, since api.Revision) {
	if len(s.moved) == 0 {
		s.movedSince = since
		s.server.markStale(s, since)
	}
	if !slices.Contains(s.moved, set) {
		s.moved = append(s.moved, set)
	}
}

// hasTurn needs Server.mu, and reports whether to take the endpoints that have moved. That waits until the
// last ones are acknowledged and the machine has seen so: a proxy that always owed an ACK would never be live.
func (s *stream) hasTurn(now time.Time) bool {
	switch {
	case len(s.moved) == 0, s.machine.channels[eds].inFlight != nil:
		return false
	case s.answered:
		s.rouse()
		return false
	case s.turn.IsZero():
		s.turn = s.server.turns.take(now, len(s.server.streams), len(s.server.builders) == cap(s.server.builders))
	}
	if now.Before(s.turn) {
		s.lookAgainAt = s.turn
		return false
	}
	s.turn = time.Time{}
	return true
}

// takeMoved needs Server.mu. It is refresh for a stream of which only some endpoints are stale, and returns their names.
func (s *stream) takeMoved() (names []string, err error) {
	owed := s.openDebt()
	defer s.closeDebt(owed)
	for _, set := range s.moved {
		if err := s.takeEndpoints(set, owed); err != nil {
			return nil, err
		}
		names = append(names, set.cluster)
	}
	s.moved = slices.Delete(s.moved, 0, len(s.moved))
	return names, nil
}

// takeAllEndpoints needs Server.mu, and follows the subscriptions of the machine.
func (s *stream) takeAllEndpoints(owed *debt) error {
	catalog, subscribed := s.server.catalog, s.machine.channels[eds].slots
	for name, held := range s.addresses {
		if subscribed[name] == nil {
			catalog.releaseEndpoints(s, held.set)
			delete(s.addresses, name)
		}
	}
	s.endpointProblems = nil
	for name := range subscribed {
		set := s.addresses[name].set
		if set == nil {
			set = catalog.useEndpoints(s, name)
			s.addresses[name] = subscription{set: set}
		}
		if err := s.takeEndpoints(set, owed); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) takeEndpoints(set *endpointSet, owed *debt) error {
	name := set.cluster
	if err := s.server.catalog.freshen(set); err != nil {
		return status.Errorf(codes.InvalidArgument, "cannot answer for the endpoints %.200q: %v", name, err)
	}
	if held := s.addresses[name].resource; held != set.resource {
		owed.noteEndpoints(held, set)
		s.addresses[name] = subscription{set, set.resource}
	}
	if delete(s.endpointProblems, name); len(set.problems) > 0 && s.machine.usedEndpoints[name] && s.machine.aim[eds][name] == nil {
		if s.endpointProblems == nil {
			s.endpointProblems = map[string][]string{}
		}
		s.endpointProblems[name] = set.problems
	}
	return nil
}
