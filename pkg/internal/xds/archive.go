package xds

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/store"
)

// The records of the archive: the list of proxies, the history of each, and each distinct resource once.
const (
	proxiesRecord        = "xds/proxies"
	historyRecordPrefix  = "xds/history/"
	resourceRecordPrefix = "xds/resource/"
)

const (
	// The writing waits for a lull of archiveDelay, but no longer than archivePatience. That keeps it out of the way of a change, and merges a burst of them.
	archiveDelay, archivePatience = 200 * time.Millisecond, 5 * time.Second
	// A deleted proxy keeps its history for one or two sweeps, since one that is restarted may be deleted in between.
	sweepInterval = time.Hour
)

// storedHistory is the record of one history.
type storedHistory struct {
	// Versions has, by type, those of the good config with nothing between them. An older record has Good in its place.
	Versions []string  `json:"versions,omitempty"`
	Good     []edition `json:"good,omitempty"`
	Setbacks []setback `json:"setbacks,omitempty"`
	Envoy    string    `json:"envoy"`
	Workload workload  `json:"workload"`
}

// editions reads either form. Those of Versions have no names.
func (h storedHistory) editions() []edition {
	all := slices.Clip(h.Good)
	for t, versions := range h.Versions {
		for version := range slices.Chunk([]byte(versions), envoy.VersionLength) {
			all = append(all, edition{envoy.Reference{Type: xdsType(t)}, string(version)})
		}
	}
	return all
}

type archived struct {
	history
	// envoy is the version that gave the verdicts.
	envoy string
	// workload is whose history it is.
	workload workload
}

// record is nil for an entry without a config.
func (e archived) record() []byte {
	if e.good == nil {
		return nil
	}
	stored := storedHistory{Setbacks: e.setbacks, Envoy: e.envoy, Workload: e.workload}
	for _, resources := range e.good {
		versions := make([]string, 0, len(resources))
		for _, resource := range resources {
			versions = append(versions, resource.Version)
		}
		slices.Sort(versions)
		stored.Versions = append(stored.Versions, strings.Join(versions, ""))
	}
	record, _ := json.Marshal(stored) //nolint:errchkjson // strings and numbers always encode
	return record
}

// archive keeps each proxy's history across its restarts and the zone's. It is safe for concurrent use.
type archive struct {
	store   store.Store
	log     *slog.Logger
	changed chan struct{}

	mu      sync.Mutex
	entries map[api.Key]archived
	dirty   map[api.Key]bool

	// Only run touches these. uses counts the written configs that hold each version.
	written map[api.Key]*envoy.Config
	uses    map[string]int
	orphans map[api.Key]bool
	// unsaved holds records until a write succeeds, since written and uses already count on them.
	unsaved map[string][]byte
}

func historyRecord(key api.Key) string {
	return historyRecordPrefix + string(key.Type) + "/" + key.Mesh + "/" + key.Name
}

func openArchive(s store.Store, encoder *envoy.Encoder, log *slog.Logger) *archive {
	a := &archive{
		store: s, log: log, changed: make(chan struct{}, 1), unsaved: map[string][]byte{},
		entries: map[api.Key]archived{}, dirty: map[api.Key]bool{}, written: map[api.Key]*envoy.Config{}, uses: map[string]int{},
	}
	var keys []api.Key
	state, decoded := s.Status().Snapshot(), map[string]*envoy.Resource{}
	if list := state.Record(proxiesRecord); list != nil {
		if err := json.Unmarshal(list, &keys); err != nil {
			log.Error("cannot read the proxies' last good configurations", "error", err)
		}
	}
	for _, key := range keys {
		entry, err := load(state, key, encoder, decoded)
		if err != nil {
			log.Error("cannot read a proxy's last good configuration", "proxy", key, "error", err)
			continue
		}
		a.entries[key], a.written[key] = entry, entry.good
		for _, resource := range entry.good.All() {
			a.uses[resource.Version]++
		}
	}
	return a
}

func load(state store.Reader, key api.Key, encoder *envoy.Encoder, decoded map[string]*envoy.Resource) (archived, error) {
	var stored storedHistory
	if err := json.Unmarshal(state.Record(historyRecord(key)), &stored); err != nil {
		return archived{}, err
	}
	good := envoy.NewConfig()
	for _, e := range stored.editions() {
		if decoded[e.Version] == nil {
			if e.Type < 0 || e.Type >= typeCount {
				return archived{}, errors.New("it holds a type that this release does not serve")
			}
			resource, err := encoder.Decode(&anypb.Any{TypeUrl: e.Type.URL(), Value: state.Record(resourceRecordPrefix + e.Version)})
			if err != nil || resource.Version != e.Version {
				return archived{}, errors.Join(errors.New("the "+e.Type.String()+" resource "+e.Version+" is damaged"), err)
			}
			decoded[e.Version] = resource
		}
		good[e.Type][decoded[e.Version].Name] = decoded[e.Version]
	}
	return archived{history{good, stored.Setbacks}, stored.Envoy, stored.Workload}, nil
}

// get forgets what another version of Envoy rejected.
func (a *archive) get(key api.Key, envoyVersion string) archived {
	a.mu.Lock()
	defer a.mu.Unlock()
	entry := a.entries[key]
	if entry.envoy != envoyVersion {
		entry.setbacks = nil
	}
	return entry
}

func (a *archive) put(key api.Key, entry archived) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.entries[key], a.dirty[key] = entry, true
	loop.Wake(a.changed)
}

// run writes what has changed until ctx ends, and then once more.
func (a *archive) run(ctx context.Context) {
	sweeps := time.NewTicker(sweepInterval)
	defer sweeps.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-sweeps.C:
			a.sweep()
		case <-a.changed:
			a.awaitLull(ctx)
		}
		if err := a.flush(context.WithoutCancel(ctx)); err != nil {
			a.log.Error("cannot store the proxies' last good configurations", "error", err)
		}
	}
}

func (a *archive) awaitLull(ctx context.Context) {
	for began := time.Now(); time.Since(began) < archivePatience; {
		if !loop.Rest(ctx, archiveDelay) {
			return
		}
		select {
		case <-a.changed:
		default:
			return
		}
	}
}

func (a *archive) sweep() {
	a.mu.Lock()
	defer a.mu.Unlock()
	state, orphans := a.store.Snapshot(), map[api.Key]bool{}
	for key := range a.entries {
		if orphans[key] = state.Get(key) == nil; orphans[key] && a.orphans[key] {
			delete(a.entries, key)
			a.dirty[key] = true
		}
	}
	a.orphans = orphans
}

func (a *archive) flush(ctx context.Context) error {
	a.mu.Lock()
	batch := map[api.Key]archived{}
	for key := range a.dirty {
		batch[key] = a.entries[key]
	}
	clear(a.dirty)
	a.mu.Unlock()

	records, members := a.unsaved, false
	for key, entry := range batch {
		members = members || (entry.good == nil) != (a.written[key] == nil)
		a.replace(key, entry, records)
	}
	if members {
		records[proxiesRecord], _ = json.Marshal(slices.SortedFunc(maps.Keys(a.written), api.Key.Compare)) //nolint:errchkjson // strings always encode
	}
	_, err := a.store.Status().Update(ctx, func(tx store.Tx) error {
		for name, value := range records {
			tx.SetRecord(name, value)
		}
		return nil
	})
	if err == nil {
		a.unsaved = map[string][]byte{}
	}
	return err
}

// replace adds to records what it takes to store one entry, or to delete it if it has no config.
func (a *archive) replace(key api.Key, entry archived, records map[string][]byte) {
	old := a.written[key]
	delete(a.written, key)
	if records[historyRecord(key)] = entry.record(); entry.good != nil {
		for _, resource := range entry.good.All() {
			if a.uses[resource.Version]++; a.uses[resource.Version] == 1 {
				records[resourceRecordPrefix+resource.Version] = resource.Payload.GetValue()
			}
		}
		a.written[key] = entry.good
	}
	if old == nil {
		return
	}
	for _, resource := range old.All() {
		if a.uses[resource.Version]--; a.uses[resource.Version] == 0 {
			delete(a.uses, resource.Version)
			records[resourceRecordPrefix+resource.Version] = nil
		}
	}
}
