// Package references finds the references of a resource that lead nowhere. It
// works only when asked, from the store alone, so it costs nothing while nobody
// reads and needs no proxy to be connected.
package references

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
)

// maxProxiesTried bounds the configurations that are built to judge one MeshProxyPatch.
const maxProxiesTried = 50

// Checker is safe for concurrent use.
type Checker struct {
	store store.Store

	mu    sync.Mutex
	index *policy.Index
	// at is the revision that the index has caught up with.
	at api.Revision
}

// NewChecker returns a Checker for a store.
func NewChecker(s store.Store) *Checker {
	return &Checker{store: s, index: policy.NewIndex()}
}

// Unresolved judges a resource as it is stored now, here in a zone or on the global.
func (c *Checker) Unresolved(key api.Key, here api.Origin) []api.Unresolved {
	d := c.store.Snapshot().Types().Get(key.Type)
	if d.Inert != "" || !d.IsPolicy() && !slices.Contains(otherReferrers(), key.Type) {
		return nil
	}
	// Endpoints change the most, and need not wait for the index.
	if stored := c.store.Snapshot().Get(key); stored != nil && key.Type == api.DataplaneType && len(stored.Spec.(*meshpb.Dataplane).GetNetworking().GetOutbound()) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.store.Snapshot()
	r := state.Get(key)
	if r == nil {
		return nil
	}
	if revision := state.Cursor().Revision; revision != c.at {
		c.index.Update(state)
		c.at = revision
	}
	found := c.index.Unresolved(r, here)
	if r.Type == api.MeshProxyPatchType && here == api.OriginZone {
		found = append(found, c.tryPatch(r)...)
	}
	return found
}

func otherReferrers() []api.Type {
	return []api.Type{api.MeshType, api.DataplaneType, api.MeshMultiZoneServiceType, api.MeshExternalServiceType}
}

// tryPatch reports a modification that fails on any proxy, or matches on none.
func (c *Checker) tryPatch(r *api.Resource) []api.Unresolved {
	proxies, where := c.index.Selected(r), "any proxy that the policy selects"
	if len(proxies) > maxProxiesTried {
		proxies, where = proxies[:maxProxiesTried], fmt.Sprintf("the first %d proxies that the policy selects", maxProxiesTried)
	}
	type verdict struct {
		field, failure string
		matched        bool
	}
	verdicts := make([]verdict, len(r.Spec.(*api.MeshProxyPatch).Default.AppendModifications))
	for _, proxy := range proxies {
		built, _ := c.index.Build(proxy.Key)
		for _, outcome := range envoy.TryPatches(built) {
			if outcome.Place.Policy != r.Key {
				continue
			}
			v := &verdicts[outcome.Place.Index]
			if v.field, v.matched = outcome.Place.Field(), v.matched || outcome.Matched; outcome.Err != nil {
				v.failure = cmp.Or(v.failure, fmt.Sprintf("fails on %s, which keeps the configuration that it has: %v", proxy.Key, outcome.Err))
			}
		}
	}
	var found []api.Unresolved
	for _, v := range verdicts {
		if v.failure != "" || v.field != "" && !v.matched {
			found = append(found, api.Unresolved{Field: v.field, Reason: cmp.Or(v.failure, "matches nothing in "+where)})
		}
	}
	return found
}
