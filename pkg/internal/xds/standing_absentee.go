package xds

import (
	"cmp"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
)

// absences knows the proxies that should be connected and are not. Server.mu guards it.
type absences struct {
	state store.Snapshot
	// since holds the first revision that each has not acknowledged.
	since map[api.Key]api.Revision
	// followed are those that have left since the zone started.
	followed   map[api.Key]*absentee
	unsurveyed map[*absentee]bool
	watchers   policy.Watchlist[*absentee]
}

func (a *absences) forget(key api.Key) {
	if away := a.followed[key]; away != nil {
		a.watchers.Remove(away, slices.Concat(away.config, away.endpoints))
		delete(a.unsurveyed, away)
	}
	delete(a.since, key)
	delete(a.followed, key)
}

// isExpected is false for a proxy that has never been live, or has been given up.
func isExpected(proxy *api.Resource) bool {
	return proxy != nil && proxy.Source.Peer == "" && inventory.IsPresent(proxy)
}

// followAbsences needs Server.mu. At the start every proxy is absent, and may hold anything.
func (s *Server) followAbsences(state store.Snapshot) {
	if s.absent.since == nil {
		s.absent.since, s.absent.followed = map[api.Key]api.Revision{}, map[api.Key]*absentee{}
		s.absent.unsurveyed, s.absent.watchers = map[*absentee]bool{}, policy.Watchlist[*absentee]{}
	}
	for old, current := range store.Diff(s.absent.state, state, api.DataplaneType, api.ZoneIngressType, api.ZoneEgressType) {
		switch key := cmp.Or(current, old).Key; {
		case !isExpected(current):
			s.absent.forget(key)
		case len(s.streams[key]) == 0 && !isExpected(old) && insight.HasConnected(state, key):
			s.absent.since[key] = 1
		}
	}
	s.absent.state = state
}

// noteDeparture needs Server.mu, and comes after the stream has left Server.streams.
func (s *Server) noteDeparture(gone *stream) {
	if len(s.streams[gone.key]) == 0 && isExpected(s.absent.state.Get(gone.key)) {
		s.absent.since[gone.key] = cmp.Or(gone.pendingSince, s.catalog.revision+1)
		s.follow(gone)
	}
}

// absentee follows what a proxy misses while it is offline.
type absentee struct {
	key   api.Key
	left  time.Time
	debts []*debt
	// config is what its configuration depends on, and endpoints what those of each destination do. Both are nil until a change needs them.
	config, endpoints policy.Topics
	destinations      []plain.Destination
}

// follow keeps the debts of a stream that has gone, less its configs.
func (s *Server) follow(gone *stream) {
	away := &absentee{key: gone.key, left: time.Now()}
	for _, d := range s.debtsOf(gone) {
		s.ledger.trace(d)
		away.debts = s.ledger.with(away.debts, &debt{since: d.since, through: d.through, changed: d.changed, isTraced: true, causes: d.causes})
	}
	s.absent.followed[gone.key], s.absent.unsurveyed[away] = away, true
}

// surveyAbsentees comes before the catalog moves on, and chargeAbsentees after.
func (s *Server) surveyAbsentees() {
	if len(s.absent.unsurveyed) == 0 {
		return
	}
	known := endpointTopics{}
	for away := range s.absent.unsurveyed {
		s.survey(away, known)
	}
	clear(s.absent.unsurveyed)
}

func (s *Server) chargeAbsentees(latest update, writes []write) {
	if len(s.absent.followed) == 0 {
		return
	}
	touched, concerned := map[policy.Topic]bool{}, map[*absentee]bool{}
	for _, w := range writes {
		for _, topic := range w.topics {
			touched[topic] = true
		}
	}
	for topic := range touched {
		for away := range s.absent.watchers[topic] {
			concerned[away] = true
		}
	}
	isTouched := func(topics []policy.Topic) bool {
		return slices.ContainsFunc(topics, func(topic policy.Topic) bool { return touched[topic] })
	}
	known := endpointTopics{}
	for away := range concerned {
		d := &debt{since: latest.since, through: latest.through, changed: true}
		if slices.ContainsFunc(away.config, isTouched) {
			d.noteTopics(away.config, away.endpoints)
			s.survey(away, known)
			d.noteTopics(away.config, away.endpoints)
		} else {
			s.resurveyEndpoints(away, d, known, isTouched)
		}
		s.ledger.trace(d)
		away.debts = s.ledger.with(away.debts, d)
	}
}

// endpointTopics spares the absentees of one update the work that they have in common.
type endpointTopics map[meshDestination][]policy.Topic

type meshDestination struct {
	mesh string
	to   plain.Destination
}

func (known endpointTopics) of(index *policy.Index, key meshDestination) []policy.Topic {
	topics, found := known[key]
	if !found {
		_, topics = index.Endpoints(key.mesh, key.to)
		known[key] = topics
	}
	return topics
}

func (s *Server) survey(away *absentee, known endpointTopics) {
	s.absent.watchers.Remove(away, slices.Concat(away.config, away.endpoints))
	var proxy *plain.Proxy
	proxy, away.config = s.catalog.index.Compose(away.key, nil)
	if away.destinations, away.endpoints = nil, nil; proxy != nil {
		for _, cluster := range proxy.Clusters {
			away.destinations = append(away.destinations, cluster.Destination)
		}
		for _, config := range proxy.EnvoyConfigs {
			for _, backend := range config.Backends {
				away.destinations = append(away.destinations, backend.Destination)
			}
		}
	}
	for _, to := range away.destinations {
		away.endpoints = append(away.endpoints, known.of(s.catalog.index, meshDestination{away.key.Mesh, to}))
	}
	s.absent.watchers.Add(away, slices.Concat(away.config, away.endpoints))
}

func (s *Server) resurveyEndpoints(away *absentee, d *debt, known endpointTopics, isTouched func([]policy.Topic) bool) {
	for i, before := range away.endpoints {
		if !isTouched(before) {
			continue
		}
		now := known.of(s.catalog.index, meshDestination{away.key.Mesh, away.destinations[i]})
		if d.noteTopics(policy.Topics{before, now}); !slices.Equal(before, now) {
			s.absent.watchers.Remove(away, policy.Topics{before})
			away.endpoints[i] = now
			s.absent.watchers.Add(away, slices.Concat(away.config, away.endpoints)) // another list may have a topic that this one has lost
		}
	}
}
