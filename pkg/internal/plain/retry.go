package plain

import (
	"time"

	"github.com/kds-mesh/kds/api"
)

// Retry says which failed requests of a route are sent again, and when.
type Retry struct {
	// On names kinds of failure, as a MeshRetry does. Statuses and ResponseHeaders are further ones.
	On              []string          `json:"on,omitempty"`
	Statuses        []uint32          `json:"statuses,omitempty"`
	ResponseHeaders []api.HeaderMatch `json:"responseHeaders,omitempty"`
	// Requests limits retries to those that meet any of these. None means all.
	Requests []api.HeaderMatch `json:"requests,omitempty"`

	Count         uint32        `json:"count"`
	PerTryTimeout time.Duration `json:"perTryTimeout,omitempty"`
	BaseBackOff   time.Duration `json:"baseBackOff"`
	MaxBackOff    time.Duration `json:"maxBackOff"`
	// ResetHeaders let the server set the wait, up to MaxReset.
	ResetHeaders []api.ResetHeader `json:"resetHeaders,omitempty"`
	MaxReset     time.Duration     `json:"maxReset,omitempty"`

	// Avoid rules endpoints out. A retry picks again up to Picks times, and then takes what it has.
	Avoid []api.HostExclusion `json:"avoid,omitempty"`
	Picks int64               `json:"picks,omitempty"`
}
