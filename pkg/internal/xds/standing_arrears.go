package xds

import (
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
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
	unseen := &debt{since: connected.staleSince, through: s.catalog.revision, isTraced: connected.staleSince == 1}
	// What a new config will depend on is not known.
	if !connected.isDrafting {
		for _, set := range connected.moved {
			unseen.noteTopics(set.former, set.topics)
		}
	}
	return append(slices.Clip(connected.debts), unseen)
}

func (l *ledger) arrears(debts []*debt) Arrears {
	arrears := Arrears{IsTraced: true}
	for _, d := range debts {
		if l.trace(d); d.causes == nil {
			return Arrears{}
		}
		for _, cause := range d.causes {
			arrears.Owed = append(arrears.Owed, Owed{cause, d.since, d.through})
		}
	}
	if len(debts) > 1 {
		all, listed := arrears.Owed, map[rest.Cause]int{}
		arrears.Owed = all[:0]
		for _, owed := range all {
			if i, isListed := listed[owed.Cause]; isListed {
				arrears.Owed[i].Through = owed.Through
			} else {
				listed[owed.Cause], arrears.Owed = len(arrears.Owed), append(arrears.Owed, owed)
			}
		}
	}
	return arrears
}
