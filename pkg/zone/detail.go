package zone

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/inspect"
)

// detailTimeout is short, because a proxy that hangs is just what a detail is asked for.
const detailTimeout = 5 * time.Second

// detail answers a query that has a question with a rest.ProxyDetail.
func (z *zone) detail(ctx context.Context, query mux.AdminQuery) ([]byte, error) {
	var question inspect.Question
	if err := json.Unmarshal(query.Question, &question); err != nil {
		return nil, fmt.Errorf("the question cannot be read: %w", err)
	}
	state := z.Store.Snapshot()
	stored := state.Get(query.Proxy)
	if stored == nil || stored.Source.Peer != "" {
		return nil, fmt.Errorf("%.600s is no proxy of this zone", query.Proxy)
	}
	ctx, cancel := context.WithTimeout(ctx, detailTimeout)
	defer cancel()
	seen := inspect.Evidence{Proxy: z.offline(stored)}
	// What was acknowledged before the dump is in the dump.
	if status, connected := z.proxies.Proxy(query.Proxy); connected {
		seen.Proxy, seen.RejectedType, seen.Rejection = z.describe(status), status.RejectedType, status.Rejection
		if seen.Proxy.State == rest.Synced && z.proxies.Acknowledged(query.Proxy) < state.Cursor().Revision {
			seen.Proxy.State = rest.Pending
		}
	}
	if seen.Dump, seen.Unread = z.AdminOutput(ctx, mux.AdminQuery{Proxy: query.Proxy, Output: mux.ConfigDump, IncludeEndpoints: true}); seen.Unread == nil {
		seen.Stats, seen.Unread = z.AdminOutput(ctx, mux.AdminQuery{Proxy: query.Proxy, Output: mux.Stats})
	}
	return json.Marshal(inspect.Detail(state, query.Proxy, question, seen))
}
