package replicas

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/internal/membership"
)

const (
	probeInterval = time.Second
	// probesToHandOver outlasts the moment in which one replica has found a restarted database before another.
	probesToHandOver = 2
)

var errHandedOver = errors.New("this replica is out of touch with its database while another is not; connect to that one")

// whereabouts is how to ask a replica whether it has the database, without the database.
type whereabouts struct {
	Instance string
	API      string
}

// HandingOver returns a task that ends the streams of zones and proxies while this replica is cut off
// from the database and another is not. If all are, the streams stay, since no other has more to give.
func (g *Group) HandingOver(instance string, api net.Addr, host string) Task {
	return func(ctx context.Context) error {
		if g == nil {
			return nil
		}
		encoded, err := encode(whereabouts{instance, g.reachable(api, host)})
		if err != nil {
			return err
		}
		posts := &topic[whereabouts]{group: g, name: "whereabouts"}
		g.store.Post(posts.name, encoded)
		var known []report[whereabouts]
		for sound := 0; ctx.Err() == nil; loop.Rest(ctx, probeInterval) {
			switch latest := posts.reports(); {
			case g.store.Trouble() == nil:
				known, sound = latest, 0
			case errors.Is(g.store.Trouble(), membership.ErrRewound):
				return nil // a replica that has the database serves older configuration
			case !slices.ContainsFunc(known, func(peer report[whereabouts]) bool { return peer.value.hasDatabase(ctx) }):
				sound = 0
			default:
				if sound++; sound == probesToHandOver {
					g.log.Warn("another replica has the database, so this one ends its streams")
				}
				if sound >= probesToHandOver {
					g.handedOver.Notify()
				}
			}
		}
		return nil
	}
}

// hasDatabase asks a public route and sends no credentials. A false answer could only make peers connect anew.
func (w whereabouts) hasDatabase(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeInterval)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+w.API+"/", nil)
	if err != nil {
		return false
	}
	// A bare transport follows no redirect and uses no proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	var index rest.Index
	return json.NewDecoder(io.LimitReader(response.Body, 4<<10)).Decode(&index) == nil && index.InstanceID == w.Instance && response.Header.Get(rest.StaleHeader) == ""
}

// untilHandover returns a context that ends with ctx, or when this replica hands its streams over.
func (g *Group) untilHandover(ctx context.Context) context.Context {
	ctx, end := context.WithCancelCause(ctx)
	handedOver := g.handedOver.Next()
	go func() {
		select {
		case <-ctx.Done():
		case <-handedOver:
		}
		end(errHandedOver)
	}()
	return ctx
}
