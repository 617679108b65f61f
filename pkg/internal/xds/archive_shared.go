package xds

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/store"
)

// sharedSweepInterval is short, because only a sweep frees a resource.
const sharedSweepInterval = 10 * time.Minute

// histories is an archive or a sharedArchive.
type histories interface {
	get(key api.Key, envoyVersion string) archived
	put(key api.Key, entry archived)
	run(ctx context.Context)
}

// sharedArchive is the archive of a zone with replicas. Any of them may have served a proxy
// last, so it keeps nothing in memory and counts no uses. It is safe for concurrent use.
type sharedArchive struct {
	store   store.Store
	encoder *envoy.Encoder
	log     *slog.Logger
	changed chan struct{}

	mu      sync.Mutex
	unsaved map[api.Key]archived
}

func newSharedArchive(s store.Store, encoder *envoy.Encoder, log *slog.Logger) *sharedArchive {
	return &sharedArchive{store: s, encoder: encoder, log: log, changed: make(chan struct{}, 1), unsaved: map[api.Key]archived{}}
}

func (a *sharedArchive) get(key api.Key, envoyVersion string) archived {
	a.mu.Lock()
	entry, isUnsaved := a.unsaved[key]
	state := a.store.Status().Snapshot()
	a.mu.Unlock()
	if !isUnsaved && state.Record(historyRecord(key)) != nil {
		var err error
		if entry, err = load(state, key, a.encoder, map[string]*envoy.Resource{}); err != nil {
			a.log.Error("cannot read a proxy's last good configuration", "proxy", key, "error", err)
		}
	}
	if entry.envoy != envoyVersion {
		entry.setbacks = nil
	}
	return entry
}

func (a *sharedArchive) put(key api.Key, entry archived) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unsaved[key] = entry
	loop.Wake(a.changed)
}

func (a *sharedArchive) run(ctx context.Context) {
	sweeps := time.NewTicker(sharedSweepInterval)
	defer sweeps.Stop()
	var unused map[string]bool
	for ctx.Err() == nil {
		change := a.save
		select {
		case <-ctx.Done():
		case <-sweeps.C:
			change = func(tx store.Tx) error { unused = a.sweep(tx, unused); return nil }
		case <-a.changed:
			loop.Rest(ctx, archiveDelay)
		}
		a.mu.Lock() // so that get finds an entry here or there
		if _, err := a.store.Status().Update(context.WithoutCancel(ctx), change); err != nil {
			a.log.Error("cannot store the proxies' last good configurations", "error", err)
		}
		a.mu.Unlock()
	}
}

func (a *sharedArchive) save(tx store.Tx) error {
	for key, entry := range a.unsaved {
		if tx.SetRecord(historyRecord(key), entry.record()); entry.good == nil {
			continue
		}
		for _, resource := range entry.good.All() {
			if name := resourceRecordPrefix + resource.Version; tx.Record(name) == nil {
				tx.SetRecord(name, resource.Payload.GetValue())
			}
		}
	}
	clear(a.unsaved)
	return nil
}

// sweep removes the records that were unused at the last sweep and still are, and returns those that are unused now.
func (a *sharedArchive) sweep(tx store.Tx, before map[string]bool) map[string]bool {
	state, unused := a.store.Snapshot(), map[string]bool{}
	for name := range tx.Records(resourceRecordPrefix, "") {
		unused[name] = true
	}
	for name, record := range tx.Records(historyRecordPrefix, "") {
		typ, rest, _ := strings.Cut(strings.TrimPrefix(name, historyRecordPrefix), "/")
		mesh, proxy, _ := strings.Cut(rest, "/")
		var stored storedHistory
		if json.Unmarshal(record, &stored) != nil || state.Get(api.Key{Type: api.Type(typ), Mesh: mesh, Name: proxy}) == nil {
			unused[name] = true
		}
		for _, e := range stored.editions() {
			delete(unused, resourceRecordPrefix+e.Version)
		}
	}
	for name := range unused {
		if before[name] {
			tx.SetRecord(name, nil)
		}
	}
	return unused
}
