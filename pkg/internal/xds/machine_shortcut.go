package xds

import (
	"slices"
	"strings"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// isAtRest is asked after an advance. It reports whether the proxy has all that it should, and nothing else is under way or to come.
func (m *machine) isAtRest() bool {
	return m.live && m.wakeAt.IsZero() && len(m.channels[cds].slots) == len(m.aim[cds]) &&
		!slices.ContainsFunc(m.channels[:], func(c channel) bool { return c.inFlight != nil })
}

// advanceEndpoints does what advance would, at a cost that does not grow with the config, if nothing but the endpoints
// of some clusters has changed in the source. It reports false, and does nothing, unless the machine is calm.
func (m *machine) advanceEndpoints(from source, moved []string) (pushes []*push, done bool) {
	c := &m.channels[eds]
	if !m.calm || c.inFlight != nil && len(moved) > 0 {
		return nil, false
	}
	var due []*envoy.Resource
	for _, name := range moved {
		s, resource := c.slots[name], m.wanted(from, envoy.Reference{Type: eds, Name: name})
		switch {
		case s == nil || resource == nil || resource.Version == s.rejected || resource.Version == s.suspect:
			return nil, false
		case !s.holds(resource):
			due = append(due, resource)
		}
	}
	if len(due) > 0 {
		slices.SortFunc(due, byName)
		pushes = []*push{m.start(&push{typ: eds, changed: due})}
	}
	m.live = c.inFlight == nil || !slices.ContainsFunc(c.inFlight.changed, func(r *envoy.Resource) bool { return m.usedEndpoints[r.Name] })
	m.settled = m.live
	return pushes, true
}

func byName(a, b *envoy.Resource) int { return strings.Compare(a.Name, b.Name) }
