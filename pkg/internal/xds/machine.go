package xds

import (
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// A proxy that reconnects names its clusters in its first requests. This bounds
// the wait for one that claims clusters and then names none.
const inheritanceWait = time.Second

// input is one request, whichever transport carried it.
type input struct {
	typ   xdsType
	nonce sequence
	// nack is Envoy's text, and nil for anything but a rejection.
	nack                   *string
	subscribe, unsubscribe []string
	// holds names what the proxy says that it has from an earlier stream.
	holds []string
	// holdsUnnamed is state-of-the-world's way of saying that it has something.
	holdsUnnamed bool
}

// source gives a machine what its proxy should have.
type source interface {
	// config is nil while there is none to give.
	config() *envoy.Config
	// endpoints answers for any name, even one that is no cluster of the config.
	endpoints(cluster string) *envoy.Resource
	// standIn rebuilds a cluster from its name alone, or returns nil.
	standIn(cluster string) *envoy.Resource
}

// machine brings one proxy from what it holds to what it should have, in the
// order that drops no request:
//
//  1. clusters, old and new together, and the endpoints of each new or changed one;
//  2. once those are acknowledged, listeners and routes;
//  3. once those are too, the removal of listeners;
//  4. once nothing has named a cluster for a while, its removal.
//
// It serves delta and state-of-the-world alike, does no I/O and reads no clock.
type machine struct {
	// omissionDeletes is true for state-of-the-world.
	omissionDeletes bool
	// linger covers requests that were routed to a cluster and are not yet sent.
	linger time.Duration

	channels [typeCount]channel
	sequence sequence
	// staged is the newest config whose clusters are ready. Listeners and routes come from it.
	staged *envoy.Config
	// unusedSince says when each cluster was last named by anything.
	unusedSince map[string]time.Time
	// awaitInheritanceUntil holds back the first CDS until the old clusters are known.
	awaitInheritanceUntil time.Time

	// The outcome of the last advance.
	live, rejected bool
	wakeAt         time.Time
}

func newMachine(omissionDeletes bool, linger time.Duration) *machine {
	m := &machine{omissionDeletes: omissionDeletes, linger: linger, unusedSince: map[string]time.Time{}}
	for t := range m.channels {
		m.channels[t].slots = map[string]*slot{}
	}
	return m
}

// receive takes a request. It reports whether that was the verdict on a response.
func (m *machine) receive(in input, now time.Time) (verdict bool) {
	c := &m.channels[in.typ]
	if !c.subscribed {
		c.subscribed = true
		m.inherit(in, now)
	}
	// Only the first request with a nonce is its verdict: state-of-the-world repeats it later.
	if verdict = c.inFlight != nil && c.inFlight.nonce == in.nonce; verdict && in.nack != nil {
		c.reject(*in.nack)
	} else if verdict {
		c.accept()
	}
	if in.typ.isWildcard() {
		return verdict
	}
	for _, name := range in.unsubscribe {
		delete(c.slots, name)
	}
	for _, name := range in.subscribe {
		if c.slots[name] == nil {
			c.slots[name] = &slot{}
		}
		c.slots[name].sentAt = 0 // asked for again, so sent again
	}
	// Envoy drops without a word a response of which it no longer watches anything.
	if c.inFlight != nil && !slices.ContainsFunc(c.inFlight.changed, func(r *envoy.Resource) bool { return c.slots[r.Name] != nil }) {
		c.inFlight = nil
	}
	return verdict
}

// inherit notes what the proxy kept from an earlier stream. It trusts names and
// no versions: after a NACK those are wrong.
func (m *machine) inherit(first input, now time.Time) {
	owner, names := first.typ, first.holds
	switch first.typ {
	case cds:
		if first.holdsUnnamed && !m.channels[eds].subscribed {
			m.awaitInheritanceUntil = now.Add(inheritanceWait)
		}
	case eds:
		owner, names, m.awaitInheritanceUntil = cds, first.subscribe, time.Time{}
	case lds:
		m.channels[lds].inheritsUnnamed = first.holdsUnnamed
	default:
		return
	}
	for _, name := range names {
		if m.channels[owner].slots[name] == nil {
			m.channels[owner].slots[name] = &slot{inherited: true}
		}
	}
}

// advance returns the responses that may go now, in order.
func (m *machine) advance(from source, now time.Time) []*push {
	target := from.config()
	m.wakeAt = time.Time{}
	if target == nil {
		m.live = false
		return nil
	}
	var pushes []*push
	add := func(p *push) {
		if p != nil {
			m.sequence++
			p.nonce = m.sequence
			m.channels[p.typ].start(p)
			pushes = append(pushes, p)
		}
	}
	if now.Before(m.awaitInheritanceUntil) {
		m.wakeAt = m.awaitInheritanceUntil
	} else {
		add(m.wildcardPush(cds, m.wantedClusters(from, now)))
	}
	add(m.namedPush(eds, func(name string) *envoy.Resource { return m.wantedEndpoints(from, name) }))
	if m.clustersReady(from) {
		m.staged = target
	}
	if m.staged != nil {
		add(m.wildcardPush(lds, m.wantedListeners()))
		add(m.namedPush(rds, func(name string) *envoy.Resource { return m.staged.Routes[name] }))
	}
	m.conclude(from)
	return pushes
}

// clustersReady is the first gate. It does not wait for the newest endpoints to be
// acknowledged, only to be sent, so that churn cannot hold it shut.
func (m *machine) clustersReady(from source) bool {
	for name, wanted := range from.config().Clusters {
		cluster, endpoints := m.channels[cds].slots[name], m.channels[eds].slots[wanted.Needs]
		if !cluster.holds(wanted) || endpoints == nil || endpoints.acceptedAt < cluster.sentAt ||
			endpoints.latest().Version != from.endpoints(wanted.Needs).Version {
			return false
		}
	}
	return m.channels[cds].answered
}

// listenersReady is the second gate: the staged config is live for new traffic.
func (m *machine) listenersReady() bool {
	if m.staged == nil || !m.channels[lds].answered {
		return false
	}
	for name, wanted := range m.staged.Listeners {
		listener := m.channels[lds].slots[name]
		if !listener.holds(wanted) {
			return false
		}
		if routes := m.channels[rds].slots[wanted.Needs]; wanted.Needs != "" &&
			(!routes.holds(m.staged.Routes[wanted.Needs]) || routes.acceptedAt < listener.sentAt) {
			return false
		}
	}
	return true
}

func (m *machine) wantedListeners() map[string]*envoy.Resource {
	wanted := maps.Clone(m.staged.Listeners)
	if m.listenersReady() {
		return wanted
	}
	for name, s := range m.channels[lds].slots {
		if wanted[name] == nil && (s.accepted != nil || s.inherited) {
			wanted[name] = s.accepted
		}
	}
	return wanted
}

// wantedEndpoints leaves a cluster that is on its way out as it is, until the
// routes have moved: the same change may have deleted its endpoints.
func (m *machine) wantedEndpoints(from source, name string) *envoy.Resource {
	moving := m.staged != from.config() || !m.listenersReady()
	if s := m.channels[eds].slots[name]; from.config().Clusters[name] == nil && s.accepted != nil && moving && !m.rejected {
		return s.latest()
	}
	return from.endpoints(name)
}

// conclude works out whether the proxy has all that it should, or has rejected some of it.
func (m *machine) conclude(from source) {
	m.rejected = false
	for t := range m.channels {
		m.rejected = m.rejected || m.channels[t].nack != ""
	}
	m.live = !m.rejected && m.staged == from.config() && m.listenersReady() &&
		m.channels[lds].inFlight == nil && len(m.channels[lds].slots) == len(m.staged.Listeners)
	for _, cluster := range from.config().Clusters {
		m.live = m.live && m.channels[eds].slots[cluster.Needs].holds(from.endpoints(cluster.Needs))
	}
}

// rejection returns the first type that is rejected, and Envoy's reason.
func (m *machine) rejection() (xdsType, string) {
	for t := range typeCount {
		if text := m.channels[t].nack; text != "" {
			return t, text
		}
	}
	return 0, ""
}
