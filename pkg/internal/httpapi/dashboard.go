package httpapi

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"sync"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/dashboard"
)

type pulseInput struct {
	Seen    string `doc:"An earlier pulse" query:"seen"`
	Timeout string `doc:"How long to wait for another, up to 5m; 0s if absent" query:"timeout"`
}

func (s *server) addDashboardRoutes() {
	for pattern, handler := range map[string]http.Handler{
		"GET " + dashboard.Path: http.HandlerFunc(dashboard.Serve),
		"GET /gui":              http.RedirectHandler(dashboard.Path, http.StatusFound),
	} {
		s.access[pattern] = public
		s.mux.Handle(pattern, handler)
	}
	beats := &pulse{arm: func() signals {
		links, proxies := s.Role.Changed()
		return signals{s.Store.Snapshot().Next(), s.Store.Status().Snapshot().Next(), links, proxies}
	}}
	register(s, route{method: http.MethodGet, path: "/_pulse", access: reader, summary: "Wait until a resource, a link or a proxy may have changed"},
		func(ctx context.Context, in *pulseInput) (*body[rest.Pulse], error) {
			timeout, err := s.checkWait(0, in.Timeout)
			if err != nil {
				return nil, err
			}
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return &body[rest.Pulse]{rest.Pulse{Pulse: beats.await(ctx, in.Seen)}}, nil
		})
}

// signals are closed by the next change of the store, the insights, the links and the proxies.
type signals [4]<-chan struct{}

// pulse names the present state of a process. It looks at its signals only when asked, so it costs nothing unwatched.
type pulse struct {
	arm func() signals

	mu    sync.Mutex
	name  string
	armed signals
}

func (p *pulse) read() (string, signals) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.name == "" || slices.ContainsFunc(p.armed[:], isClosed) {
		p.name, p.armed = rand.Text(), p.arm()
	}
	return p.name, p.armed
}

func (p *pulse) await(ctx context.Context, seen string) string {
	name, armed := p.read()
	if name != seen {
		return name
	}
	select {
	case <-ctx.Done():
	case <-armed[0]:
	case <-armed[1]:
	case <-armed[2]:
	case <-armed[3]:
	}
	name, _ = p.read()
	return name
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
