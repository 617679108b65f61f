package replicas

import (
	"context"
	"errors"

	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/reconcile"
)

// Link is a zone's link to the global, which the leader holds. It is safe for concurrent use.
type Link struct {
	*mux.Client
	group   *Group
	posts   topic[mux.Status]
	changed broadcast.Signal
}

// NewLink returns a link that is not yet connected.
func NewLink(group *Group, config mux.ClientConfig) *Link {
	return &Link{Client: mux.NewClient(config), group: group, posts: topic[mux.Status]{group: group, name: "link"}}
}

// Run is for the leader, and keeps the link up until ctx ends.
func (l *Link) Run(ctx context.Context) error {
	if l.group == nil {
		return l.Client.Run(ctx)
	}
	return all(l.Client.Run, l.posts.publishing(l.Client.Changed, func() *mux.Status { return new(l.Client.Status()) }))(ctx)
}

// Follow is for every replica, and keeps Changed working until ctx ends.
func (l *Link) Follow(ctx context.Context) error {
	if l.group == nil {
		return nil
	}
	return forwarding(&l.changed, l.Client.Changed, l.group.store.Changed)(ctx)
}

// Changed returns a channel that is closed when the status may have changed.
func (l *Link) Changed() <-chan struct{} {
	if l.group == nil {
		return l.Client.Changed()
	}
	return l.changed.Next()
}

// Status returns the state of the link.
func (l *Link) Status() mux.Status {
	if l.group == nil || l.group.store.Leads() {
		return l.Client.Status()
	}
	if posted := l.posts.ofLeader(); posted != nil {
		return *posted.value
	}
	status := mux.Status{Peer: reconcile.GlobalPeer, Error: "the replica that leads has not yet said how its link is"}
	if err := l.group.store.Trouble(); err != nil {
		status.Error = err.Error()
	}
	return status
}

// Restart ends the link if it is up, and has a new one made at once.
func (l *Link) Restart(ctx context.Context) error {
	if l.group == nil || l.group.store.Leads() {
		l.Client.Restart()
		return nil
	}
	posted := l.posts.ofLeader()
	if posted == nil {
		return errors.New("no replica holds the link now; it takes effect with the next")
	}
	_, err := l.group.ask(ctx, posted.seat, question{RestartsLink: true})
	return err
}
