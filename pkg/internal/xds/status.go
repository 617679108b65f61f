package xds

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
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
	s.changed.Notify()
}

func (s *Server) statusOf(connected *stream) ProxyStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return connected.currentStatus()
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
