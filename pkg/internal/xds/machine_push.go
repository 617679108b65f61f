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
	var changed []*envoy.Resource
	var removed []string
	for name, resource := range wanted {
		if resource != nil && !c.slots[name].holds(resource) {
			changed = append(changed, resource)
		}
	}
	for name := range c.slots {
		if resource, kept := wanted[name]; !kept || resource == nil && m.omissionDeletes {
			removed = append(removed, name)
		}
	}
	if slices.SortFunc(changed, byName); c.rejectedChange != "" && c.rejectedChange == changeID(changed) {
		return nil // the same bytes would get the same answer
	}
	if c.nack = ""; c.answered && len(changed)+len(removed) == 0 {
		c.rejectedChange = ""
		return nil
	}
	slices.Sort(removed)
	all := slices.DeleteFunc(slices.Collect(maps.Values(wanted)), func(r *envoy.Resource) bool { return r == nil })
	slices.SortFunc(all, byName)
	return &push{typ: t, changed: changed, removed: removed, all: all}
}

// ownersSentAt says of each resource of a type when a cluster or listener that needs it was last sent.
func (m *machine) ownersSentAt(t xdsType) map[string]sequence {
	sentAt := make(map[string]sequence, len(m.channels[t].slots))
	for _, ownerType := range []xdsType{cds, lds} {
		for _, owner := range m.channels[ownerType].slots {
			if owner.latest() == nil {
				continue
			}
			for _, need := range owner.latest().Needs {
				if need.Type == t {
					sentAt[need.Name] = max(sentAt[need.Name], owner.sentAt)
				}
			}
		}
	}
	return sentAt
}

// namedPush returns the response with the resources of a named type that are due, or
// nil. It waits for no gate: a proxy that asks is warming something.
func (m *machine) namedPush(t xdsType, wanted func(name string) *envoy.Resource) *push {
	c := &m.channels[t]
	if c.inFlight != nil || !c.subscribed {
		return nil
	}
	// A changed cluster warms until its endpoints come again, and delta does not ask for them.
	var ownerSentAt map[string]sequence
	if c.mayWarm {
		c.mayWarm, ownerSentAt = false, m.ownersSentAt(t)
	}
	var due, suspects []*envoy.Resource
	stillRejected := false
	for name, s := range c.slots {
		resource := wanted(name)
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
		due = []*envoy.Resource{slices.MinFunc(suspects, byName)}
	}
	if len(due) == 0 {
		return nil
	}
	slices.SortFunc(due, byName)
	return &push{typ: t, changed: due}
}
