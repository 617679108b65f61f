package reconcile

import (
	"errors"
	"fmt"
	"strings"
)

// ErrOutOfStep means that a batch did not lead to its digest, and was not stored.
var ErrOutOfStep = errors.New("the versions held differ from what the sender assumed")

// Rejection is the verdict on one item or removal that did not take effect.
type Rejection struct {
	Item   ItemID
	Reason string
	// Held means that nothing is wrong with the item, but the receiver waits
	// for an operator to adopt its sender.
	Held bool
}

// NackError lists the parts of a batch that were rejected. The rest is stored,
// and the stream goes on.
type NackError struct {
	Rejections []Rejection
}

func (e *NackError) Error() string {
	const shown = 20
	var parts []string
	for _, rejection := range e.Rejections[:min(len(e.Rejections), shown)] {
		parts = append(parts, rejection.Item.String()+": "+rejection.Reason)
	}
	if more := len(e.Rejections) - shown; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}

// FatalError means that nothing of a batch is stored and the stream must end
// without an answer: the store failed, or the peer broke the protocol.
type FatalError struct {
	Err error
}

func (e *FatalError) Error() string { return e.Err.Error() }

func (e *FatalError) Unwrap() error { return e.Err }
