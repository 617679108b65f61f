package xds

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"
	"weak"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/store"
)

// The writing waits for a lull of archiveDelay, which keeps it out of the way of a change and merges a burst of them.
// It waits no longer than archivePatience. A replica waits only archiveDelay, since its proxies may move to another.
const archiveDelay, archivePatience = 200 * time.Millisecond, 5 * time.Second

// archive keeps each proxy's history across its restarts and the zone's. Another replica may
// have served a proxy last, so the store alone says what it holds. It is safe for concurrent use.
type archive struct {
	store    store.Store
	encoder  *envoy.Encoder
	log      *slog.Logger
	isShared bool
	changed  chan struct{}

	mu sync.Mutex
	// unsaved holds an entry until the store does.
	unsaved map[api.Key]*archived
	// decoded has, by version, the resources that were read. Proxies come back together, and share most.
	decoded map[string]weak.Pointer[envoy.Resource]

	// Only run touches it.
	garbage garbage
}

func newArchive(config Config, encoder *envoy.Encoder) *archive {
	return &archive{
		store: config.Store, encoder: encoder, log: config.Logger, isShared: config.IsReplica, changed: make(chan struct{}, 1),
		unsaved: map[api.Key]*archived{}, decoded: map[string]weak.Pointer[envoy.Resource]{},
	}
}

// get forgets what another version of Envoy rejected.
func (a *archive) get(key api.Key, envoyVersion string) (entry archived) {
	a.mu.Lock()
	unsaved, state := a.unsaved[key], a.store.Status().Snapshot()
	a.mu.Unlock()
	if unsaved != nil {
		entry = *unsaved
	} else if record := state.Record(historyRecord(key)); record != nil {
		var err error
		if entry, err = a.load(state, record); err != nil {
			a.log.Error("cannot read a proxy's last good configuration", "proxy", key, "error", err)
		}
	}
	if entry.envoy != envoyVersion {
		entry.setbacks = nil
	}
	return entry
}

func (a *archive) load(state store.Reader, record []byte) (archived, error) {
	var stored storedHistory
	if err := json.Unmarshal(record, &stored); err != nil {
		return archived{}, err
	}
	good := envoy.NewConfig()
	for t, version := range stored.versions() {
		if t >= typeCount {
			return archived{}, errors.New("it holds a type that this release does not serve")
		}
		resource, err := a.loadResource(state, t, version)
		if err != nil {
			return archived{}, err
		}
		good[t][resource.Name] = resource
	}
	return archived{history{good, stored.Setbacks}, stored.Envoy, stored.Workload}, nil
}

func (a *archive) loadResource(state store.Reader, t xdsType, version string) (*envoy.Resource, error) {
	a.mu.Lock()
	known := a.decoded[version].Value()
	a.mu.Unlock()
	if known != nil {
		return known, nil
	}
	resource, err := a.encoder.Decode(&anypb.Any{TypeUrl: t.URL(), Value: state.Record(resourceRecordPrefix + version)})
	if err != nil || resource.Version != version {
		return nil, errors.Join(errors.New("the "+t.String()+" resource "+version+" is damaged"), err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.decoded[resource.Version] = weak.Make(resource)
	return resource, nil
}

func (a *archive) put(key api.Key, entry archived) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unsaved[key] = &entry
	loop.Wake(a.changed)
}

// run writes what has changed until ctx ends, and then once more.
func (a *archive) run(ctx context.Context) {
	sweeps, lasting := time.NewTicker(sweepInterval), context.WithoutCancel(ctx)
	defer sweeps.Stop()
	for isLast := false; !isLast; {
		isDue := false
		select {
		case <-ctx.Done():
		case <-sweeps.C:
			isDue = true
		case <-a.changed:
			a.awaitLull(ctx)
		}
		isLast = ctx.Err() != nil
		err := a.flush(lasting)
		if err == nil && (isDue || a.garbage.hasPiledUp()) {
			err = a.sweep(lasting, time.Now())
		}
		if err != nil {
			a.log.Error("cannot store the proxies' last good configurations", "error", err)
		}
	}
}

func (a *archive) awaitLull(ctx context.Context) {
	for began := time.Now(); time.Since(began) < archivePatience; {
		if !loop.Rest(ctx, archiveDelay) || a.isShared {
			return
		}
		select {
		case <-a.changed:
		default:
			return
		}
	}
}

func (a *archive) flush(ctx context.Context) error {
	a.mu.Lock()
	batch := maps.Clone(a.unsaved)
	a.mu.Unlock()

	histories, resources := make(map[string][]byte, len(batch)), map[string]*envoy.Resource{}
	for key, entry := range batch {
		if histories[historyRecord(key)] = entry.record(); entry.good != nil {
			for _, resource := range entry.good.All() {
				resources[resource.Version] = resource
			}
		}
	}
	_, err := a.store.Status().Update(ctx, func(tx store.Tx) error {
		for name, record := range histories {
			tx.SetRecord(name, record)
		}
		for version, resource := range resources {
			name := resourceRecordPrefix + version
			if a.garbage.spare(name); tx.Record(name) == nil {
				tx.SetRecord(name, resource.Payload.GetValue())
				a.garbage.added += len(resource.Payload.GetValue())
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.unsaved, func(key api.Key, entry *archived) bool { return batch[key] == entry })
	return nil
}
