package rest

import (
	"time"

	"github.com/kds-mesh/kds/api"
)

// Change is what one revision wrote at a user's request.
type Change struct {
	Revision api.Revision `json:"revision"`
	Time     time.Time    `json:"time"`
	// Author is the name of the caller's token, "localhost", or the part of kds that acted.
	Author  string `json:"author"`
	Message string `json:"message,omitempty"`
	Commit  string `json:"commit,omitempty"`
	// Plan is set if the change was staged. Its [Rollout] has the same revision.
	Plan string `json:"plan,omitempty"`
	// Count is how many resources it wrote. Resources has fewer if history has
	// dropped some, if one was asked for, or, in a list, past the first 20.
	Count     int       `json:"count"`
	Resources []Changed `json:"resources"`
}

// Changed is one resource of a Change.
type Changed struct {
	api.Key
	// Outcome is created, configured or deleted.
	Outcome string `json:"outcome"`
	// Diff is a unified diff with secrets masked. It is absent unless asked for.
	Diff string `json:"diff,omitempty"`
	// Withheld says why there is no diff.
	Withheld string `json:"withheld,omitempty"`
}

// History is one page of changes, newest first.
type History struct {
	Items []Change `json:"items"`
	// Next is the value of "before" that gives the next page, or 0.
	Next api.Revision `json:"next,omitempty"`
}

// Undo asks for earlier versions to be written as a new revision. It names a Resource or a Revision.
type Undo struct {
	// Resource goes back to what it was before its last change, or at ToRevision.
	Resource   *api.Key     `json:"resource,omitempty"`
	ToRevision api.Revision `json:"toRevision,omitempty"`
	// Revision puts back all that one revision wrote. Force does so even where a later one has written since.
	Revision api.Revision `json:"revision,omitempty"`
	Force    bool         `json:"force,omitempty"`
}
