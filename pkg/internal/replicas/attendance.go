package replicas

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/pkg/internal/xds"
)

// connection is what a replica's server has told its xds.Presence of one stream.
type connection struct {
	Proxy    api.Key
	StreamID string
	// HasListeners is false until it has them all.
	HasListeners bool
	Listeners    []string
	IsDraining   bool
}

// listened implements xds.Presence by keeping what it is told for the leader.
type listened struct {
	changed broadcast.Signal

	mu      sync.Mutex
	streams map[api.Key][]connection
}

func (l *listened) edit(proxy api.Key, change func([]connection) []connection) {
	defer l.changed.Notify()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.streams[proxy] = change(l.streams[proxy]); len(l.streams[proxy]) == 0 {
		delete(l.streams, proxy)
	}
}

func (l *listened) Connected(proxy api.Key, streamID string, listeners map[string]bool) {
	l.edit(proxy, func(streams []connection) []connection {
		i := slices.IndexFunc(streams, func(c connection) bool { return c.StreamID == streamID })
		if i < 0 {
			i, streams = len(streams), append(streams, connection{Proxy: proxy, StreamID: streamID})
		}
		streams[i].HasListeners, streams[i].Listeners = listeners != nil, slices.Sorted(maps.Keys(listeners))
		return streams
	})
}

func (l *listened) Disconnected(proxy api.Key, streamID string) {
	l.edit(proxy, func(streams []connection) []connection {
		return slices.DeleteFunc(streams, func(c connection) bool { return c.StreamID == streamID })
	})
}

func (l *listened) Draining(proxy api.Key, draining bool) {
	l.edit(proxy, func(streams []connection) []connection {
		if len(streams) == 1 {
			streams[0].IsDraining = draining
		}
		return streams
	})
}

func (l *listened) connections() []connection {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(l.streams))...)
}

func (c connection) listeners() map[string]bool {
	if !c.HasListeners {
		return nil
	}
	listeners := make(map[string]bool, len(c.Listeners))
	for _, name := range c.Listeners {
		listeners[name] = true
	}
	return listeners
}

// attendee is a registered proxy's connection, and the replica that has it.
type attendee struct {
	instance string
	status   xds.ProxyStatus
}

// Attend is for the leader. Until ctx ends it tells present and onConnection of the proxies
// of all replicas, as a server does of its own. Those of a replica that goes have disconnected.
func (p *Proxies) Attend(ctx context.Context, present xds.Presence, onConnection func(ctx context.Context, instance string, status xds.ProxyStatus)) error {
	var told map[string]connection
	var attending map[string]attendee
	for ctx.Err() == nil {
		changed, began := p.Changed(), time.Now()
		rosters, connections := p.census().rosters, p.listened.connections()
		for _, r := range rosters[1:] {
			connections = append(connections, r.Connections...)
		}
		took := time.Since(began)
		// A replica that is out of touch sees no others, which says nothing of their proxies.
		if p.group.store.Leads() {
			attending = announce(context.WithoutCancel(ctx), attending, rosters, onConnection)
			told = tell(told, connections, present)
		}
		progress.Pace(ctx, took)
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return nil
}

// announce tells of departures first, so that a proxy that has moved ends on an open subscription.
func announce(ctx context.Context, before map[string]attendee, rosters []*roster, onConnection func(context.Context, string, xds.ProxyStatus)) map[string]attendee {
	now := make(map[string]attendee, len(before))
	for _, r := range rosters {
		for _, status := range r.Proxies {
			if _, was := before[status.StreamID]; was || status.Registered {
				now[status.StreamID] = attendee{r.Instance, status}
			}
		}
	}
	for id, gone := range before {
		if _, stays := now[id]; !stays {
			gone.status.Connected, gone.status.Live, gone.status.Since = false, false, time.Now()
			onConnection(ctx, gone.instance, gone.status)
		}
	}
	for id, come := range now {
		if _, was := before[id]; !was {
			onConnection(ctx, come.instance, come.status)
		}
	}
	return now
}

// tell tells of arrivals first, so that a proxy that has moved was never away.
func tell(before map[string]connection, connections []connection, present xds.Presence) map[string]connection {
	now := make(map[string]connection, len(connections))
	for _, c := range connections {
		now[c.StreamID] = c
		old, was := before[c.StreamID]
		if !was || old.HasListeners != c.HasListeners || !slices.Equal(old.Listeners, c.Listeners) {
			present.Connected(c.Proxy, c.StreamID, c.listeners())
		}
		if c.IsDraining != old.IsDraining {
			present.Draining(c.Proxy, c.IsDraining)
		}
	}
	for id, gone := range before {
		if _, stays := now[id]; !stays {
			present.Disconnected(gone.Proxy, id)
		}
	}
	return now
}
