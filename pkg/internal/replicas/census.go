package replicas

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/store"
)

// census is the sum of all rosters. It must not be changed.
type census struct {
	rosters  []*roster
	standing xds.Standing
	// known are the proxies that are connected, or should be.
	known map[api.Key]bool
	// outdated has a channel for each of its sources.
	outdated []<-chan struct{}
}

func (p *Proxies) census() *census {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.merged != nil && !slices.ContainsFunc(p.merged.outdated, isClosed) {
		return p.merged
	}
	outdated := []<-chan struct{}{p.Server.Changed(), p.group.store.Changed(), p.group.store.Committed()}
	rosters := []*roster{p.own()}
	for _, posted := range p.posts.reports() {
		rosters = append(rosters, posted.value)
	}
	p.merged = merge(rosters, p.group.store.Snapshot())
	p.merged.outdated = outdated
	return p.merged
}

func merge(rosters []*roster, state store.Reader) *census {
	c := &census{rosters: rosters, standing: xds.Standing{Through: rosters[0].Standing.Through}, known: map[api.Key]bool{}}
	offline := map[api.Key]xds.Laggard{}
	for _, r := range rosters {
		c.standing.Through = min(c.standing.Through, r.Standing.Through)
		for _, status := range r.Proxies {
			c.known[status.Key] = true
		}
		for _, l := range r.Standing.Behind {
			isElsewhere := func(other *roster) bool { _, found := other.newest(l.Key); return found && other != r }
			switch {
			case l.State != rest.Offline:
				c.standing.Behind, c.known[l.Key] = append(c.standing.Behind, l), true
			// A proxy never goes back, so the replica that saw it get furthest is right.
			case l.Since > offline[l.Key].Since && !slices.ContainsFunc(rosters, isElsewhere):
				offline[l.Key] = l
			}
		}
	}
	// Of a proxy whose replica has gone, no other may ever have heard.
	for _, proxy := range insight.ListProxies(state, "") {
		if _, isListed := offline[proxy.Key]; !isListed && !c.known[proxy.Key] &&
			proxy.Source.Peer == "" && inventory.IsPresent(proxy) && insight.HasConnected(state, proxy.Key) {
			offline[proxy.Key] = xds.Laggard{Key: proxy.Key, Since: 1, State: rest.Offline}
		}
	}
	for key := range offline {
		c.known[key] = true
	}
	c.standing.Behind = slices.AppendSeq(c.standing.Behind, maps.Values(offline))
	return c
}

// Standing returns the proxies that are behind.
func (p *Proxies) Standing() xds.Standing {
	if p.group == nil {
		return p.Server.Standing()
	}
	return p.Explain()
}

// Explain is Standing with the arrears of each laggard.
func (p *Proxies) Explain() xds.Standing {
	if p.group == nil {
		return p.Server.Explain()
	}
	standing := p.census().standing
	standing.Behind = slices.Clone(standing.Behind)
	return standing
}

// Serves reports whether a proxy that a mesh concerns is connected, or should be.
func (p *Proxies) Serves(mesh string) bool {
	if p.group == nil {
		return p.Server.Serves(mesh)
	}
	for key := range p.census().known {
		if key.Mesh == mesh || key.Mesh == "" {
			return true
		}
	}
	return false
}

// Tally counts the proxies that the revisions from one through another have changed.
func (p *Proxies) Tally(from, through api.Revision) (xds.Tally, bool) {
	tally, known := p.Server.Tally(from, through)
	if p.group == nil {
		return tally, known
	}
	c := p.census()
	for _, r := range c.rosters[1:] {
		known = tally.Add(r.Acks, from, through) && known
	}
	tally.Proxies = len(c.known)
	return tally, known
}

// Proxies returns the connected proxies by mesh and name.
func (p *Proxies) Proxies() []xds.ProxyStatus {
	if p.group == nil {
		return p.Server.Proxies()
	}
	rosters := p.census().rosters
	var statuses []xds.ProxyStatus
	for _, r := range rosters {
		for _, status := range r.Proxies {
			status.Live = status.Live && r.Standing.Through >= rosters[0].Standing.Through
			statuses = append(statuses, status)
		}
	}
	slices.SortStableFunc(statuses, func(a, b xds.ProxyStatus) int { return a.Key.Compare(b.Key) })
	return statuses
}

// await asks until the answer is final or ctx ends.
func (p *Proxies) await(ctx context.Context, isFinal func(xds.Standing) bool) error {
	for {
		changed, began := p.Changed(), time.Now()
		if isFinal(p.census().standing) {
			return nil
		}
		progress.Pace(ctx, time.Since(began))
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// WaitLive waits until every connected proxy has acknowledged all that follows from a revision,
// or is stuck. It returns those that have not, and ctx's error if it stopped waiting for that reason.
func (p *Proxies) WaitLive(ctx context.Context, revision api.Revision) (behind []xds.ProxyStatus, err error) {
	if p.group == nil {
		return p.Server.WaitLive(ctx, revision)
	}
	err = p.await(ctx, func(standing xds.Standing) bool {
		isFinal, lacking := standing.Through >= revision, map[api.Key]xds.ProxyStatus{}
		for _, l := range standing.Behind {
			if l.State == rest.Offline || l.Since > revision {
				continue
			}
			status, connected := p.Proxy(l.Key)
			if isFinal = isFinal && connected && l.State == rest.Rejected; connected {
				status.Live = false
				lacking[l.Key] = status
			}
		}
		behind = slices.SortedFunc(maps.Values(lacking), func(a, b xds.ProxyStatus) int { return a.Key.Compare(b.Key) })
		return isFinal
	})
	return behind, err
}

// AwaitProxy waits until a proxy is connected and has acknowledged all that follows
// from a revision, or is stuck, or ctx ends. It returns the newest connection.
func (p *Proxies) AwaitProxy(ctx context.Context, key api.Key, revision api.Revision) (status xds.ProxyStatus, connected bool) {
	if p.group == nil {
		return p.Server.AwaitProxy(ctx, key, revision)
	}
	// The status tells how it ended.
	_ = p.await(ctx, func(standing xds.Standing) bool {
		status, connected = p.Proxy(key)
		isBuilt := standing.Through >= revision
		status.Live = status.Live && isBuilt && p.Acknowledged(key) >= revision
		isStuck := status.IsStuck() && !slices.ContainsFunc(standing.Behind, func(l xds.Laggard) bool { return l.Key == key && l.State == rest.Pending })
		return connected && (status.Live || isBuilt && isStuck)
	})
	return status, connected
}
