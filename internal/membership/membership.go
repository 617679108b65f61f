// Package membership is what a store that several processes share offers them beyond store.Store.
// It is apart from package postgres so that it is not part of the public API.
package membership

import (
	"context"
	"errors"
	"net/netip"
)

// ErrRewound means that the database no longer holds what a replica has served. It is final.
var ErrRewound = errors.New("it has gone back to an older state or been replaced, as after a restore; " +
	"save what this replica holds with `kdsctl backup --stale`. A restart serves the older state, and Kuma zones then delete what that lacks")

// Member is one replica. While it is in touch with the database it has a seat, and the one whose seat is the oldest leads.
type Member interface {
	// Confirm returns once the store's snapshot holds all that any replica had committed when it was called.
	Confirm(ctx context.Context) error
	// Committed returns a channel that is closed at the next commit of any replica, even one of records alone.
	Committed() <-chan struct{}

	// Seat is 0 while it has none, and Trouble then says why.
	Seat() int64
	Trouble() error
	// LocalAddress returns the address from which it last reached the database.
	LocalAddress() netip.Addr
	// Peers returns the other replicas, oldest first. A replica that is out of touch knows of none.
	Peers() []Peer
	// Post shows the other replicas a value under a topic, for as long as this one has a seat.
	// Nil takes it down. It does not wait, and a value that is soon replaced may never be seen.
	Post(topic string, value []byte)
	// Changed returns a channel that is closed when Peers, Seat, Leads or Trouble may have changed.
	Changed() <-chan struct{}

	// Leads reports whether it led at its last heartbeat.
	Leads() bool
	// Lead calls work each time that this replica comes to lead and has caught up, until ctx ends or work fails.
	// The context of work ends when the replica learns that it no longer leads. Even before that, as after a
	// pause, an update with that context fails with store.ErrNotLeader, and one of status reaches no other replica.
	Lead(ctx context.Context, work func(context.Context) error) error
}

// Peer is another replica.
type Peer struct {
	// Seat is new each time that a replica comes back to the database.
	Seat  int64
	Leads bool
	// Posts are by topic. The bytes must not be changed.
	Posts map[string][]byte
}

type conditionKey struct{}

// OnlyIf returns a context with which a member's update first runs check within its transaction, and fails if that does.
func OnlyIf[Tx any](ctx context.Context, check func(Tx) error) context.Context {
	return context.WithValue(ctx, conditionKey{}, check)
}

// Condition returns what OnlyIf was given, or nil.
func Condition[Tx any](ctx context.Context) func(Tx) error {
	check, _ := ctx.Value(conditionKey{}).(func(Tx) error)
	return check
}
