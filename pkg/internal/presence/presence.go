// Package presence keeps callers away from a proxy that cannot take their calls:
// one whose Envoy does not have its listeners yet, or has been gone for a while.
//
// It says so in labels of the proxy's own resource, which makes it durable, and
// carries it to other zones.
package presence

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/store"
)

const (
	retryDelay = time.Second
	// longestRedial is the longest that Envoy waits, by default, before it dials its zone again.
	longestRedial = 30 * time.Second
)

// Controller is safe for concurrent use.
type Controller struct {
	store store.Store
	grace time.Duration
	log   *slog.Logger
	wake  chan struct{}

	mu sync.Mutex
	// streams holds the listeners of each connection of each proxy, nil until it has them all.
	streams map[api.Key]map[string]map[string]bool
	// deadlines says when each proxy that has left is given up.
	deadlines map[api.Key]time.Time
	// nextDeadline is no later than the first of those that is still to come, or zero.
	nextDeadline time.Time
	// draining holds the proxies that have said that they are about to stop.
	draining map[api.Key]bool
	dirty    map[api.Key]bool
}

// NewController returns the controller of a zone. It expects back each proxy that has ever connected.
func NewController(s store.Store, grace time.Duration, log *slog.Logger) *Controller {
	c := &Controller{
		store: s, grace: grace, log: log, wake: make(chan struct{}, 1), draining: map[api.Key]bool{},
		streams: map[api.Key]map[string]map[string]bool{}, deadlines: map[api.Key]time.Time{}, dirty: map[api.Key]bool{},
	}
	for _, proxy := range insight.ListProxies(s.Snapshot(), "") {
		if insight.HasConnected(s.Snapshot(), proxy.Key) {
			c.deadlines[proxy.Key] = time.Now()
		}
	}
	return c
}

// Connected notes a connection of a proxy, and the listeners that it has, if it has all that it should.
func (c *Controller) Connected(proxy api.Key, streamID string, listeners map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A zone that hears from nobody has just started or is cut off itself. That says nothing of the proxies.
	if len(c.streams) == 0 {
		for key := range c.deadlines {
			c.expect(key, longestRedial+c.grace)
		}
	}
	if c.streams[proxy] == nil {
		c.streams[proxy] = map[string]map[string]bool{}
	}
	if _, known := c.streams[proxy][streamID]; !known {
		delete(c.draining, proxy)
	}
	c.streams[proxy][streamID] = listeners
	delete(c.deadlines, proxy)
	c.mark(proxy)
}

// Disconnected notes the end of a connection.
func (c *Controller) Disconnected(proxy api.Key, streamID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.streams[proxy], streamID); len(c.streams[proxy]) == 0 {
		delete(c.streams, proxy)
		c.expect(proxy, c.grace)
	}
	c.mark(proxy)
}

// Draining notes whether a proxy is about to stop. It then gets no callers, and no grace once it has gone.
// While two Envoys have its name, one is taking over from the other, and this does nothing.
func (c *Controller) Draining(proxy api.Key, draining bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.streams[proxy]) != 1 || c.draining[proxy] == draining {
		return
	}
	if c.draining[proxy] = true; !draining {
		delete(c.draining, proxy)
	}
	c.mark(proxy)
}

func (c *Controller) expect(proxy api.Key, within time.Duration) {
	deadline := time.Now().Add(within)
	if c.deadlines[proxy] = deadline; c.nextDeadline.IsZero() || deadline.Before(c.nextDeadline) {
		c.nextDeadline = deadline
	}
}

func (c *Controller) mark(proxy api.Key) {
	c.dirty[proxy] = true
	loop.Wake(c.wake)
}

// Run keeps the labels current until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	state := c.store.Snapshot()
	for ctx.Err() == nil {
		before := state
		state = c.store.Snapshot()
		changes, nextDeadline := c.plan(before, state)
		var due <-chan time.Time
		if err := c.write(ctx, state, changes); err != nil && ctx.Err() == nil {
			c.log.Error("cannot record which proxies are present; will try again", "error", err)
			due = time.After(retryDelay)
		} else if !nextDeadline.IsZero() {
			due = time.After(time.Until(nextDeadline))
		}
		select {
		case <-ctx.Done():
		case <-state.Next():
		case <-c.wake:
		case <-due:
		}
	}
	return nil
}

// plan returns the new labels of the proxies whose labels are wrong. Those stay
// dirty, so a write that fails or is overtaken is planned again.
func (c *Controller) plan(before, state store.Snapshot) (changes map[api.Key]map[string]string, nextDeadline time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if !c.nextDeadline.IsZero() && !now.Before(c.nextDeadline) {
		c.nextDeadline = c.markOverdue(now)
	}
	for old, current := range store.Diff(before, state, api.DataplaneType, api.ZoneIngressType, api.ZoneEgressType) {
		c.dirty[cmp.Or(current, old).Key] = true
	}
	changes = map[api.Key]map[string]string{}
	for key := range c.dirty {
		if proxy := state.Get(key); proxy != nil && proxy.Source.Peer == "" {
			if labels := c.wantedLabels(proxy, now); !maps.Equal(labels, proxy.Labels) {
				changes[key] = labels
				continue
			}
		}
		if delete(c.dirty, key); state.Get(key) == nil || c.isOverdue(key, now) {
			delete(c.deadlines, key)
		}
		if len(c.streams[key]) == 0 {
			delete(c.draining, key)
		}
	}
	return changes, c.nextDeadline
}

// markOverdue returns the first deadline that is still to come.
func (c *Controller) markOverdue(now time.Time) (next time.Time) {
	for key, deadline := range c.deadlines {
		if c.isOverdue(key, now) {
			c.dirty[key] = true
		} else if deadline.After(now) && (next.IsZero() || deadline.Before(next)) {
			next = deadline
		}
	}
	return next
}

func (c *Controller) isOverdue(proxy api.Key, now time.Time) bool {
	deadline, isAway := c.deadlines[proxy]
	return isAway && !now.Before(deadline) && len(c.streams) > 0
}

func (c *Controller) wantedLabels(proxy *api.Resource, now time.Time) map[string]string {
	if proxy.Labels[api.PresenceLabel] == api.PresenceAssumed {
		return proxy.Labels
	}
	if c.isOverdue(proxy.Key, now) || c.draining[proxy.Key] {
		leaving := proxy.Clone().Labels
		if leaving[api.PresenceLabel] = api.PresenceLost; len(c.streams[proxy.Key]) > 0 {
			leaving[api.PresenceLabel] = api.PresenceDraining
		}
		return leaving
	}
	var open map[string]bool
	for _, listeners := range c.streams[proxy.Key] {
		if open == nil {
			open = maps.Clone(listeners)
		} else {
			maps.Copy(open, listeners)
		}
	}
	if open == nil {
		return proxy.Labels
	}
	return serving(proxy, open)
}

func (c *Controller) write(ctx context.Context, state store.Snapshot, changes map[api.Key]map[string]string) error {
	if len(changes) == 0 {
		return nil
	}
	_, err := c.store.Update(ctx, func(tx store.Tx) error {
		for key, labels := range changes {
			if tx.Get(key) != state.Get(key) {
				continue // someone wrote it meanwhile, which the next round sees
			}
			relabelled := *state.Get(key)
			relabelled.Labels = labels
			if _, err := tx.Put(&relabelled); err != nil {
				return err
			}
		}
		return nil
	})
	for key, labels := range changes {
		if err == nil && labels[api.PresenceLabel] == api.PresenceLost && state.Get(key).Labels[api.PresenceLabel] != api.PresenceDraining {
			c.log.Warn("a proxy has been away for too long, and is given up", "proxy", key)
		}
	}
	return err
}
