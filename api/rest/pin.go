package rest

import (
	"fmt"
	"time"

	"github.com/kds-mesh/kds/api"
)

// Pinned is the state of a resource in a zone whose admin has set the global's version aside.
const Pinned State = "pinned"

// MaxPins bounds the pins of one zone.
const MaxPins = 100

// PinKind says what a zone serves in the place of the global's version.
type PinKind string

// The kinds of pin.
const (
	PinPrevious PinKind = "previous"
	PinOverride PinKind = "override"
	PinAbsent   PinKind = "absent"
)

// Pin keeps the global's version of one resource from taking effect in a zone.
type Pin struct {
	// Zone holds the pin.
	Zone     string  `json:"zone"`
	Resource Cause   `json:"resource"`
	Kind     PinKind `json:"kind"`
	Author   string  `json:"author"`
	Message  string  `json:"message,omitempty"`
	// Since and Revision are the zone's.
	Since    time.Time    `json:"since"`
	Revision api.Revision `json:"revision"`
	// OnRelease is what a release would do to the resource: created, configured, unchanged or deleted.
	OnRelease string `json:"onRelease"`
}

// String is a sentence that names the resource, the pin and who made it.
func (p Pin) String() string {
	how := map[PinKind]string{PinPrevious: "to its previous version", PinOverride: "to an override", PinAbsent: "as absent"}[p.Kind]
	text := fmt.Sprintf("%s is pinned %s by %s since %s", p.Resource.Key, how, p.Author, p.Since.Format(time.RFC3339))
	if p.Message != "" {
		text += fmt.Sprintf(": %q", p.Message)
	}
	return text
}

// Pins is a list of pins.
type Pins struct {
	Items []Pin `json:"items"`
}

// Pinning is the outcome of making or releasing pins. Its results are pinned, overridden, removed or released.
type Pinning struct {
	Applied
	// Diff is a unified diff of what the zone serves, with secrets masked.
	Diff string `json:"diff,omitempty"`
}
