package rest

import (
	"time"

	"github.com/kds-mesh/kds/api"
)

// NoPlan in the place of a plan's name sends a change to all zones at once.
const NoPlan = "none"

// RolloutState says what a rollout, or one of its waves, is doing.
type RolloutState string

// The states of a rollout. The last three are final.
const (
	// RolloutProgressing: a wave has started, and is not yet live.
	RolloutProgressing RolloutState = "progressing"
	RolloutSoaking     RolloutState = "soaking"
	// RolloutWaiting: the next wave waits for a promote.
	RolloutWaiting RolloutState = "waiting"
	RolloutPaused  RolloutState = "paused"
	// RolloutHalted: a rejection or a timeout has stopped it.
	RolloutHalted    RolloutState = "halted"
	RolloutCompleted RolloutState = "completed"
	// RolloutAborted: the versions from before it were written back.
	RolloutAborted RolloutState = "aborted"
	// RolloutSuperseded: a later change has taken over its resources.
	RolloutSuperseded RolloutState = "superseded"
	// WaveHeld is the state of a wave that has not started.
	WaveHeld RolloutState = "held"
)

// IsFinal reports whether the rollout is over.
func (s RolloutState) IsFinal() bool {
	return s == RolloutCompleted || s == RolloutAborted || s == RolloutSuperseded
}

// IsMoving reports whether the rollout goes on without an operator.
func (s RolloutState) IsMoving() bool { return s == RolloutProgressing || s == RolloutSoaking }

// Rollout is one change on its way through the waves of a plan. It goes by the revision of that change.
type Rollout struct {
	Revision api.Revision `json:"revision"`
	Plan     string       `json:"plan"`
	State    RolloutState `json:"state"`
	// Reason says why it is halted, aborted or superseded.
	Reason  string    `json:"reason,omitempty"`
	Author  string    `json:"author"`
	Message string    `json:"message,omitempty"`
	Commit  string    `json:"commit,omitempty"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	// EndRevision ended it. It holds the versions that an abort wrote back, or the change that superseded it.
	EndRevision api.Revision `json:"endRevision,omitempty"`
	Resources   []api.Key    `json:"resources"`
	Waves       []Wave       `json:"waves"`
	// Events are oldest first.
	Events []RolloutEvent `json:"events"`
}

// Wave is one group of zones in a rollout.
type Wave struct {
	Name  string       `json:"name"`
	State RolloutState `json:"state"`
	// Zones are those that the wave selects now. StoredOnly are those of them that
	// do not report on their proxies, such as Kuma's, and pass once they have stored the change.
	Zones      []string `json:"zones"`
	StoredOnly []string `json:"storedOnly,omitempty"`
	// Revision released the change to the wave, at Started.
	Revision api.Revision `json:"revision,omitempty"`
	Started  time.Time    `json:"started,omitzero"`
	// Live is when all its zones had the change, and Ended when it had soaked or was promoted past.
	Live           time.Time `json:"live,omitzero"`
	Ended          time.Time `json:"ended,omitzero"`
	Soak           string    `json:"soak"`
	Timeout        string    `json:"timeout"`
	WaitForPromote bool      `json:"waitForPromote,omitempty"`
	// WaitingFor is set for the wave under way.
	WaitingFor []Laggard `json:"waitingFor,omitempty"`
}

// RolloutEvent is one step of a rollout.
type RolloutEvent struct {
	Time time.Time `json:"time"`
	// Event is started, live or soaked, of a wave; or waiting, paused, resumed, promoted, halted, completed, aborted or superseded.
	Event string `json:"event"`
	Wave  string `json:"wave,omitempty"`
	// By is empty for what the global did by itself.
	By     string `json:"by,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Rollouts lists those under way and then those that are over, each newest first. The waves of the latter name no zones.
type Rollouts struct {
	Items []Rollout `json:"items"`
}

// RolloutAction is what an operator does to a rollout.
type RolloutAction string

// The actions.
const (
	Pause       RolloutAction = "pause"
	Resume      RolloutAction = "resume"
	Promote     RolloutAction = "promote"
	PromoteFull RolloutAction = "promote-full"
	Abort       RolloutAction = "abort"
)
