package plain

import "time"

// Rate allows a burst of Count, and then that many in each Interval. The zero one is no limit.
type Rate struct {
	Count    uint32        `json:"count,omitempty"`
	Interval time.Duration `json:"interval,omitempty"`
}

// RequestLimit answers the requests over a rate itself.
type RequestLimit struct {
	Rate
	Status  uint32      `json:"status,omitempty"`
	Headers HeaderEdits `json:"headers,omitzero"`
}
