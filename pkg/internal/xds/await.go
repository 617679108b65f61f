package xds

import (
	"context"

	"github.com/kds-mesh/kds/api"
)

// AwaitProxy waits until a proxy is connected and has acknowledged all that follows
// from a revision, or is stuck, or ctx ends. It returns the newest connection.
func (s *Server) AwaitProxy(ctx context.Context, key api.Key, revision api.Revision) (status ProxyStatus, connected bool) {
	for {
		status, connected, progress := s.proxyAt(key, revision)
		if progress == nil {
			return status, connected
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return status, connected
		}
	}
}

// proxyAt returns a channel to wait on, unless the answer is final.
func (s *Server) proxyAt(key api.Key, revision api.Revision) (status ProxyStatus, connected bool, progress <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if streams := s.streams[key]; len(streams) > 0 {
		newest, isBuilt := streams[len(streams)-1], s.catalog.revision >= revision
		status, connected = newest.currentStatus(), true
		status.Live = status.Live && isBuilt
		if status.Live || isBuilt && status.IsStuck() && !newest.hasNews() {
			return status, true, nil
		}
	}
	if s.progress == nil {
		s.progress = make(chan struct{})
	}
	return status, connected, s.progress
}
