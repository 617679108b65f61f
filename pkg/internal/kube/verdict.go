package kube

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kds-mesh/kds/api"
)

// verdict is what the intake has made of one generation of a custom resource.
type verdict struct {
	uid        types.UID
	generation int64
	// refusal is the reason of a condition, or "" if key was stored by revision.
	refusal, message string
	key              api.Key
	revision         api.Revision
}

func newVerdict(o *object, c *change) verdict {
	v := verdict{uid: o.UID, generation: o.Generation, message: strings.Join(c.faults, "; ")}
	switch {
	case c.abortedIn != 0:
		v.refusal = "Aborted"
	case len(c.faults) > 0:
		v.refusal = "Invalid"
	default:
		v.key, v.revision, v.message = c.resource.Key, c.revision, strings.Join(c.warnings, "; ")
	}
	return v
}

// verdicts go from the intake to the reporter. They are safe for concurrent use.
type verdicts struct {
	changed *backlog[slot]

	mu     sync.Mutex
	bySlot map[slot]verdict
}

func newVerdicts() *verdicts {
	return &verdicts{changed: newBacklog[slot](), bySlot: map[slot]verdict{}}
}

// set forgets a slot for the zero verdict.
func (v *verdicts) set(s slot, latest verdict) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.bySlot[s] == latest {
		return
	}
	if v.bySlot[s] = latest; latest == (verdict{}) {
		delete(v.bySlot, s)
	}
	v.changed.add(s)
}

func (v *verdicts) get(s slot) verdict {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.bySlot[s]
}
