package reconcile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
)

// Two resources can map to one name on the wire, where the receiver would take
// each for a new version of the other. So the sender decides: the older one has
// the name, and the other is not sent.

// claimAll makes every entry, so that each resource's rivals are known.
func (s Snapshot) claimAll() {
	for r := range s.resources() {
		s.claim(r)
	}
}

// rival returns an older resource that the peer gets under the name of e, or nil.
func (s Snapshot) rival(r *api.Resource, e *entry) *api.Resource {
	for _, key := range s.view.otherClaims(r, e) {
		other := s.state.Get(key)
		if claim := s.claim(other); claim == nil || claim.err != nil || claim.item.ID != e.item.ID {
			continue
		}
		if cmp.Or(other.Created.Compare(r.Created), other.Compare(r.Key)) < 0 {
			return other
		}
	}
	return nil
}

// isContested reports whether a change of this resource may move a name to or from another.
func (s Snapshot) isContested(r *api.Resource) bool {
	return len(s.view.otherClaims(r, s.claim(r))) > 0
}

// otherClaims returns the other resources of which some version has the name of e.
func (v *view) otherClaims(r *api.Resource, e *entry) []api.Key {
	if e == nil || e.err != nil || v.contested.Load() == 0 {
		return nil
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	var keys []api.Key
	for _, claim := range v.claims[e.item.ID] {
		if claim.Key != r.Key {
			keys = append(keys, claim.Key)
		}
	}
	return keys
}

// setClaims needs the view's lock.
func (v *view) setClaims(id ItemID, claims []versionKey) {
	isContested := func(claims []versionKey) bool {
		return slices.ContainsFunc(claims, func(claim versionKey) bool { return claim.Key != claims[0].Key })
	}
	switch was, is := isContested(v.claims[id]), isContested(claims); {
	case is && !was:
		v.contested.Add(1)
	case was && !is:
		v.contested.Add(-1)
	}
	if v.claims[id] = claims; len(claims) == 0 {
		delete(v.claims, id)
	}
}

func describeCollision(id ItemID, owner, other *api.Resource) string {
	return fmt.Sprintf("%s: the name is taken by %s, so %s is not sent", id, describe(owner), describe(other))
}
