// Package services keeps a zone's MeshServices in step with its Dataplanes: it
// generates one per service tag, and writes the state and identities of all.
package services

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

const retryDelay = time.Second

// Controller is run by one goroutine.
type Controller struct {
	// Progress is how far it has come. Others may read it.
	Progress progress.Mark

	store store.Store
	zone  string
	// grace is how long a port of a generated service outlives its last Dataplane, so that
	// a restart of that proxy does not take its callers' listeners away.
	grace time.Duration
	log   *slog.Logger

	state      store.Snapshot
	dataplanes *inventory.Inventory
	// selecting files the zone's own services under a term that their Dataplanes have.
	selecting inventory.Buckets[inventory.Term]
	dirty     map[api.Key]bool
	expiries  map[api.Key]portExpiries
	// unserved is the services that are ready, and wait for an ingress.
	unserved map[api.Key]bool
}

// portExpiries holds when each port without Dataplanes is due to go.
type portExpiries map[uint32]time.Time

func (e portExpiries) first() time.Time {
	return slices.MinFunc(slices.Collect(maps.Values(e)), time.Time.Compare)
}

// NewController returns the controller of a zone.
func NewController(s store.Store, zone string, grace time.Duration, log *slog.Logger) *Controller {
	return &Controller{
		store: s, zone: zone, grace: grace, log: log,
		dataplanes: inventory.New(), selecting: inventory.Buckets[inventory.Term]{}, dirty: map[api.Key]bool{}, expiries: map[api.Key]portExpiries{},
		unserved: map[api.Key]bool{},
	}
}

// Generate does once what a Controller keeps doing.
func Generate(ctx context.Context, s store.Store, zone string) error {
	c := NewController(s, zone, 0, slog.New(slog.DiscardHandler))
	c.follow(s.Snapshot())
	return c.reconcile(ctx)
}

// Run follows the store until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		c.follow(c.store.Snapshot())
		var due <-chan time.Time
		if err := c.reconcile(ctx); err != nil && ctx.Err() == nil {
			c.log.Error("cannot update MeshServices; will try again", "error", err)
			due = time.After(retryDelay)
		} else if next, ok := c.nextExpiry(); ok {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
		case <-c.state.Next():
		case <-due:
		}
	}
	return nil
}

func (c *Controller) nextExpiry() (next time.Time, found bool) {
	for _, expiries := range c.expiries {
		if expiry := expiries.first(); !found || expiry.Before(next) {
			next, found = expiry, true
		}
	}
	return next, found
}

// follow takes in the changes, and marks the services that they may concern.
func (c *Controller) follow(state store.Snapshot) {
	for old, current := range store.Diff(c.state, state, api.DataplaneType, api.MeshServiceType, api.MeshType, api.ZoneIngressType) {
		switch r := cmp.Or(current, old); r.Type {
		case api.DataplaneType:
			c.dataplanes.Replace(old, current)
			c.markServicesOf(old)
			c.markServicesOf(current)
		case api.MeshServiceType:
			if old != nil && old.Source.Peer == "" {
				c.selecting.Remove(old, []inventory.Term{inventory.ServiceTerm(old)})
			}
			if current != nil && current.Source.Peer == "" {
				c.selecting.Add(current, []inventory.Term{inventory.ServiceTerm(current)})
			}
			c.dirty[r.Key] = true
		case api.ZoneIngressType:
			maps.Copy(c.dirty, c.unserved)
		default:
			for dataplane := range state.List(api.DataplaneType, r.Name) {
				c.markServicesOf(dataplane)
			}
			for service := range state.List(api.MeshServiceType, r.Name) {
				c.dirty[service.Key] = true
			}
		}
	}
	c.state = state
	for key, expiries := range c.expiries {
		if !time.Now().Before(expiries.first()) {
			c.dirty[key] = true
		}
	}
}

func (c *Controller) markServicesOf(dataplane *api.Resource) {
	for _, term := range inventory.Terms(dataplane) {
		for key := range c.selecting[term] {
			c.dirty[key] = true
		}
		if term.Facet == inventory.Tag && term.Key == meshpb.ServiceTag {
			c.dirty[api.Key{Type: api.MeshServiceType, Mesh: term.Mesh, Name: term.Value}] = true
		}
	}
}

// reconcile writes, in one transaction, the dirty services that are not as they should be.
func (c *Controller) reconcile(ctx context.Context) error {
	changes := map[api.Key]*api.Resource{}
	for key := range c.dirty {
		current, wanted := c.state.Get(key), c.wanted(key)
		if current != wanted && (current == nil || wanted == nil || !current.SameContent(wanted)) {
			changes[key] = wanted
		}
	}
	var wrote api.Revision
	if len(changes) > 0 {
		var err error
		if wrote, err = c.store.Update(ctx, func(tx store.Tx) error { return c.write(tx, changes) }); err != nil {
			return err
		}
	}
	c.Progress.Advance(c.state.Cursor().Revision, wrote)
	c.dirty = map[api.Key]bool{}
	return nil
}

func (c *Controller) write(tx store.Tx, changes map[api.Key]*api.Resource) error {
	for key, wanted := range changes {
		switch {
		case tx.Get(key) != c.state.Get(key): // a user wrote it meanwhile, which the next round sees
		case wanted == nil:
			tx.Delete(key)
		default:
			if _, err := tx.Put(wanted); err != nil {
				return err
			}
		}
	}
	return nil
}
