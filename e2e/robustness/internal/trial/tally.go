package trial

import (
	"fmt"
	"slices"
	"sync"

	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
)

// Tally counts the evidence of trials. A history without any would keep every promise.
type Tally struct {
	mu                                               sync.Mutex
	Acknowledged, Refused, Unanswered                int
	Faults, Sightings, Claims, ProxyClaims, Requests int
	// Kinds are those of the faults.
	Kinds []schedule.Kind
}

// AddTo adds the counts of the history so far.
func (r *Recorder) AddTo(t *Tally) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	outcomes := map[history.Outcome]*int{history.Acknowledged: &t.Acknowledged, history.Refused: &t.Refused, history.Unanswered: &t.Unanswered}
	for _, w := range r.history.Writes {
		*outcomes[w.Outcome]++
	}
	for _, c := range r.history.Claims {
		if t.Claims++; c.AtProxy {
			t.ProxyClaims++
		}
	}
	for kind, count := range r.faults {
		if t.Faults += count; !slices.Contains(t.Kinds, kind) {
			t.Kinds = append(t.Kinds, kind)
		}
	}
	t.Sightings += len(r.history.Sightings)
	t.Requests += r.requests
}

func (t *Tally) String() string {
	return fmt.Sprintf("%d faults; %d writes acknowledged, %d refused and %d unanswered; %d changes seen; %d reports of live checked, %d of them at a proxy; %d requests",
		t.Faults, t.Acknowledged, t.Refused, t.Unanswered, t.Sightings, t.Claims, t.ProxyClaims, t.Requests)
}
