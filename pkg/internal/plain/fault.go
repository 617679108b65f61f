package plain

import "time"

// Fault delays, aborts and slows down requests. Each part strikes its own percentage of them, and a zero part none.
type Fault struct {
	Delay        time.Duration `json:"delay,omitempty"`
	DelayPercent float64       `json:"delayPercent,omitempty"`

	AbortStatus  uint32  `json:"abortStatus,omitempty"`
	AbortPercent float64 `json:"abortPercent,omitempty"`

	KiBPerSecond     uint64  `json:"kibPerSecond,omitempty"`
	BandwidthPercent float64 `json:"bandwidthPercent,omitempty"`
}
