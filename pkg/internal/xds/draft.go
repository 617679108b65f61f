package xds

import (
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
)

// draft is one build of a proxy's configuration. It is fresh for as long as no topic of it changes.
type draft struct {
	product
	// proxy is nil if there is no such resource.
	proxy  *plain.Proxy
	needed []policy.Topic
	config *envoy.Config
	err    error
}

// newDraft needs Server.mu.
func (s *stream) newDraft() *draft {
	d := &draft{}
	d.proxy, d.needed = s.server.catalog.index.Build(s.key)
	s.server.metrics.builds.Inc()
	return d
}

func (d *draft) encode(encoder *envoy.Encoder) {
	if d.proxy != nil {
		d.proxy.Problems = append(d.proxy.Problems, envoy.UnmatchedPatches(d.proxy)...)
		d.config, d.err = encoder.Config(d.proxy)
	}
}

// draftAhead encodes a stale configuration without Server.mu. That is most of the
// work of a build, and a large one would hold back every other proxy's endpoints.
func (s *stream) draftAhead() {
	s.server.mu.Lock()
	if !s.built.fresh {
		s.draft = s.newDraft()
		s.server.catalog.watch(&s.draft.product, s.draft.needed)
	}
	s.server.mu.Unlock()
	if s.draft != nil {
		s.draft.encode(s.server.catalog.encoder)
	}
}

// takeDraft needs Server.mu. A draft that has gone stale is made again under the
// lock, because a config must be of the same revision as the endpoints sent with it.
func (s *stream) takeDraft() *draft {
	d := s.draft
	if s.draft = nil; d != nil {
		isFresh := d.fresh
		if s.server.catalog.watch(&d.product, nil); isFresh {
			return d
		}
	}
	d = s.newDraft()
	d.encode(s.server.catalog.encoder)
	return d
}
