package xds

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
)

// maxSubscriptions bounds the names of one type that one proxy can make the zone track.
const maxSubscriptions = 50_000

// stream is one proxy's connection. It is the source of its machine.
type stream struct {
	server    *Server
	transport transport
	key       api.Key
	log       *slog.Logger
	wake      chan struct{}

	// Only the stream's own goroutine touches these.
	machine   *machine
	workload  workload
	draft     *draft
	target    *envoy.Config
	addresses map[string]subscription
	// These say whether the requests since the last step have changed the subscription to endpoints, and have held a verdict.
	resubscribed, answered bool
	// turn is when it may next take endpoints that have moved, and lookAgainAt is that while it waits for it.
	turn, lookAgainAt time.Time
	// identities are the certificates that the target needs, and issued those that it has.
	identities []plain.Identity
	issued     certificates
	renewAt    time.Time
	announced  bool
	// open is the config whose listeners were last reported.
	open *envoy.Config

	// Server.mu guards these.
	built  product
	status ProxyStatus
	// topics are what the target was built from. They differ from those of built while a draft is under way.
	topics policy.Topics
	// isDrafting is set from when its config goes stale until it has taken the new one.
	isDrafting bool
	// moved are the endpoints that have gone stale since it took them, the first in movedSince.
	moved      []*endpointSet
	movedSince api.Revision
	// endpointProblems says which clusters of the target lack endpoints, and why.
	endpointProblems map[string][]string
	// staleSince is the first revision that concerns the proxy and that its machine
	// has not seen, and pendingSince the first that is not live. 0 is none.
	staleSince, pendingSince api.Revision
	// debts are what its machine has seen and is not live, oldest first.
	debts []*debt
	// unreported is set from when a step takes a change until status shows the outcome.
	unreported bool
}

func (s *stream) config() *envoy.Config                    { return s.target }
func (s *stream) endpoints(cluster string) *envoy.Resource { return s.addresses[cluster].resource }

func (s *stream) certificate(name string) *envoy.Resource { return s.issued[name].resource }

func (s *stream) standIn(cluster string) *envoy.Resource {
	to, ok := plain.ParseDestination(cluster)
	if !ok {
		return nil
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	resource, _ := s.server.catalog.encoder.Cluster(s.server.catalog.index.StandIn(s.key, to)) // nil if it fails
	return resource
}

// resume starts from the history of earlier streams.
func (s *stream) resume() {
	past := s.server.archive.get(s.key, s.status.EnvoyVersion)
	s.machine, s.workload = newMachine(s.transport.omissionDeletes(), s.server.config.ClusterLinger, past.history), past.workload
	s.addresses, s.issued = map[string]subscription{}, certificates{}
}

// run serves the stream from its first request on.
func (s *stream) run(ctx context.Context, first message) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s.resume()
	if present := s.server.config.Presence; present != nil {
		present.Connected(s.key, s.status.StreamID, nil)
		defer present.Disconnected(s.key, s.status.StreamID)
	}
	requests := make(chan message)
	go readRequests(ctx, s.transport, requests, fail)
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	err := s.take(first)
	for err == nil {
		if err = s.step(ctx); err != nil {
			break
		}
		if at := earliest(earliest(s.machine.wakeAt, s.renewAt), s.lookAgainAt); at.IsZero() {
			alarm.Stop()
		} else {
			alarm.Reset(time.Until(at))
		}
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case request := <-requests:
			err = s.take(request)
		case <-s.wake:
		case <-alarm.C:
		}
	}
	return err
}

func readRequests(ctx context.Context, from transport, requests chan<- message, fail context.CancelCauseFunc) {
	for {
		request, err := from.receive()
		if err != nil {
			fail(err)
			return
		}
		select {
		case requests <- request:
		case <-ctx.Done():
			return
		}
	}
}

func (s *stream) take(request message) error {
	if !request.known {
		s.log.Warn("the proxy asks for a type that kds does not serve", "type", fmt.Sprintf("%.200s", request.typeURL))
		return nil
	}
	if request.nack != nil {
		request.nack = new(showable(*request.nack))
	}
	s.resubscribed = s.resubscribed || request.typ == eds && len(request.subscribe)+len(request.unsubscribe) > 0
	if s.machine.receive(request.input, time.Now()) {
		s.answered = true
		s.server.metrics.verdict(request.typ, request.nack == nil)
		if request.nack != nil {
			s.log.Warn("the proxy rejected its configuration", "type", request.typ.String(), "reason", *request.nack)
		}
	}
	if len(s.machine.channels[request.typ].slots) > maxSubscriptions {
		return status.Errorf(codes.ResourceExhausted, "a proxy may hold at most %d resources of a type", maxSubscriptions)
	}
	return nil
}

func (s *stream) rouse() { loop.Wake(s.wake) }

// takeNews brings what the machine aims at up to date. Unless that may have changed as a whole, it returns the endpoints that have.
func (s *stream) takeNews(ctx context.Context) (moved []string, isWhole bool, err error) {
	// A draft that has gone stale gets a second chance outside the lock.
	const attempts = 2
	s.server.mu.Lock()
	for i := 0; i < attempts && !s.built.fresh; i++ {
		s.server.mu.Unlock()
		if err := s.draftAhead(ctx); err != nil {
			return nil, false, err
		}
		s.server.mu.Lock()
	}
	defer s.server.mu.Unlock()
	s.lookAgainAt = time.Time{}
	if isWhole = s.isDrafting || s.resubscribed || s.machine.aim == nil; isWhole {
		err = s.refresh()
	} else if s.hasTurn(time.Now()) {
		moved, err = s.takeMoved()
	}
	s.resubscribed, s.answered = false, false
	return moved, isWhole, err
}

func (s *stream) advance(ctx context.Context) ([]*push, error) {
	moved, isWhole, err := s.takeNews(ctx)
	if err != nil {
		return nil, err
	}
	if !isWhole && (s.renewAt.IsZero() || time.Now().Before(s.renewAt)) {
		if pushes, done := s.machine.advanceEndpoints(s, moved); done {
			return pushes, nil
		}
	}
	if s.renewAt, err = s.issued.renew(s.identitiesInUse(), s.server.catalog.encoder, time.Now()); err != nil {
		s.log.Error("cannot issue a certificate", "error", err)
		return nil, status.Error(codes.Internal, "the zone cannot issue a certificate")
	}
	return s.machine.advance(s, time.Now()), nil
}

func (s *stream) step(ctx context.Context) error {
	pushes, err := s.advance(ctx)
	if err != nil {
		return err
	}
	s.reportListeners()
	s.server.report(s)
	if s.machine.historyChanged {
		s.machine.historyChanged = false
		s.server.archive.put(s.key, archived{s.machine.history, s.status.EnvoyVersion, s.workload})
	}
	if s.target != nil && !s.announced {
		s.announced = true
		s.server.config.OnConnection(s.server.statusOf(s))
	}
	for _, p := range pushes {
		if err := s.transport.send(p); err != nil {
			return err
		}
		s.server.metrics.responses.WithLabelValues(p.typ.String()).Inc()
	}
	return nil
}

func (s *stream) reportListeners() {
	before, now := s.open, s.machine.open
	if s.open = now; now == before || s.server.config.Presence == nil ||
		before != nil && maps.EqualFunc(before[lds], now[lds], func(_, _ *envoy.Resource) bool { return true }) {
		return
	}
	listeners := map[string]bool{}
	for name := range now[lds] {
		listeners[name] = true
	}
	s.server.config.Presence.Connected(s.key, s.status.StreamID, listeners)
}

// refresh needs Server.mu, and takes the config and the endpoints of one revision.
func (s *stream) refresh() error {
	owed := s.openDebt()
	defer s.closeDebt(owed)
	before := s.target
	if s.isDrafting {
		owed.noteTopics(s.topics)
		s.rebuild(s.server.catalog)
		owed.noteTopics(s.topics)
	}
	// A config that is the same at both revisions goes with the endpoints of either, so those wait for their turn.
	if s.target == before && s.machine.aim != nil && !s.resubscribed {
		if len(s.moved) > 0 {
			s.staleSince = s.movedSince
			s.rouse()
		}
		return nil
	}
	s.moved = slices.Delete(s.moved, 0, len(s.moved))
	if s.machine.aimAt(s.target); s.target == nil {
		return nil
	}
	return s.takeAllEndpoints(owed)
}

// rebuild keeps the last config if there is no new one to be had.
func (s *stream) rebuild(catalog *catalog) {
	built := s.takeDraft()
	proxy, config, err := built.proxy, built.config, built.err
	s.topics, s.isDrafting = s.built.topics, false
	s.status.Registered, s.status.BuildError = proxy != nil, ""
	if proxy == nil {
		s.status.Problems = []string{"there is no " + string(s.key.Type) + " of this name, so the proxy keeps what it has"}
		s.identities = nil // a deleted proxy's certificates run out
		return
	}
	s.serveWorkload(workloadOf(catalog.index.Resource(s.key)))
	s.logNewProblems(proxy.Problems)
	s.status.Problems, s.identities = proxy.Problems, proxy.Identities
	if err != nil {
		s.log.Error("cannot build the configuration; the proxy keeps its last", "error", err)
		s.status.BuildError, config = err.Error(), s.lastKeptSafe(proxy)
	}
	// The same as before keeps its identity, which spares the machine and the archive all work.
	for _, known := range []*envoy.Config{s.target, s.machine.good} {
		if known != nil && config != nil && !differ(known, config) {
			config = known
			break
		}
	}
	s.target = config
}

// lastKeptSafe returns the last config that there was, or nil, with its secrets and permissions brought up to date.
func (s *stream) lastKeptSafe(proxy *plain.Proxy) *envoy.Config {
	last := cmp.Or(s.target, s.machine.good)
	if last == nil {
		return nil
	}
	config := *last
	config[sds], config[rds], config[ecds] = maps.Clone(last[sds]), maps.Clone(last[rds]), maps.Clone(last[ecds])
	config.TakeAccess(s.server.catalog.encoder.Unpatched(*proxy))
	for _, resource := range s.server.catalog.encoder.RawSecrets(proxy) {
		config[sds][resource.Name] = resource
	}
	for _, secret := range proxy.Secrets {
		if resource, err := s.server.catalog.encoder.Secret(secret); err == nil {
			config[sds][secret.Name] = resource
		}
	}
	return &config
}
