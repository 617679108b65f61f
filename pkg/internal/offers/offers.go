// Package offers keeps a zone's ZoneIngresses and ZoneEgresses in step with its services.
//
// A server name is listed on a proxy as coming, which gives the proxy its chain.
// Once the proxy has acknowledged that, the name is served, and only then do
// callers use it. When the service goes the name is leaving: callers stop at
// once, and the proxy keeps the chain for a while. No step waits for another
// proxy, and no withdrawal waits at all.
package offers

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

const retryDelay = time.Second

// Proxies tells how far the zone's proxies are.
type Proxies interface {
	// Acknowledged returns the revision up to which all is live on a proxy.
	Acknowledged(key api.Key) api.Revision
	// Changed returns a channel that is closed when that may have changed.
	Changed() <-chan struct{}
}

// Controller is run by one goroutine.
type Controller struct {
	// Progress says how far it has followed the store.
	Progress progress.Mark

	store   store.Store
	proxies Proxies
	// linger is how long a proxy keeps a name that is leaving.
	linger time.Duration
	log    *slog.Logger

	state store.Snapshot
	doors map[api.Key]*door
	// catalog is nil while the zone has no ingress and no egress, which then costs nothing.
	catalog *catalog
}

// NewController returns the controller of a zone.
func NewController(s store.Store, proxies Proxies, linger time.Duration, log *slog.Logger) *Controller {
	return &Controller{store: s, proxies: proxies, linger: linger, log: log, doors: map[api.Key]*door{}}
}

// Run follows the store until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		c.follow(c.store.Snapshot())
		answered := c.takeAcknowledgements()
		var due <-chan time.Time
		if err := c.reconcile(ctx); err != nil && ctx.Err() == nil {
			c.log.Error("cannot update the services of ingresses and egresses; will try again", "error", err)
			due = time.After(retryDelay)
		} else if next := c.nextDue(); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
		case <-c.state.Next():
		case <-answered:
		case <-due:
		}
	}
	return nil
}

// follow takes in the changes, and marks the doors that they may concern.
func (c *Controller) follow(state store.Snapshot) {
	for old, current := range store.Diff(c.state, state, api.ZoneIngressType, api.ZoneEgressType) {
		switch key := cmp.Or(current, old).Key; {
		case current == nil || current.Source.Peer != "":
			delete(c.doors, key)
		case c.doors[key] == nil || !current.Created.Equal(old.Created):
			c.doors[key] = newDoor(current)
		default:
			c.doors[key].see(current)
		}
	}
	if c.state = state; len(c.doors) == 0 {
		c.catalog = nil
		return
	}
	if c.catalog == nil {
		c.catalog = newCatalog()
	}
	changed, recounted := c.catalog.update(state)
	for key, d := range c.doors {
		d.dirty = d.dirty || changed[key.Type] || !d.expiry.IsZero() && !time.Now().Before(d.expiry)
		d.recounted = d.recounted || recounted && key.Type == api.ZoneIngressType
	}
}

// takeAcknowledgements returns a channel to wait on, or nil if no door awaits one.
func (c *Controller) takeAcknowledgements() (answered <-chan struct{}) {
	for key, d := range c.doors {
		if d.awaited == 0 {
			continue
		}
		if answered == nil {
			answered = c.proxies.Changed()
		}
		if d.acknowledged = c.proxies.Acknowledged(key); d.acknowledged >= d.awaited {
			d.dirty = true
		}
	}
	return answered
}

func (c *Controller) nextDue() (next time.Time) {
	consider := func(at time.Time) {
		if next.IsZero() || !at.IsZero() && at.Before(next) {
			next = at
		}
	}
	for _, d := range c.doors {
		if consider(d.expiry); d.recounted {
			consider(d.restsUntil)
		}
	}
	return next
}

// reconcile writes, in one transaction, the dirty doors that are not as they should be.
func (c *Controller) reconcile(ctx context.Context) error {
	var changes []*api.Resource
	now, read := time.Now(), c.state.Cursor().Revision
	for _, d := range c.doors {
		if d.isDue(now) {
			if wanted := d.wanted(c.catalog, now, c.linger); wanted != nil {
				changes = append(changes, wanted)
			}
		}
		if d.recounted {
			read = 0 // not all that follows from the revision is written
		}
	}
	if len(changes) == 0 {
		c.Progress.Advance(read, 0)
		return nil
	}
	wrote, err := c.store.Update(ctx, func(tx store.Tx) error {
		for _, wanted := range changes {
			// If someone wrote it meanwhile, the next round sees that.
			if tx.Get(wanted.Key) == c.state.Get(wanted.Key) {
				if _, err := tx.Put(wanted); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err == nil {
		c.Progress.Advance(read, wrote)
	}
	return err
}
