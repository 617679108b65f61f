package xds

import (
	"context"
	"runtime"
	"time"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// longestMerge is how long the merging of policies keeps Server.mu before it lets others in.
const longestMerge = 200 * time.Microsecond

// buildersPerCore is well above 1, since a build mostly waits for Server.mu: with few, a churn of endpoints starves them.
const buildersPerCore = 16

// draft is one build of a proxy's configuration. It holds for as long as stream.built is fresh.
type draft struct {
	// proxy is nil if there is no such resource.
	proxy  *plain.Proxy
	config *envoy.Config
	err    error
}

// newDraft needs Server.mu. Pause may be nil.
func (s *stream) newDraft(pause func()) *draft {
	catalog := s.server.catalog
	proxy, topics := catalog.index.Compose(s.key, pause)
	catalog.watch(&s.built, topics)
	s.server.metrics.builds.Inc()
	return &draft{proxy: proxy}
}

func (d *draft) encode(encoder *envoy.Encoder) {
	if d.proxy != nil {
		d.proxy.Problems = append(d.proxy.Problems, envoy.UnmatchedPatches(d.proxy)...)
		d.config, d.err = encoder.Config(d.proxy)
	}
}

// draftAhead builds a stale configuration, and takes Server.mu only for moments: a large build would hold
// back every other proxy's endpoints. Only a few run at once, or thousands would stand between those and a core.
func (s *stream) draftAhead(ctx context.Context) error {
	server := s.server
	select {
	case server.builders <- struct{}{}:
		defer func() { <-server.builders }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	server.mu.Lock()
	locked := time.Now()
	s.draft = s.newDraft(func() {
		if time.Since(locked) > longestMerge {
			server.mu.Unlock()
			runtime.Gosched()
			server.mu.Lock()
			locked = time.Now()
		}
	})
	server.mu.Unlock()
	s.draft.encode(server.catalog.encoder)
	return nil
}

// takeDraft needs Server.mu. A draft that has gone stale is made again under the
// lock, because a config must be of the same revision as the endpoints sent with it.
func (s *stream) takeDraft() *draft {
	d := s.draft
	if s.draft = nil; !s.built.fresh {
		d = s.newDraft(nil)
		d.encode(s.server.catalog.encoder)
	}
	return d
}
