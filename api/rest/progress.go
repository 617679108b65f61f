package rest

import (
	"time"

	"github.com/kds-mesh/kds/api"
)

// The states that only a change has.
const (
	// Unaffected: the change is done, and altered the configuration of no proxy.
	Unaffected State = "unaffected"
	// Superseded: a later revision has overwritten it.
	Superseded State = "superseded"
)

// IsDone reports whether a change in this state is in force.
func (s State) IsDone() bool { return s == Synced || s == Unaffected }

// Cause is a resource by the name that its author gave it.
type Cause struct {
	api.Key
	// Zone is where it was written, and empty for the global.
	Zone string `json:"zone,omitempty"`
}

// ProgressQuery asks where a change is. It names a revision, resources, or both.
type ProgressQuery struct {
	// Revision is one of the process that is asked. Alone, it stands for all that it wrote.
	Revision api.Revision `json:"revision,omitempty"`
	// Resources are taken as they were at Revision, or else as they are now. They may be deleted.
	Resources []api.Key `json:"resources,omitempty"`
	// Zones narrows the verdict to some zones, and SkipOffline to the zones and proxies that are connected.
	Zones       []string `json:"zones,omitempty"`
	SkipOffline bool     `json:"skipOffline,omitempty"`
	// Timeout is how long the answer may wait for the progress to be final, or to differ from Seen, an earlier Digest.
	Timeout string `json:"timeout,omitempty"`
	Seen    string `json:"seen,omitempty"`
}

// Progress is where a change is. With its times it is the timeline of a revision.
type Progress struct {
	Revision api.Revision `json:"revision"`
	// Stored is when the process that answers stored it, if that is known.
	Stored time.Time `json:"stored,omitzero"`
	// Resources is empty for a revision of which there is no history. All up to it must then be live.
	Resources []api.Key `json:"resources,omitempty"`
	// State is the worst among the zones that are not left out.
	State State `json:"state"`
	// Final means that it is done, or that waiting is in vain.
	Final bool `json:"final"`
	// SupersededBy is the first later revision that wrote one of the resources.
	SupersededBy api.Revision `json:"supersededBy,omitempty"`
	// Rollout is one under way that has some of the resources.
	Rollout api.Revision `json:"rollout,omitempty"`
	// Shared are those of the resources that a zone passes on to others. Only the global knows where they are there.
	Shared []api.Key `json:"shared,omitempty"`
	// Zones are worst first.
	Zones  []ZoneProgress `json:"zones"`
	Digest string         `json:"digest"`
}

// ZoneProgress is where a change is in one zone.
type ZoneProgress struct {
	Zone   string `json:"zone"`
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"`
	// LeftOut is set if the query's Zones or SkipOffline keep it from the verdict.
	LeftOut bool `json:"leftOut,omitempty"`
	// Stored is when the zone acknowledged the change, and Live when all its proxies had, by the clock of
	// the process that answers. These and Proxies are known for recent changes only.
	Stored  time.Time    `json:"stored,omitzero"`
	Live    time.Time    `json:"live,omitzero"`
	Proxies *ProxyCounts `json:"proxies,omitempty"`
	// Behind are the proxies that lack the change, worst first.
	Behind []ProxyProgress `json:"behind,omitempty"`
	// Pins keep some of the change from the zone.
	Pins []Pin `json:"pins,omitempty"`
	// Acked are the last 100 proxies to acknowledge it. Only a zone's own API has them.
	Acked []ProxyProgress `json:"acked,omitempty"`
}

// ProxyCounts counts the proxies that are not behind.
type ProxyCounts struct {
	Acked      int `json:"acked"`
	Unaffected int `json:"unaffected"`
}

// ProxyProgress is where a change is on one proxy.
type ProxyProgress struct {
	api.Key
	// Count is set instead of a name for proxies that are too many to list.
	Count int   `json:"count,omitempty"`
	State State `json:"state"`
	// At is when it acknowledged, rejected or went offline, by its zone's clock.
	At time.Time `json:"at,omitzero"`
	// Reason holds Envoy's own text for a rejection, after the xDS type.
	Reason string `json:"reason,omitempty"`
	// Causes are the resources that a rejection is traced to.
	Causes  []Cause `json:"causes,omitempty"`
	LeftOut bool    `json:"leftOut,omitempty"`
}

// Matrix is the state of many resources in every zone.
type Matrix struct {
	Revision api.Revision `json:"revision"`
	// Zones counts all zones, and Total the resources that match. Rows has the worst of those, worst first.
	Zones  int         `json:"zones"`
	Total  int         `json:"total"`
	Rows   []MatrixRow `json:"rows"`
	Digest string      `json:"digest"`
}

// MatrixRow is one resource of a Matrix.
type MatrixRow struct {
	api.Key
	// DisplayName is the name as written, and Zone where it was written, if not on the global.
	DisplayName string       `json:"displayName"`
	Zone        string       `json:"zone,omitempty"`
	Revision    api.Revision `json:"revision"`
	State       State        `json:"state"`
	// Done counts the zones that are synced or unaffected, and Counts the others by state.
	Done   int           `json:"done"`
	Counts map[State]int `json:"counts,omitempty"`
	// Cells are the worst 20 of those others. The Progress of the resource has all, with their proxies.
	Cells []MatrixCell `json:"cells,omitempty"`
}

// MatrixCell is the state of a resource in a zone.
type MatrixCell struct {
	Zone  string `json:"zone"`
	State State  `json:"state"`
	// Behind counts the proxies that lack it.
	Behind int `json:"behind,omitempty"`
}
