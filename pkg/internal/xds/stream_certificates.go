package xds

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// certificates are those of one stream, by the name of their secret. The zone signs
// them itself, so they are renewed with the global down, and it stores no key of them.
type certificates map[string]certificate

type certificate struct {
	plain.Identity
	resource *envoy.Resource
	renewAt  time.Time
	// acknowledged is the validity of this one or, until the proxy has taken it, of an earlier one.
	validity, acknowledged validity
}

func (c certificate) isFor(wanted plain.Identity) bool {
	return slices.Equal(c.URIs, wanted.URIs) && c.Lifetime == wanted.Lifetime && bytes.Equal(c.Issuer.Cert, wanted.Issuer.Cert)
}

// renew issues what is new, changed or due, and returns when the next is due.
func (cs certificates) renew(wanted []plain.Identity, encoder *envoy.Encoder, now time.Time) (next time.Time, err error) {
	for _, id := range wanted {
		c := cs[id.Name]
		if !c.isFor(id) || !now.Before(c.renewAt) {
			if c, err = issue(id, encoder, now); err != nil {
				return time.Time{}, err
			}
			c.acknowledged = cs[id.Name].acknowledged
			cs[id.Name] = c
		}
		next = earliest(next, c.renewAt)
	}
	return next, nil
}

func issue(id plain.Identity, encoder *envoy.Encoder, now time.Time) (certificate, error) {
	leaf, err := identity.Issue(id.Issuer, identity.LeafRequest{URIs: id.URIs, RSA: id.RSA, Now: now, Lifetime: id.Lifetime})
	if err != nil {
		return certificate{}, err
	}
	resource, err := encoder.Secret(plain.Secret{Name: id.Name, Cert: leaf.Cert, Key: leaf.Key})
	// Half of the lifetime is left for the zone to be down in. The spread keeps proxies that connected together from renewing together.
	wait := id.Lifetime*4/10 + rand.N(id.Lifetime/10+1)
	return certificate{Identity: id, resource: resource, renewAt: now.Add(max(wait, time.Second/2)), validity: validityOf(now, id.Lifetime)}, err
}

// identitiesInUse adds to those of the target what only a held or draining listener still asks for.
func (s *stream) identitiesInUse() []plain.Identity {
	inUse := slices.Clip(s.identities)
	for _, id := range s.identities {
		if other := id.WithOtherKey(); s.machine.channels[sds].slots[other.Name] != nil {
			inUse = append(inUse, other)
		}
	}
	return inUse
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// validity is that of a certificate. The zero value is none.
type validity struct {
	// overdue is well past its renewal.
	overdue, expires time.Time
}

func validityOf(issued time.Time, lifetime time.Duration) validity {
	return validity{overdue: issued.Add(lifetime * 3 / 4), expires: issued.Add(lifetime)}
}

// presented returns the first to end of the certificates that the proxy has acknowledged. It is for the stream's own goroutine.
func (s *stream) presented() (first validity) {
	for _, id := range s.identitiesInUse() {
		c := s.issued[id.Name]
		if c.acknowledged != c.validity && s.machine.channels[sds].slots[id.Name].holds(c.resource) {
			c.acknowledged = c.validity
			s.issued[id.Name] = c
		}
		first = validity{earliest(first.overdue, c.acknowledged.overdue), earliest(first.expires, c.acknowledged.expires)}
	}
	return first
}

// FirstExpiry returns when the first certificate of a connected proxy expires, or zero.
func (s *Server) FirstExpiry() (first time.Time) {
	s.eachStream(func(connected *stream) { first = earliest(first, connected.status.presented.expires) })
	return first
}
