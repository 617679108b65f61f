package kumadp

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
)

const retryDelay = time.Second

// Run ends the streams whose tokens have lapsed, and deletes what departed proxies carried, until ctx ends.
func (h *Host) Run(ctx context.Context) error {
	var before store.Snapshot
	for ctx.Err() == nil {
		state := h.Store.Snapshot()
		concerned, doubtful := h.review(before, state)
		for _, s := range concerned {
			_ = s.Err() // which checks it
		}
		var retry <-chan time.Time
		for _, proxy := range doubtful {
			if err := h.deleteIfAbandoned(ctx, proxy); err != nil && ctx.Err() == nil {
				h.Logger.Error("cannot delete a proxy that has gone; will try again", "proxy", proxy, "error", err)
				retry = time.After(retryDelay)
			}
		}
		before = state
		select {
		case <-ctx.Done():
		case <-state.Next():
		case <-h.wake:
		case <-retry:
		}
	}
	return nil
}

// review returns the sessions that the changes concern, and the proxies that may be due for deletion.
func (h *Host) review(before, state store.Snapshot) (concerned []*session, doubtful []api.Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for old, current := range store.Diff(before, state, api.DataplaneType, api.ZoneIngressType, api.ZoneEgressType, api.SecretType, api.GlobalSecretType) {
		concerned = slices.AppendSeq(concerned, maps.Keys(h.sessions[cmp.Or(current, old).Key]))
		if isAbandoned(current) {
			h.doubtful[current.Key] = true
		}
	}
	doubtful = slices.Collect(maps.Keys(h.doubtful))
	clear(h.doubtful)
	return concerned, doubtful
}

// isAbandoned leaves it to package presence to say who is lost, which a zone that restarts or is cut off says of nobody.
func isAbandoned(proxy *api.Resource) bool {
	return proxy != nil && proxy.Source.Peer == "" && proxy.Labels[api.CarriedLabel] != "" && proxy.Labels[api.PresenceLabel] == api.PresenceLost
}

func (h *Host) deleteIfAbandoned(ctx context.Context, proxy api.Key) error {
	if _, isProxy := api.ProxyKindOf(proxy.Type); !isProxy || !isAbandoned(h.Store.Snapshot().Get(proxy)) {
		return nil
	}
	h.deleting.Lock()
	defer h.deleting.Unlock()
	h.mu.Lock()
	isBack := len(h.sessions[proxy]) > 0
	h.mu.Unlock()
	if isBack {
		return nil
	}
	revision, results, err := h.Writer.Delete(ctx, proxy, writes.Options{Authorize: func(current *api.Resource) error {
		if !isAbandoned(current) {
			return errors.New("it was written meanwhile")
		}
		return nil
	}})
	if _, overtaken := errors.AsType[*writes.RefusedError](err); overtaken {
		return nil
	}
	if err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.doubtful[proxy] = true
		return err
	}
	h.Logger.Info("deleted the resource of a kuma-dp that has gone", "proxy", proxy)
	h.audit(ctx, auth.Actor{Name: "zone"}, results[0], revision)
	return nil
}
