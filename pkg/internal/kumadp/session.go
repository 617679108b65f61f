package kumadp

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/kumatoken"
)

// session is the context of one admitted stream. It ends when the token no longer holds for the proxy.
type session struct {
	context.Context //nolint:containedctx // it is a context
	end             context.CancelCauseFunc
	host            *Host
	applicant       applicant
	// basis is the proxy, and the Secrets of its token.
	basis []api.Key

	mu sync.Mutex
	// checked is what the store had of basis at the last check.
	checked []*api.Resource
}

func (h *Host) open(ctx context.Context, a applicant) *session {
	s := &session{host: h, applicant: a, basis: []api.Key{a.Proxy}}
	s.Context, s.end = context.WithCancelCause(ctx)
	if a.token != nil {
		s.basis = append(s.basis, a.token.Basis...)
		if expires := a.token.ExpiresAt; expires != nil {
			expiry := time.AfterFunc(time.Until(expires.Time), func() { s.end(kumatoken.ErrExpired) })
			context.AfterFunc(s.Context, func() { expiry.Stop() })
		}
	}
	h.deleting.RLock()
	defer h.deleting.RUnlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, key := range s.basis {
		if h.sessions[key] == nil {
			h.sessions[key] = map[*session]bool{}
		}
		h.sessions[key][s] = true
	}
	context.AfterFunc(s.Context, func() { h.close(s) })
	return s
}

func (h *Host) close(s *session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, key := range s.basis {
		if delete(h.sessions[key], s); len(h.sessions[key]) == 0 {
			delete(h.sessions, key)
		}
	}
	h.doubtful[s.applicant.Proxy] = true
	loop.Wake(h.wake)
}

// Err is asked before each send. It checks first, so nothing that is built from an edit gets out ahead of that edit's check.
func (s *session) Err() error {
	if s.applicant.token != nil && s.Context.Err() == nil {
		s.check()
	}
	return s.Context.Err()
}

func (s *session) check() {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, current := s.host.Store.Snapshot(), make([]*api.Resource, len(s.basis))
	for i, key := range s.basis {
		current[i] = state.Get(key)
	}
	var err error
	if s.checked == nil || !slices.Equal(current[1:], s.checked[1:]) {
		_, err = kumatoken.Verify(state, s.applicant.Token, s.applicant.Proxy, s.host.Writer.Zone)
	}
	if proxy := current[0]; err == nil && proxy != nil {
		err = s.applicant.allows(proxy)
	}
	if s.checked = current; err != nil {
		s.end(err)
	}
}
