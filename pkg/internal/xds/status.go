package xds

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/progress"
)

// ProxyStatus is the state of one connection of a proxy.
type ProxyStatus struct {
	Key       api.Key
	StreamID  string
	Transport string
	Connected bool
	Since     time.Time
	// EnvoyVersion is what the proxy says of itself.
	EnvoyVersion string
	// Admin is the proxy's own address with the admin port that it named, or zero.
	Admin netip.AddrPort
	// Registered is false while there is no Dataplane for the proxy.
	Registered bool
	// Live means that the proxy has acknowledged all that follows from the store.
	Live bool
	// RejectedType and Rejection are Envoy's outstanding NACK.
	RejectedType, Rejection string
	// BuildError says why the proxy is left on an older configuration.
	BuildError string
	Problems   []string

	presented validity
}

// IsStuck reports whether waiting will not make the proxy live.
func (p ProxyStatus) IsStuck() bool { return p.Rejection != "" || p.BuildError != "" }

func (s *stream) logNewProblems(problems []string) {
	for _, problem := range problems {
		if !slices.Contains(s.status.Problems, problem) {
			s.log.Warn("part of the configuration is left out", "reason", problem)
		}
	}
}

// currentStatus needs Server.mu.
func (s *stream) currentStatus() ProxyStatus {
	current := s.status
	current.Live = current.Registered && s.pendingSince == 0
	if len(s.endpointProblems) > 0 {
		problems := slices.Concat(slices.Collect(maps.Values(s.endpointProblems))...)
		slices.Sort(problems)
		current.Problems = slices.Concat(current.Problems, slices.Compact(problems))
	}
	return current
}

// hasNews reports whether a change is on its way that status does not show yet. It needs Server.mu.
func (s *stream) hasNews() bool { return s.staleSince != 0 || s.unreported }

// markStale needs Server.mu.
func (s *Server) markStale(affected *stream, revision api.Revision) {
	affected.staleSince = cmp.Or(affected.staleSince, revision)
	affected.pendingSince = cmp.Or(affected.pendingSince, revision)
	s.pending[affected] = true
	affected.rouse()
}

// report publishes the outcome of a stream's step.
func (s *Server) report(from *stream) {
	presented := from.presented()
	s.mu.Lock()
	defer s.mu.Unlock()
	from.unreported, from.status.presented = false, presented
	typ, rejection := from.machine.rejection()
	if from.status.RejectedType, from.status.Rejection = "", rejection; rejection != "" {
		from.status.RejectedType = typ.String()
	}
	from.settleDebts()
	if !from.status.Registered || from.machine.live && from.status.BuildError == "" {
		from.pendingSince = from.staleSince
	} else {
		from.pendingSince = cmp.Or(from.pendingSince, s.catalog.revision)
	}
	if from.pendingSince == 0 {
		delete(s.pending, from)
	} else {
		s.pending[from] = true
	}
	s.signalProgress()
}

func (s *Server) statusOf(connected *stream) ProxyStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return connected.currentStatus()
}

// signalProgress needs Server.mu.
func (s *Server) signalProgress() {
	if s.progress != nil {
		close(s.progress)
		s.progress = nil
	}
}

// Proxies returns the connected proxies by mesh and name, then from the oldest connection.
func (s *Server) Proxies() []ProxyStatus {
	s.mu.Lock()
	var statuses []ProxyStatus
	for _, streams := range s.streams {
		for _, connected := range streams {
			statuses = append(statuses, connected.currentStatus())
		}
	}
	s.mu.Unlock()
	slices.SortStableFunc(statuses, func(a, b ProxyStatus) int { return a.Key.Compare(b.Key) })
	return statuses
}

// Proxy returns the newest connection of a proxy.
func (s *Server) Proxy(key api.Key) (ProxyStatus, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if streams := s.streams[key]; len(streams) > 0 {
		return streams[len(streams)-1].currentStatus(), true
	}
	return ProxyStatus{}, false
}

// WaitLive waits until every connected proxy has acknowledged all that follows
// from a revision, or is stuck. It returns those that have not, and ctx's error
// if it stopped waiting for that reason.
func (s *Server) WaitLive(ctx context.Context, revision api.Revision) ([]ProxyStatus, error) {
	for {
		changed, began, err := s.Changed(), time.Now(), ctx.Err()
		if behind, isFinal := s.behind(revision, err != nil); isFinal {
			return behind, nil
		} else if err != nil {
			return behind, err
		}
		progress.Pace(ctx, time.Since(began))
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// behind lists nobody unless the answer is final, or is wanted anyway.
func (s *Server) behind(revision api.Revision, anyway bool) (statuses []ProxyStatus, isFinal bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	isFinal = s.catalog.revision >= revision
	for pending := range s.pending {
		if pending.pendingSince > revision {
			continue
		}
		if isFinal = isFinal && pending.status.IsStuck() && !pending.hasNews(); !isFinal && !anyway {
			return nil, false
		}
		statuses = append(statuses, pending.currentStatus())
	}
	slices.SortFunc(statuses, func(a, b ProxyStatus) int { return a.Key.Compare(b.Key) })
	return statuses, isFinal
}
