package replicas

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/internal/membership"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

const (
	// holderPrefix begins the record that names a zone's newest link. No other may write what the zone sends.
	holderPrefix = "link/"
	// consent is in that record from an adoption until the zone's next link.
	consent = "adopted"
	// postedBatches is how much of a link's timeline the other replicas see.
	postedBatches = 16
)

var errSuperseded = errors.New("the zone has connected to another replica, or has been adopted")

// Links is the links of all replicas of a global. It is safe for concurrent use.
type Links struct {
	*mux.Server
	group   *Group
	posts   topic[[]mux.Status]
	changed broadcast.Signal

	mu sync.Mutex
	// held names each zone's last link to this replica.
	held map[string]string
}

// NewLinks returns a server that is not yet listening.
func NewLinks(group *Group, config mux.ServerConfig) *Links {
	l := &Links{group: group, posts: topic[[]mux.Status]{group: group, name: "links"}, held: map[string]string{}}
	if group != nil {
		config = l.fenced(config)
	}
	l.Server = mux.NewServer(config)
	return l
}

func (l *Links) fenced(plain mux.ServerConfig) mux.ServerConfig {
	config := plain
	config.Authenticate = func(ctx context.Context, zone string) (context.Context, error) {
		if ctx = l.group.untilHandover(ctx); plain.Authenticate == nil {
			return ctx, nil
		}
		_ = l.group.confirm(ctx) // the token may be new; without the database no link begins anyway
		return plain.Authenticate(ctx, zone)
	}
	config.OnConnect = func(ctx context.Context, link string, status mux.Status) error {
		if err := l.claim(ctx, status.Peer, link); err != nil {
			return fmt.Errorf("this global may be behind the others, so it takes no zone: %w", err)
		}
		return plain.OnConnect(ctx, link, status)
	}
	config.Callback = func(ctx context.Context, batch reconcile.Batch) error {
		l.mu.Lock()
		link := l.held[batch.Peer.Name]
		l.mu.Unlock()
		return plain.Callback(membership.OnlyIf(ctx, func(tx store.Tx) error {
			if Holder(tx, batch.Peer.Name) != link {
				return errSuperseded
			}
			return nil
		}), batch)
	}
	return config
}

// Holder returns the id of a zone's newest link to any replica.
func Holder(state store.Reader, zone string) string { return string(state.Record(holderPrefix + zone)) }

// claim is a write, so it also brings this replica up to all that the zone can have seen.
func (l *Links) claim(ctx context.Context, zone, link string) error {
	var isAdopted bool
	if _, err := l.group.store.Update(ctx, func(tx store.Tx) error {
		isAdopted = Holder(tx, zone) == consent
		tx.SetRecord(holderPrefix+zone, []byte(link))
		return nil
	}); err != nil {
		return err
	}
	if isAdopted {
		l.Consent(zone, link)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[zone] = link
	return nil
}

// Serve serves zones on listener until ctx ends.
func (l *Links) Serve(ctx context.Context, listener net.Listener) error {
	if l.group == nil {
		return l.Server.Serve(ctx, listener)
	}
	return all(
		func(ctx context.Context) error { return l.Server.Serve(ctx, listener) },
		forwarding(&l.changed, l.Server.Changed, l.group.store.Changed),
		l.posts.publishing(l.Server.Changed, l.compose),
		l.group.AfterCommits(l.dropSuperseded),
		l.group.answering(func(ctx context.Context, q question) ([]byte, error) {
			return l.Server.QueryAdmin(ctx, q.Zone, q.Admin)
		}),
	)(ctx)
}

func (l *Links) compose() *[]mux.Status {
	statuses := l.Zones()
	for i := range statuses {
		s := &statuses[i]
		s.Deliveries, s.Tallies = s.Deliveries[max(len(s.Deliveries)-postedBatches, 0):], s.Tallies[max(len(s.Tallies)-postedBatches, 0):]
	}
	return &statuses
}

func (l *Links) dropSuperseded() {
	l.mu.Lock()
	held := maps.Clone(l.held)
	l.mu.Unlock()
	state := l.group.store.Snapshot() // no older than any of those claims
	for zone, link := range held {
		holder := Holder(state, zone)
		if holder != link {
			l.Drop(zone, link, errSuperseded)
		}
		if holder == "" && state.Get(api.Key{Type: api.ZoneType, Name: zone}) == nil {
			l.Server.Forget(zone)
		}
	}
}

// Changed returns a channel that is closed when the status of a zone may have changed.
func (l *Links) Changed() <-chan struct{} {
	if l.group == nil {
		return l.Server.Changed()
	}
	return l.changed.Next()
}

// Zone returns the status of a zone's link to whichever replica.
func (l *Links) Zone(name string) (mux.Status, bool) {
	if l.group == nil {
		return l.Server.Zone(name)
	}
	status, _, seen := l.locate(name)
	return status, seen
}

// locate returns the seat 0 for this replica.
func (l *Links) locate(zone string) (best mux.Status, seat int64, seen bool) {
	best, seen = l.Server.Zone(zone)
	for _, posted := range l.posts.reports() {
		i, found := slices.BinarySearchFunc(*posted.value, zone, func(s mux.Status, zone string) int { return strings.Compare(s.Peer, zone) })
		if !found {
			continue
		}
		if other := (*posted.value)[i]; !seen || other.Connected && !best.Connected || other.Connected == best.Connected && other.Since.After(best.Since) {
			best, seat, seen = other, posted.seat, true
		}
	}
	return best, seat, seen
}

// QueryAdmin fetches output of a proxy's admin port through its zone, and the replica that holds that.
func (l *Links) QueryAdmin(ctx context.Context, zone string, query mux.AdminQuery) ([]byte, error) {
	if l.group != nil {
		if status, seat, _ := l.locate(zone); status.Connected && seat != 0 {
			return l.group.ask(ctx, seat, question{Zone: zone, Admin: query})
		}
	}
	return l.Server.QueryAdmin(ctx, zone, query)
}

// Adopt restarts the link of a connected zone. The next, to whichever replica, carries the operator's consent.
func (l *Links) Adopt(zone string) error {
	if l.group == nil {
		return l.Server.Adopt(zone)
	}
	if status, _ := l.Zone(zone); !status.Connected {
		return fmt.Errorf("zone %s is not connected", zone)
	}
	return l.setHolder(context.Background(), zone, []byte(consent))
}

// Forget drops the status of a zone that has been deleted.
func (l *Links) Forget(ctx context.Context, zone string) error {
	if l.Server.Forget(zone); l.group == nil {
		return nil
	}
	return l.setHolder(ctx, zone, nil)
}

func (l *Links) setHolder(ctx context.Context, zone string, holder []byte) error {
	_, err := l.group.store.Update(ctx, func(tx store.Tx) error { tx.SetRecord(holderPrefix+zone, holder); return nil })
	return err
}
