package xds

import (
	"slices"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

type xdsType = envoy.Type

const (
	cds       = envoyproto.Cluster
	eds       = envoyproto.Endpoints
	sds       = envoyproto.Secret
	lds       = envoyproto.Listener
	rds       = envoyproto.Route
	ecds      = envoyproto.Extension
	typeCount = envoyproto.TypeCount
)

// sequence numbers the responses of one stream, and is their nonce.
type sequence uint64

// push is one response.
type push struct {
	typ     xdsType
	nonce   sequence
	changed []*envoy.Resource
	removed []string
	// all is every resource of a wildcard type, which is what state-of-the-world sends.
	all []*envoy.Resource
}

// slot is what is known of one resource in the proxy.
type slot struct {
	// accepted is the last version that the proxy acknowledged on this stream.
	accepted *envoy.Resource
	// unsure is the versions sent since. A NACK is no rollback, so it may run any of them.
	unsure []*envoy.Resource
	// inherited is set while the proxy may hold a version from before this stream.
	inherited          bool
	sentAt, acceptedAt sequence

	// For the named types: the version that was rejected when sent alone, and the
	// one that was among several in a rejected response.
	rejected, suspect string
}

// holds reports whether the proxy is known to run exactly this version.
func (s *slot) holds(resource *envoy.Resource) bool {
	return s != nil && s.accepted != nil && s.accepted.Version == resource.Version && len(s.unsure) == 0
}

// latest is the version that was sent last, or nil.
func (s *slot) latest() *envoy.Resource {
	if len(s.unsure) > 0 {
		return s.unsure[len(s.unsure)-1]
	}
	return s.accepted
}

// channel is the state of one type. It has one response in flight at a time, so
// each verdict is about one response and a frozen proxy costs no queue.
type channel struct {
	subscribed, answered bool
	// inheritsUnnamed is set, until the first ACK, if any name may hide a version from before this stream.
	inheritsUnnamed bool
	// mayWarm is set from when clusters or listeners are sent until what they need of this type has been looked at.
	mayWarm bool
	// slots holds what was sent of a wildcard type, and what is subscribed of a named one.
	slots    map[string]*slot
	inFlight *push
	// rejectedChange identifies the last rejected response of a wildcard type.
	rejectedChange string
	// nack is Envoy's text for as long as something is rejected.
	nack string
}

func (c *channel) holdsOthersThan(resources map[string]*envoy.Resource) bool {
	for name := range c.slots {
		if resources[name] == nil {
			return true
		}
	}
	return false
}

func (c *channel) start(p *push) {
	c.inFlight, c.answered = p, true
	for _, resource := range p.changed {
		s := c.slots[resource.Name]
		if s == nil {
			s = &slot{inherited: c.inheritsUnnamed}
			c.slots[resource.Name] = s
		}
		s.unsure = append(slices.DeleteFunc(s.unsure, func(r *envoy.Resource) bool { return r.Version == resource.Version }), resource)
		s.sentAt = p.nonce
	}
	// From now on nothing may count on these. The slots stay until the ACK, because a NACK may not have removed them.
	for _, name := range p.removed {
		*c.slots[name] = slot{}
	}
}

func (c *channel) accept() {
	p := c.inFlight
	c.inFlight, c.rejectedChange, c.inheritsUnnamed = nil, "", false
	for _, resource := range p.changed {
		// A name that was given up and asked for again has a new slot, which this is not about.
		if s := c.slots[resource.Name]; s != nil && s.sentAt == p.nonce {
			*s = slot{accepted: resource, sentAt: p.nonce, acceptedAt: p.nonce, rejected: s.rejected}
		}
	}
	for _, name := range p.removed {
		delete(c.slots, name)
	}
}

func (c *channel) reject(text string) {
	p := c.inFlight
	c.inFlight, c.nack = nil, text
	if p.typ.IsWildcard() {
		c.rejectedChange = changeID(p.changed)
		return
	}
	for _, resource := range p.changed {
		s := c.slots[resource.Name]
		if s == nil {
			continue
		}
		if s.suspect = resource.Version; len(p.changed) == 1 {
			s.rejected = resource.Version
		}
	}
}

func changeID(resources []*envoy.Resource) string {
	id := []byte("+")
	for _, resource := range resources {
		id = append(id, resource.Version...)
	}
	return string(id)
}
