package xds

import (
	"maps"
	"slices"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// wildcardPush returns the response that gives the proxy exactly the wanted clusters or listeners, or nil.
func (m *machine) wildcardPush(t xdsType, wanted map[string]*envoy.Resource) *push {
	c := &m.channels[t]
	if !c.subscribed || c.inFlight != nil {
		return nil
	}
	p := &push{typ: t}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if resource := wanted[name]; resource != nil {
			if p.all = append(p.all, resource); !c.slots[name].holds(resource) {
				p.changed = append(p.changed, resource)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.slots)) {
		if resource, kept := wanted[name]; !kept || resource == nil && m.omissionDeletes {
			p.removed = append(p.removed, name)
		}
	}
	if c.rejectedChange == changeID(p.changed) {
		return nil // the same bytes would get the same answer
	}
	if c.nack = ""; c.answered && len(p.changed)+len(p.removed) == 0 {
		c.rejectedChange = ""
		return nil
	}
	return p
}

// namedPush returns the response with the resources of a named type that are due, or
// nil. It waits for no gate: a proxy that asks is warming something.
func (m *machine) namedPush(t xdsType, wanted func(name string) *envoy.Resource) *push {
	c := &m.channels[t]
	if c.inFlight != nil || !c.subscribed {
		return nil
	}
	// A changed cluster warms until its endpoints come again, and delta does not ask for them.
	ownerSentAt := map[string]sequence{}
	for _, ownerType := range []xdsType{cds, lds} {
		for _, owner := range m.channels[ownerType].slots {
			if owner.latest() == nil {
				continue
			}
			for _, need := range owner.latest().Needs {
				if need.Type == t {
					ownerSentAt[need.Name] = max(ownerSentAt[need.Name], owner.sentAt)
				}
			}
		}
	}
	var due, suspects []*envoy.Resource
	stillRejected := false
	for _, name := range slices.Sorted(maps.Keys(c.slots)) {
		s, resource := c.slots[name], wanted(name)
		isRejected := resource != nil && resource.Version == s.rejected
		isSuspect := resource != nil && resource.Version == s.suspect
		stillRejected = stillRejected || isRejected || isSuspect
		switch isWarming := s.sentAt == 0 || s.sentAt < ownerSentAt[name]; {
		case isWarming && s.accepted != nil:
			// A rejected answer would end the warming with nothing, so what is known to be good goes first.
			due = append(due, s.accepted)
		case resource == nil, isRejected, s.holds(resource):
		case isSuspect:
			suspects = append(suspects, resource)
		default:
			due = append(due, resource)
		}
	}
	if !stillRejected {
		c.nack = ""
	}
	// Envoy's text may name nothing, so each resource of a rejected response goes again alone.
	if len(due) == 0 && len(suspects) > 0 {
		due = suspects[:1]
	}
	if len(due) == 0 {
		return nil
	}
	return &push{typ: t, changed: due}
}
