package xds

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kds-mesh/kds/internal/envoyproto"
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
	// endpoints answers for any name that the proxy subscribes to.
	endpoints(cluster string) *envoy.Resource
	// certificate returns one that the zone has issued to the proxy, or nil.
	certificate(name string) *envoy.Resource
	// standIn rebuilds a cluster from its name alone, or returns nil.
	standIn(cluster string) *envoy.Resource
}

// machine brings one proxy from what it holds to what it should have, in the
// order that drops no request:
//
//  1. clusters, old and new together, with the endpoints and secrets of each new or changed one;
//  2. once those are acknowledged, listeners with their routes, filters and secrets;
//  3. once those are too, the removal of listeners;
//  4. once nothing has named a cluster for a while, its removal.
//
// It serves delta and state-of-the-world alike, does no I/O and reads no clock.
type machine struct {
	// omissionDeletes is true for state-of-the-world.
	omissionDeletes bool
	// linger covers requests that were routed to a cluster and are not yet sent.
	linger time.Duration

	fallback
	channels [typeCount]channel
	sequence sequence
	// staged is the newest config whose clusters are ready. Listeners, routes and filters come from it.
	staged *envoy.Config
	// fixedEndpoints outlive the config that held them for as long as the proxy asks for them.
	fixedEndpoints map[string]*envoy.Resource
	// unusedSince says when each cluster was last named by anything.
	unusedSince map[string]time.Time
	// awaitInheritanceUntil holds back the first CDS until the old clusters are known.
	awaitInheritanceUntil time.Time

	// The outcome of the last advance.
	live, rejected bool
	// settled is live but for the setbacks.
	settled bool
	// open is the last config whose listeners all took traffic.
	open   *envoy.Config
	wakeAt time.Time
	// calm is set while nothing but endpoints and their ACKs has passed since an advance left the machine at rest.
	calm bool
}

func newMachine(omissionDeletes bool, linger time.Duration, past history) *machine {
	m := &machine{
		omissionDeletes: omissionDeletes, linger: linger, fallback: fallback{history: past},
		fixedEndpoints: map[string]*envoy.Resource{}, unusedSince: map[string]time.Time{},
	}
	for t := range m.channels {
		m.channels[t].slots = map[string]*slot{}
	}
	if past.good != nil {
		maps.Copy(m.fixedEndpoints, past.good[eds])
	}
	return m
}

// receive takes a request. It reports whether that was the verdict on a response.
func (m *machine) receive(in input, now time.Time) (verdict bool) {
	c := &m.channels[in.typ]
	if !c.subscribed {
		m.inherit(in, now)
		c.subscribed, m.calm = true, false
	}
	m.calm = m.calm && in.typ == eds && in.nack == nil && len(in.subscribe)+len(in.unsubscribe) == 0
	// Only the first request with a nonce is its verdict: state-of-the-world repeats it later.
	if verdict = c.inFlight != nil && c.inFlight.nonce == in.nonce; verdict && in.nack != nil {
		m.refuse(c.inFlight, *in.nack)
		c.reject(*in.nack)
	} else if verdict {
		c.accept()
	}
	if in.typ.IsWildcard() {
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
		switch {
		case first.holdsUnnamed && !m.channels[eds].subscribed:
			m.awaitInheritanceUntil = now.Add(inheritanceWait)
		case !first.holdsUnnamed && len(names) == 0 && !m.channels[eds].subscribed:
			m.forgiveMachineFaults()
		}
		// A cluster without EDS shows in no subscription.
		if first.holdsUnnamed && m.good != nil {
			names = slices.Collect(maps.Keys(m.good[cds]))
		}
	case eds:
		if m.awaitInheritanceUntil = (time.Time{}); m.channels[cds].answered {
			return
		}
		owner, names = cds, first.subscribe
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
	m.wakeAt, m.calm = time.Time{}, false
	if m.aimAt(from.config()); m.aim == nil {
		m.live, m.settled = false, false
		return nil
	}
	maps.DeleteFunc(m.fixedEndpoints, func(name string, _ *envoy.Resource) bool {
		return m.channels[eds].answered && m.channels[eds].slots[name] == nil
	})
	maps.Copy(m.fixedEndpoints, m.aim[eds])

	var pushes []*push
	add := func(p *push) {
		if p != nil {
			pushes = append(pushes, m.start(p))
		}
	}
	if now.Before(m.awaitInheritanceUntil) {
		m.wakeAt = m.awaitInheritanceUntil
	} else {
		add(m.wildcardPush(cds, m.wantedClusters(from, now)))
	}
	isMoving := sync.OnceValue(func() bool { return m.staged != m.aim || !m.listenersReady(from) })
	add(m.namedPush(eds, func(name string) *envoy.Resource { return m.wantedEndpoints(from, name, isMoving) }))
	if m.staged != m.aim && m.clustersReady(from) {
		m.staged = m.aim
	}
	if m.staged != nil {
		add(m.wildcardPush(lds, m.wantedListeners(from)))
	}
	for _, t := range []xdsType{sds, rds, ecds} {
		add(m.namedPush(t, func(name string) *envoy.Resource { return m.wanted(from, envoy.Reference{Type: t, Name: name}) }))
	}
	m.conclude(from)
	m.calm = m.isAtRest()
	return pushes
}

func (m *machine) start(p *push) *push {
	m.sequence++
	p.nonce = m.sequence
	m.channels[p.typ].start(p)
	for t := range m.channels {
		m.channels[t].mayWarm = m.channels[t].mayWarm || p.typ.IsWildcard()
	}
	return p
}

// wanted returns the version that the proxy should have of something that it
// asks for by name, or nil if there is none for it.
func (m *machine) wanted(from source, ref envoy.Reference) *envoy.Resource {
	switch {
	case ref.Type == eds && m.fixedEndpoints[ref.Name] != nil:
		return m.fixedEndpoints[ref.Name]
	case ref.Type == eds:
		return from.endpoints(ref.Name)
	case ref.Type == sds && from.certificate(ref.Name) != nil:
		return from.certificate(ref.Name)
	case ref.Type == sds && m.aim.Get(ref) != nil:
		return m.aim.Get(ref)
	default:
		return m.staged.Get(ref)
	}
}

// isReady reports whether the proxy runs a cluster or a listener, with all that it needs. It does
// not wait for the newest endpoints to be acknowledged, only to be sent, so that churn cannot hold a gate shut.
func (m *machine) isReady(from source, t xdsType, resource *envoy.Resource) bool {
	owner := m.channels[t].slots[resource.Name]
	return owner.holds(resource) && !slices.ContainsFunc(resource.Needs, func(need envoy.Reference) bool {
		s := m.channels[need.Type].slots[need.Name]
		if s == nil || s.acceptedAt < owner.sentAt {
			return true
		}
		wanted := m.wanted(from, need)
		return wanted == nil || !s.holds(wanted) && (need.Type != eds || s.latest().Version != wanted.Version)
	})
}

func (m *machine) areReady(from source, t xdsType, config *envoy.Config) bool {
	if config == nil || !m.channels[t].answered {
		return false
	}
	for _, resource := range config[t] {
		if !m.isReady(from, t, resource) {
			return false
		}
	}
	return true
}

// clustersReady is the first gate.
func (m *machine) clustersReady(from source) bool { return m.areReady(from, cds, m.aim) }

// listenersReady is the second gate: the staged config is live for new traffic.
func (m *machine) listenersReady(from source) bool { return m.areReady(from, lds, m.staged) }

func (m *machine) wantedListeners(from source) map[string]*envoy.Resource {
	if !m.channels[lds].holdsOthersThan(m.staged[lds]) || m.listenersReady(from) {
		return m.staged[lds]
	}
	wanted := maps.Clone(m.staged[lds])
	for name, s := range m.channels[lds].slots {
		if wanted[name] == nil && (s.accepted != nil || s.inherited) && !m.isDisplaced(cmp.Or(s.accepted, m.good.Get(envoy.Reference{Type: lds, Name: name}))) {
			wanted[name] = s.accepted
		}
	}
	return wanted
}

// isDisplaced reports whether a listener of another name wants the socket of an old one. Envoy
// rejects that unless one response has both the removal and the addition, and then hands the socket over.
func (m *machine) isDisplaced(old *envoy.Resource) bool {
	if old == nil {
		return false
	}
	for _, listener := range m.staged[lds] {
		if slices.ContainsFunc(listener.Sockets, func(socket envoyproto.Socket) bool { return slices.Contains(old.Sockets, socket) }) {
			return true
		}
	}
	return false
}

// wantedEndpoints leaves a cluster that is on its way out as it is while the
// routes are moving: the same change may have deleted its endpoints.
func (m *machine) wantedEndpoints(from source, name string, isMoving func() bool) *envoy.Resource {
	if s := m.channels[eds].slots[name]; !m.usedEndpoints[name] && s.accepted != nil && !m.rejected && isMoving() {
		return s.latest()
	}
	return m.wanted(from, envoy.Reference{Type: eds, Name: name})
}

// conclude works out whether the proxy has all that it should, or has rejected some of it.
func (m *machine) conclude(from source) {
	m.rejected = slices.ContainsFunc(m.channels[:], func(c channel) bool { return c.nack != "" })
	listening := m.listenersReady(from)
	if listening {
		m.open = m.staged
	}
	m.live = !m.rejected && m.staged == m.aim && listening && m.clustersReady(from) &&
		m.channels[lds].inFlight == nil && len(m.channels[lds].slots) == len(m.staged[lds])
	for name := range m.usedEndpoints {
		if m.live = m.live && m.channels[eds].slots[name].holds(m.wanted(from, envoy.Reference{Type: eds, Name: name})); !m.live {
			break
		}
	}
	if m.live {
		m.keepAsGood()
	}
	m.settled, m.live = m.live, m.live && len(m.setbacks) == 0
}

// rejection returns the first type that is rejected, and Envoy's reason.
func (m *machine) rejection() (xdsType, string) {
	if len(m.setbacks) > 0 {
		return m.setbacks[0].Type, m.setbacks[0].Text
	}
	for t := range typeCount {
		if text := m.channels[t].nack; text != "" {
			return t, text
		}
	}
	return 0, ""
}
