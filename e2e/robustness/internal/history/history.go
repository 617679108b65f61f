// Package history holds what was done to kds under faults and what was seen of it, and judges that afterwards.
// Its idea of who gets a resource is written from the manual, and shares no code with the product's filters.
package history

import (
	"fmt"

	"github.com/kds-mesh/kds/api"
)

// Global is the place that is no zone.
const Global = "global"

// Moment orders events. Times would not: clocks jump, and a simulation does much in one instant.
type Moment int

// Stamp names a write, and what it wrote carries it. Those of one item rise in the order of writing.
type Stamp int

// Absent is the stamp of what is not there.
const Absent Stamp = 0

// Item is a resource by the place and the name of its writing.
type Item struct {
	Home string
	api.Key
}

func (i Item) String() string { return fmt.Sprintf("%s/%s/%s of %s", i.Type, i.Mesh, i.Name, i.Home) }

// ZoneItem is the record of a zone on the global.
func ZoneItem(zone string) Item { return Item{Global, api.Key{Type: api.ZoneType, Name: zone}} }

// Site is a caller and a server, each behind a proxy, in one mesh of one zone.
type Site struct{ Zone, Mesh string }

// Route is the item whose stamp the requests of a site carry.
func (s Site) Route() Item {
	return Item{Global, api.Key{Type: api.MeshHTTPRouteType, Mesh: s.Mesh, Name: "route"}}
}

// Caller is the Dataplane that those requests go through first, and Server the other.
func (s Site) Caller() Item { return s.dataplane("web-" + s.Mesh) }

// Server is the Dataplane that answers.
func (s Site) Server() Item { return s.dataplane("api-" + s.Mesh) }

func (s Site) dataplane(name string) Item {
	return Item{s.Zone, api.Key{Type: api.DataplaneType, Mesh: s.Mesh, Name: name}}
}

// Outcome is what a writer learnt.
type Outcome string

// The outcomes. An Unanswered write may or may not have been made.
const (
	Acknowledged Outcome = "acknowledged"
	Refused      Outcome = "refused"
	Unanswered   Outcome = "unanswered"
)

// Write is one creation, edit or deletion.
type Write struct {
	Item     Item
	Stamp    Stamp
	Deletes  bool     `json:",omitzero"`
	Audience Audience `json:",omitzero"`
	// Tier and Disabled are what a write of a Zone sets.
	Tier     string `json:",omitzero"`
	Disabled bool   `json:",omitzero"`

	Began, Ended Moment
	Outcome      Outcome
	Error        string `json:",omitzero"`
}

// Sighting is what the store of a place held of an item.
type Sighting struct {
	Place string
	Item  Item
	Stamp Stamp
	// IsCopy is the place's word that it came from a peer, and IsLost a zone's that it has given up the proxy.
	IsCopy bool `json:",omitzero"`
	IsLost bool `json:",omitzero"`
	// Spec is known only in an End.
	Spec string `json:",omitzero"`
	At   Moment
}

// Answer is what became of a request.
type Answer struct {
	Site Site
	// Stamp is that of the route which it took, and Server who answered.
	Stamp   Stamp
	Server  Site
	Failure string `json:",omitzero"`
	At      Moment
}

// Claim is the global's word that a write is live in a zone, and what was found there next.
type Claim struct {
	Write Stamp
	Zone  string
	// Found is in the zone's store or, with AtProxy, on a request.
	Found   Stamp
	AtProxy bool
	At      Moment
}

// End is the state of everything after the faults.
type End struct {
	Holdings []Sighting
	Answers  []Answer
	// Troubles are what did not answer, and what the processes themselves report as not done.
	Troubles []string
}

// Note tells a reader of the history about a fault. No validator reads it.
type Note struct {
	Text string
	At   Moment
}

// History has each list in the order of its moments.
type History struct {
	// Lacks has every zone, with the features that it does not announce.
	Lacks  map[string][]string
	Writes []Write
	// Sightings are from change feeds, and Readings from an item's home just before each write.
	Sightings, Readings []Sighting
	// Rewound are the places whose feed has refused its own cursor.
	Rewound []string
	// Answers are from one connection of each site, and leave out those that repeat the one before.
	Answers []Answer
	Claims  []Claim
	End     End
	Notes   []Note
}
