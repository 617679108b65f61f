package xds

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

const (
	// A poll waits for news for half the timeout that it states, within these bounds.
	shortestHold, longestHold = 500 * time.Millisecond, 25 * time.Second
	// A name is given up when it is not polled again this long after an answer, or after a poll was cancelled.
	// Until then it holds up its type, and giving it up too soon costs only a new subscription.
	answeredGrace, cancelledGrace = 5 * time.Second, 2 * time.Second
	// sessionGrace is answeredGrace for clusters and listeners, with which the whole proxy is given up.
	sessionGrace = 30 * time.Second

	maxPollSize = 1 << 20

	silentRejection = "the proxy goes on polling with its old version; REST gives no reason, but Envoy's log does"
)

// poller is all the polls for one topic. REST has no nonce and no NACK: the next poll's version is the only verdict.
type poller struct {
	*watcher
	// changed is closed when the offer changes.
	changed chan struct{}
	open    int
	expiry  *time.Timer
	// served counts the answers with the version offered.
	offered string
	served  int
}

// poll is one request.
type poll struct {
	ref     envoy.Reference
	version string
	hold    time.Duration
}

func (all *sessions) restHandler(typ xdsType) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch o, err := all.servePoll(w, r, typ); {
		case err != nil:
			http.Error(w, status.Convert(err).Message(), httpStatusOf(err))
		case o == nil:
			w.WriteHeader(http.StatusNotModified)
		default:
			response := envoy.JSONResponse{Version: o.version, TypeURL: typ.URL()}
			for _, resource := range o.resources {
				response.Resources = append(response.Resources, resource.json)
			}
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Cache-Control", "no-store")
			_, _ = w.Write(response.Encode()) // the proxy polls again
		}
	}
}

func httpStatusOf(err error) int {
	switch code := status.Code(err); code {
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.ResourceExhausted:
		return http.StatusRequestEntityTooLarge
	default:
		return http.StatusServiceUnavailable
	}
}

// servePoll returns nil if the proxy has what it should.
func (all *sessions) servePoll(w http.ResponseWriter, r *http.Request, typ xdsType) (*offer, error) {
	request, err := readPoll(w, r, typ)
	if err != nil {
		return nil, err
	}
	caller := Caller{Token: bearer(r.Header.Get("Authorization")), Node: request.GetNode(), Address: r.RemoteAddr}
	admitted, err := all.server.authenticate(r.Context(), &caller)
	if err != nil {
		return nil, err
	}
	timeout, _ := strconv.ParseUint(r.Header.Get("X-Envoy-Expected-Rq-Timeout-Ms"), 10, 32) // 0 if absent
	p := poll{ref: envoy.Reference{Type: typ}, version: request.GetVersionInfo(), hold: min(max(time.Duration(timeout)*time.Millisecond/2, shortestHold), longestHold)}
	if !typ.IsWildcard() {
		p.ref.Name = request.GetResourceNames()[0]
	}
	// Each poll may have a connection of its own, so only the admin port tells two Envoys on one machine apart.
	s, err := all.join(sessionKey{caller.Proxy, envoy.REST, caller.host() + " " + caller.adminAddress().String()}, caller, p.input())
	if err != nil {
		return nil, err
	}
	s.followConnection(r)
	o, err := s.await(admitted, p)
	if lapse := lapseOf(r.Context(), admitted); lapse != nil {
		return nil, lapse
	}
	return o, err
}

func readPoll(w http.ResponseWriter, r *http.Request, typ xdsType) (*discoveryv3.DiscoveryRequest, error) {
	// Both fail only on a closed connection. A deadline that stayed would cut the wait short.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPollSize))
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, status.Errorf(codes.ResourceExhausted, "a request may have at most %d MiB", maxPollSize>>20)
	}
	request := &discoveryv3.DiscoveryRequest{}
	switch {
	case err != nil || protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, request) != nil:
		return nil, status.Error(codes.InvalidArgument, "the body must be a DiscoveryRequest in JSON")
	case request.GetTypeUrl() != "" && request.GetTypeUrl() != typ.URL():
		return nil, status.Errorf(codes.InvalidArgument, "%s serves only %s", typ, typ.URL())
	case !typ.IsWildcard() && len(request.GetResourceNames()) != 1:
		return nil, status.Errorf(codes.InvalidArgument, "a poll of %s must have one name in resource_names", typ)
	}
	return request, nil
}

func (p poll) input() input { return input{typ: p.ref.Type, holdsUnnamed: p.version != ""} }

// await returns what the poller lacks as soon as there is something, or nil when the hold is over.
func (s *session) await(ctx context.Context, p poll) (*offer, error) {
	all, grace := s.beginPoll(p), answeredGrace
	if p.ref.Type.IsWildcard() {
		grace = sessionGrace
	}
	defer func() { s.endPoll(all, grace) }()
	over := time.After(p.hold)
	for {
		o, changed := s.answer(all, p.version)
		if o != nil {
			return o, nil
		}
		select {
		case <-changed:
		case <-over:
			return nil, nil //nolint:nilnil // no news
		case <-s.ctx.Done():
			return nil, context.Cause(s.ctx)
		case <-ctx.Done():
			grace = cancelledGrace
			return nil, context.Cause(ctx)
		}
	}
}

func (s *session) beginPoll(p poll) *poller {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all *poller
	if t := s.topics[p.ref]; t != nil {
		all = t.poller
	}
	switch {
	case all == nil:
		all = &poller{changed: make(chan struct{})}
		all.watcher = s.watch(p.ref, p.input(), func() { close(all.changed); all.changed = make(chan struct{}) })
		all.topic.poller = all
	case p.version == "" && all.holds != "" && !p.ref.Type.IsWildcard():
		// A changed cluster starts a second poller, and it is that one's verdict that counts.
		all.holds, all.since, all.served = "", s.clusters, 0
		s.tell(input{typ: p.ref.Type, subscribe: []string{p.ref.Name}})
	}
	if all.open++; all.expiry != nil {
		all.expiry.Stop()
		all.expiry = nil
	}
	// The offer may have moved on since, but this is what the proxy runs.
	if p.version != "" && (p.version == all.offered || !p.ref.Type.IsWildcard() && all.offered == "") {
		all.served = 0
		s.judge(all.watcher, p.version, nil)
	}
	return all
}

// answer returns the offer for a poller that runs a version, or else a channel to wait on.
func (s *session) answer(all *poller, version string) (*offer, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, changed := all.topic.offer, all.changed
	if o == nil || o.version == all.rejected {
		return nil, changed
	}
	if o.version != all.offered {
		all.offered, all.served = o.version, 0
	}
	switch {
	case o.version == version:
		s.judge(all.watcher, version, nil)
	case all.served < 2*s.pollersOf(all.ref):
		// Each gets it twice, because one answer that was lost looks just like a rejection.
		all.served++
		return o, nil
	default:
		s.judge(all.watcher, o.version, new(silentRejection))
	}
	return nil, changed
}

// pollersOf is the most that a topic can have. Envoy shares one, but for endpoints:
// each cluster has its own, and so has its next version.
func (s *session) pollersOf(ref envoy.Reference) int {
	count := 0
	if t := s.topics[envoy.Reference{Type: cds}]; ref.Type == eds && t != nil && t.offer != nil {
		for _, cluster := range t.offer.resources {
			if slices.Contains(cluster.Needs, ref) {
				count += 2
			}
		}
	}
	return max(count, 1)
}

func (s *session) endPoll(all *poller, grace time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if all.open--; all.open > 0 {
		return
	}
	var expiry *time.Timer
	expiry = time.AfterFunc(grace, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if all.expiry == expiry {
			s.unwatch(all.watcher)
		}
	})
	all.expiry = expiry
}
