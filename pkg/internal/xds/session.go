package xds

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// warmingWait bounds the wait for a changed cluster to ask for its endpoints.
const warmingWait = 15 * time.Second

// session makes the many streams or pollers of one proxy look like one ADS stream
// to a machine. It splits each response by name, and answers for all of it once
// everyone who watches those names has given a verdict.
type session struct {
	id        string
	transport envoy.Transport
	relocator *relocator
	ctx       context.Context //nolint:containedctx // ends the streams and polls of the session
	end       context.CancelCauseFunc
	queued    chan struct{}

	mu sync.Mutex
	// topics has those that are watched. That of a wildcard type has no name.
	topics   map[envoy.Reference]*topic
	watchers int
	rounds   [typeCount]*round
	// inputs wait for the machine. While gathering it gets none.
	inputs    []input
	gathering bool
	// clusters is the nonce of the last CDS response.
	clusters sequence
	// connections are those of its polls, until cancelledGrace after each has closed.
	connections map[chan struct{}]bool
}

// topic is one resource that is asked for by name, or all clusters or listeners.
type topic struct {
	// offer is what its watchers should have, and accepted the last one that all of them took.
	offer, accepted *offer
	watchers        map[*watcher]bool
	// poller stands for all that poll for it.
	poller *poller
}

// offer is the content of one response.
type offer struct {
	version   string
	resources []*relocated
	// push is set for a wildcard type.
	push *push
}

// watcher is one stream's interest in a topic, or that of its pollers.
type watcher struct {
	ref   envoy.Reference
	topic *topic
	// wake is called, under the lock, when the offer changes.
	wake func()
	// since is session.clusters when it began.
	since sequence
	// holds is the version that it runs, and rejected the one that it would not take, for reason.
	holds, rejected, reason string
}

// due returns the offer on which the watcher has given no verdict, or nil.
func (w *watcher) due() *offer {
	if o := w.topic.offer; o != nil && o.version != w.holds && o.version != w.rejected {
		return o
	}
	return nil
}

// round is the response of a type that the machine has in flight.
type round struct {
	nonce     sequence
	undecided map[string]bool
	nack      *string
	// warming names the endpoints that the new and changed clusters of a CDS response have yet to get.
	warming map[string]bool
}

func (s *session) name() string          { return string(s.transport) }
func (s *session) omissionDeletes() bool { return s.transport != envoy.SeparateDelta }

func (s *session) receive() (message, error) {
	for {
		if in, ok := s.nextInput(); ok {
			return message{input: in, known: true}, nil
		}
		select {
		case <-s.queued:
		case <-s.ctx.Done():
			return message{}, context.Cause(s.ctx)
		}
	}
}

func (s *session) nextInput() (in input, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gathering || len(s.inputs) == 0 {
		return in, false
	}
	in, s.inputs = s.inputs[0], s.inputs[1:]
	// Each input costs the machine a step, so a run of subscriptions goes as one.
	isSubscription := func(in input) bool { return in.nonce == 0 && len(in.subscribe) > 0 }
	for isSubscription(in) && len(s.inputs) > 0 && s.inputs[0].typ == in.typ && isSubscription(s.inputs[0]) {
		in.subscribe, s.inputs = append(in.subscribe, s.inputs[0].subscribe...), s.inputs[1:]
	}
	return in, true
}

// tell needs mu.
func (s *session) tell(in input) {
	s.inputs = append(s.inputs, in)
	loop.Wake(s.queued)
}

// endGathering tells the machine of the endpoints first, because they name the clusters that the proxy has.
func (s *session) endGathering() {
	s.mu.Lock()
	defer s.mu.Unlock()
	gathered := s.inputs
	s.gathering, s.inputs = false, nil
	for _, t := range []xdsType{eds, sds, rds, ecds, cds, lds} {
		for _, in := range gathered {
			if in.typ == t {
				s.tell(in)
			}
		}
	}
}

func (s *session) send(p *push) error {
	offers, err := s.split(p)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &round{nonce: p.nonce, undecided: map[string]bool{}}
	if s.rounds[p.typ] = r; p.typ == cds {
		s.clusters = p.nonce
		s.expectWarming(r, p)
	}
	for name, o := range offers {
		if t := s.topics[envoy.Reference{Type: p.typ, Name: name}]; t != nil {
			r.undecided[name] = true
			t.set(o)
		}
	}
	for name := range offers {
		s.decide(envoy.Reference{Type: p.typ, Name: name})
	}
	return nil
}

func (t *topic) set(o *offer) {
	t.offer = o
	for w := range t.watchers {
		w.wake()
	}
}

// split returns the offer for each topic of a response.
func (s *session) split(p *push) (map[string]*offer, error) {
	offers := map[string]*offer{}
	if !p.typ.IsWildcard() {
		for _, resource := range p.changed {
			moved, err := s.relocator.relocate(resource, s.transport)
			if err != nil {
				return nil, err
			}
			offers[resource.Name] = &offer{version: resource.Version, resources: []*relocated{moved}}
		}
		return offers, nil
	}
	// A NACK is no rollback, so the same content may have to go again: the version is no hash.
	whole := &offer{version: s.id + "-" + p.nonce.String(), push: &push{typ: p.typ, removed: p.removed}}
	byName := map[string]*envoy.Resource{}
	for _, resource := range p.all {
		moved, err := s.relocator.relocate(resource, s.transport)
		if err != nil {
			return nil, err
		}
		whole.resources, whole.push.all, byName[moved.Name] = append(whole.resources, moved), append(whole.push.all, &moved.Resource), &moved.Resource
	}
	for _, resource := range p.changed {
		whole.push.changed = append(whole.push.changed, byName[resource.Name])
	}
	offers[""] = whole
	return offers, nil
}

// expectWarming holds the ACK of clusters until they have their endpoints, as Envoy
// itself does on ADS. Only after an ACK is it known which clusters are news to it.
func (s *session) expectWarming(r *round, p *push) {
	if t := s.topics[envoy.Reference{Type: cds}]; t == nil || t.offer == nil || t.offer != t.accepted {
		return
	}
	r.warming = map[string]bool{}
	for _, cluster := range p.changed {
		for _, need := range cluster.Needs {
			if need.Type == eds {
				r.warming[need.Name] = true
			}
		}
	}
	time.AfterFunc(warmingWait, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		r.warming = nil
		s.conclude(cds)
	})
}

// watch adds a watcher, and needs mu. First is its request.
func (s *session) watch(ref envoy.Reference, first input, wake func()) *watcher {
	if s.topics[ref] == nil {
		s.topics[ref] = &topic{watchers: map[*watcher]bool{}}
	}
	w := &watcher{ref: ref, topic: s.topics[ref], wake: wake, since: s.clusters}
	w.topic.watchers[w] = true
	s.watchers++
	if ref.Type.IsWildcard() {
		s.tell(input{typ: ref.Type, holds: first.holds, holdsUnnamed: first.holdsUnnamed})
	} else {
		s.tell(input{typ: ref.Type, subscribe: []string{ref.Name}})
	}
	return w
}

// unwatch needs mu. A proxy that has stopped watching its clusters or listeners has gone.
func (s *session) unwatch(w *watcher) {
	if s.watchers--; s.watchers == 0 || w.ref.Type.IsWildcard() {
		s.end(errSessionOver)
		return
	}
	if delete(w.topic.watchers, w); len(w.topic.watchers) == 0 {
		delete(s.topics, w.ref)
		s.tell(input{typ: w.ref.Type, unsubscribe: []string{w.ref.Name}})
	}
	s.decide(w.ref)
}

// judge takes a watcher's verdict on a version, and needs mu.
func (s *session) judge(w *watcher, version string, nack *string) {
	if nack == nil {
		w.holds = version
	} else {
		w.rejected, w.reason = version, *nack
	}
	s.decide(w.ref)
	if r := s.rounds[cds]; r != nil && w.ref.Type == eds && w.since == r.nonce {
		delete(r.warming, w.ref.Name)
		s.conclude(cds)
	}
}

// decide looks whether all watchers of a topic have given their verdicts.
func (s *session) decide(ref envoy.Reference) {
	r, t := s.rounds[ref.Type], s.topics[ref]
	if r == nil {
		return
	}
	if t != nil && t.offer != nil && r.undecided[ref.Name] {
		watchers := slices.Collect(maps.Keys(t.watchers))
		if slices.ContainsFunc(watchers, func(w *watcher) bool { return w.due() != nil }) {
			return
		}
		if i := slices.IndexFunc(watchers, func(w *watcher) bool { return w.holds != t.offer.version }); i < 0 {
			t.accepted = t.offer
		} else if r.nack = cmp.Or(r.nack, new(watchers[i].reason)); !ref.Type.IsWildcard() {
			t.set(t.accepted) // a rejected answer would end the warming of a later watcher with nothing
		}
	}
	delete(r.undecided, ref.Name)
	s.conclude(ref.Type)
}

func (s *session) conclude(t xdsType) {
	if r := s.rounds[t]; r != nil && len(r.undecided) == 0 && (len(r.warming) == 0 || r.nack != nil) {
		s.rounds[t] = nil
		s.tell(input{typ: t, nonce: r.nonce, nack: r.nack})
	}
}
