package xds

import (
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/policy"
)

// Arrears says which changes a laggard lacks.
type Arrears struct {
	// IsTraced is false if it may lack any since Laggard.Since, and Owed then says nothing.
	IsTraced bool
	Owed     []Owed
	// At is when it rejected them or went offline, and Culprits are what a rejection is traced to.
	At       time.Time
	Culprits []rest.Cause
}

// Owed is a resource of which a proxy lacks writes that were made from one revision through another.
type Owed struct {
	rest.Cause
	Since, Through api.Revision
}

// Lacks reports whether a laggard may lack one of the revisions from one through another.
func (l Laggard) Lacks(from, through api.Revision) bool {
	if !l.IsTraced {
		return l.Since <= through
	}
	return slices.ContainsFunc(l.Owed, func(owed Owed) bool { return owed.Since <= through && owed.Through >= from })
}

// absentee follows what a proxy misses while it is offline.
type absentee struct {
	left  time.Time
	debts []*debt
	// topics is nil until a change needs it.
	topics map[policy.Topic]bool
}

// Explain is Standing with the Arrears of each laggard, and an entry for each of a proxy's rejections.
func (s *Server) Explain() Standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	standing := Standing{Through: s.catalog.revision}
	for pending := range s.pending {
		laggard, debts := pending.laggard(), s.debtsOf(pending)
		if laggard.State == rest.Pending || len(debts) == 0 {
			laggard.Arrears = s.ledger.arrears(debts)
			laggard.IsTraced = laggard.IsTraced && len(debts) > 0
			standing.Behind = append(standing.Behind, laggard)
			continue
		}
		byRefusal := map[*blame][]*debt{}
		for _, d := range debts {
			byRefusal[d.refusal] = append(byRefusal[d.refusal], d)
		}
		for refusal, refused := range byRefusal {
			laggard.Reason, laggard.Arrears = refusal.reason, s.ledger.arrears(refused)
			laggard.At, laggard.Culprits = refusal.at, refusal.culprits
			standing.Behind = append(standing.Behind, laggard)
		}
	}
	for key, since := range s.absent.since {
		laggard := Laggard{Key: key, Since: since, State: rest.Offline}
		if away := s.absent.followed[key]; away != nil {
			laggard.Arrears = s.ledger.arrears(away.debts)
			laggard.At = away.left
		}
		standing.Behind = append(standing.Behind, laggard)
	}
	return standing
}

// debtsOf adds to a stream's debts whatever has been written since it went stale.
func (s *Server) debtsOf(connected *stream) []*debt {
	if connected.staleSince == 0 {
		return connected.debts
	}
	return append(slices.Clip(connected.debts), &debt{since: connected.staleSince, through: s.catalog.revision, isTraced: connected.staleSince == 1})
}

func (l *ledger) arrears(debts []*debt) Arrears {
	arrears, listed := Arrears{IsTraced: true}, map[rest.Cause]int{}
	for _, d := range debts {
		if l.trace(d); d.causes == nil {
			return Arrears{}
		}
		for _, cause := range d.causes {
			if i, isListed := listed[cause]; isListed {
				arrears.Owed[i].Through = d.through
			} else {
				listed[cause], arrears.Owed = len(arrears.Owed), append(arrears.Owed, Owed{cause, d.since, d.through})
			}
		}
	}
	return arrears
}

// follow keeps the debts of a stream that has gone, less its configs.
func (s *Server) follow(gone *stream) *absentee {
	away := &absentee{left: time.Now()}
	for _, d := range s.debtsOf(gone) {
		s.ledger.trace(d)
		away.debts = s.ledger.with(away.debts, &debt{since: d.since, through: d.through, changed: d.changed, isTraced: true, causes: d.causes})
	}
	return away
}

// surveyAbsentees comes before the catalog moves on, and chargeAbsentees after.
func (s *Server) surveyAbsentees() {
	for key, away := range s.absent.followed {
		if away.topics == nil {
			away.topics = s.catalog.topicsOf(key)
		}
	}
}

func (s *Server) chargeAbsentees(latest update) {
	for key, away := range s.absent.followed {
		if !slices.ContainsFunc(latest.writes, func(w write) bool { return w.concerns(away.topics) }) {
			continue
		}
		var causes []rest.Cause
		before := away.topics
		away.topics = s.catalog.topicsOf(key)
		for _, w := range latest.writes {
			if w.concerns(before) || w.concerns(away.topics) {
				causes = append(causes, w.cause)
			}
		}
		away.debts = s.ledger.with(away.debts, &debt{since: latest.since, through: latest.through, changed: true, isTraced: true, causes: distinct(causes)})
	}
}

// topicsOf returns all that a proxy's configuration and endpoints depend on.
func (c *catalog) topicsOf(key api.Key) map[policy.Topic]bool {
	proxy, topics := c.index.Build(key)
	if proxy != nil {
		clusters := slices.Clone(proxy.Clusters)
		for _, config := range proxy.EnvoyConfigs {
			for _, backend := range config.Backends {
				clusters = append(clusters, backend)
			}
		}
		for _, cluster := range clusters {
			_, more := c.index.Endpoints(key.Mesh, cluster.Destination)
			topics = append(topics, more...)
		}
	}
	used := make(map[policy.Topic]bool, len(topics))
	for _, topic := range topics {
		used[topic] = true
	}
	return used
}
