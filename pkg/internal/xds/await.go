package xds

import (
	"context"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/progress"
)

// Changed returns a channel that is closed when the standing may have changed.
func (s *Server) Changed() <-chan struct{} { return s.changed.Next() }

// await returns once a condition holds, or ctx has ended. The condition has Server.mu.
func (s *Server) await(ctx context.Context, holds func() bool) error {
	for {
		changed := s.Changed()
		s.mu.Lock()
		done := holds()
		s.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// AwaitRevision returns once no configuration is built from a state before revision, or ctx has ended.
func (s *Server) AwaitRevision(ctx context.Context, revision api.Revision) error {
	return s.await(ctx, func() bool { return s.catalog.revision >= revision })
}

// AwaitProxy waits until a proxy is connected and has acknowledged all that follows
// from a revision, or is stuck, or ctx ends. It returns the newest connection.
func (s *Server) AwaitProxy(ctx context.Context, key api.Key, revision api.Revision) (status ProxyStatus, connected bool) {
	_ = s.await(ctx, func() bool { // the status says how far it came
		streams := s.streams[key]
		if status, connected = (ProxyStatus{}), len(streams) > 0; !connected {
			return false
		}
		newest, isBuilt := streams[len(streams)-1], s.catalog.revision >= revision
		status = newest.currentStatus()
		status.Live = status.Live && isBuilt
		return status.Live || isBuilt && status.IsStuck() && !newest.hasNews()
	})
	return status, connected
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
