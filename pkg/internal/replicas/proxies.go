package replicas

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/xds"
)

// Proxies is the proxies of all replicas of a zone. It is safe for concurrent use.
type Proxies struct {
	*xds.Server
	group    *Group
	instance string
	posts    topic[roster]
	listened *listened
	changed  broadcast.Signal

	mu     sync.Mutex
	merged *census
}

// NewProxies returns the server of a replica. With a group, Attend takes the place of config's Presence and OnConnection.
func NewProxies(group *Group, instance string, config xds.Config) *Proxies {
	p := &Proxies{group: group, instance: instance, posts: topic[roster]{group: group, name: "proxies"}}
	if group != nil {
		p.listened = &listened{streams: map[api.Key][]connection{}}
		config.Presence, config.OnConnection, config.IsReplica = p.listened, func(xds.ProxyStatus) {}, true
		config.Authenticate = p.catchingUp(config.Authenticate)
	}
	p.Server = xds.NewServer(config)
	return p
}

// catchingUp keeps a proxy that comes from another replica from going back to an older configuration.
func (p *Proxies) catchingUp(authenticate xds.Authenticator) xds.Authenticator {
	return func(ctx context.Context, caller xds.Caller) (context.Context, error) {
		if err := p.group.confirm(ctx); err != nil && !caller.HoldsNothing {
			return nil, errors.New("this replica is out of touch with its database, and the proxy may hold newer configuration than it does")
		}
		revision := p.group.store.Snapshot().Cursor().Revision
		admitted, err := authenticate(p.group.untilHandover(ctx), caller)
		if err != nil {
			return nil, err
		}
		return admitted, p.AwaitRevision(ctx, revision)
	}
}

// Serve serves proxies on listener until ctx ends.
func (p *Proxies) Serve(ctx context.Context, listener net.Listener) error {
	if p.group == nil {
		return p.Server.Serve(ctx, listener)
	}
	var own broadcast.Signal
	return all(
		func(ctx context.Context) error { return p.Server.Serve(ctx, listener) },
		forwarding(&own, p.Server.Changed, p.listened.changed.Next),
		forwarding(&p.changed, own.Next, p.group.store.Changed),
		p.posts.publishing(own.Next, p.compose),
	)(ctx)
}

// Changed returns a channel that is closed when the standing may have changed.
func (p *Proxies) Changed() <-chan struct{} {
	if p.group == nil {
		return p.Server.Changed()
	}
	return p.changed.Next()
}

// Proxy returns the newest connection of a proxy.
func (p *Proxies) Proxy(key api.Key) (xds.ProxyStatus, bool) {
	if p.group == nil {
		return p.Server.Proxy(key)
	}
	status, _, connected := p.locate(key)
	return status, connected
}

// locate returns the seat 0 for this replica.
func (p *Proxies) locate(key api.Key) (newest xds.ProxyStatus, seat int64, connected bool) {
	newest, connected = p.Server.Proxy(key)
	for _, posted := range p.posts.reports() {
		if other, found := posted.value.newest(key); found && (!connected || other.Since.After(newest.Since)) {
			newest, seat, connected = other, posted.seat, true
			newest.Admin = netip.AddrPort{} // from here that address may be another machine's
			newest.Live = newest.Live && posted.value.acknowledged(key) >= p.group.store.Snapshot().Cursor().Revision
		}
	}
	return newest, seat, connected
}

// Acknowledged returns the revision up to which all is live on every connection of a proxy, or 0 if it has none.
func (p *Proxies) Acknowledged(key api.Key) api.Revision {
	through := p.Server.Acknowledged(key)
	if p.group == nil {
		return through
	}
	_, connected := p.Server.Proxy(key)
	for _, posted := range p.posts.reports() {
		if _, found := posted.value.newest(key); found && (!connected || posted.value.acknowledged(key) < through) {
			through, connected = posted.value.acknowledged(key), true
		}
	}
	return through
}

// Relay passes a query on if the proxy is connected to another replica and not to this one.
func (p *Proxies) Relay(ctx context.Context, query mux.AdminQuery) (output []byte, isRelayed bool, err error) {
	if p.group == nil {
		return nil, false, nil
	}
	if _, isHere := p.Server.Proxy(query.Proxy); isHere {
		return nil, false, nil
	}
	_, seat, connected := p.locate(query.Proxy)
	if !connected || seat == 0 {
		return nil, false, nil
	}
	output, err = p.group.ask(ctx, seat, question{Admin: query})
	return output, true, err
}

// Answering returns a task that answers what the other replicas of a zone relay. Link may be nil.
func (g *Group) Answering(admin mux.AdminHandler, link *Link) Task {
	if g == nil {
		return all()
	}
	return g.answering(func(ctx context.Context, q question) ([]byte, error) {
		if !q.RestartsLink {
			return admin(ctx, q.Admin)
		}
		if link != nil {
			link.Client.Restart()
		}
		return nil, nil
	})
}
