package xds

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"time"
	"weak"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/store"
)

const (
	sweepInterval = 10 * time.Minute
	// historyGrace is how long a deleted proxy keeps its history, since one that is restarted may be deleted in between.
	historyGrace = time.Hour
	// sharedGrace is how long replicas keep an unused resource, since the news that another uses it may be on its way.
	sharedGrace = 5 * time.Minute
	// minSweepBytes keeps a small archive from being swept at each change.
	minSweepBytes = 64 << 10
)

// garbage is what an archive knows of the records that nobody needs.
type garbage struct {
	// since has, by name, when a sweep first found each to be so.
	since map[string]time.Time
	// inUse is the bytes that the last sweep found in use, and added those of the resources written since.
	inUse, added int
}

// hasPiledUp ties the sweeps to the writes, so that they cost no more than those, and the archive stays in proportion to what is in use.
func (g *garbage) hasPiledUp() bool { return g.added > max(g.inUse, minSweepBytes) }

func (g *garbage) spare(name string) { delete(g.since, name) }

// sweep removes the records that have been unused for long enough. It reads a snapshot, so it holds up no writer of status.
func (a *archive) sweep(ctx context.Context, now time.Time) error {
	proxies, records, before := a.store.Snapshot(), a.store.Status().Snapshot(), a.garbage.since
	a.garbage = garbage{since: map[string]time.Time{}}
	var expired []string
	hasExpired := func(name string, grace time.Duration) bool {
		since, isKnown := before[name]
		if !isKnown {
			since = now
		}
		if a.garbage.since[name] = since; now.Sub(since) < grace {
			return false
		}
		expired = append(expired, name)
		return true
	}

	used := map[string]bool{}
	for name, record := range records.Records(historyRecordPrefix, "") {
		var stored storedHistory
		if (json.Unmarshal(record, &stored) != nil || proxies.Get(proxyOfRecord(name)) == nil) && hasExpired(name, historyGrace) {
			continue
		}
		a.garbage.inUse += len(record)
		for _, version := range stored.versions() {
			used[version] = true
		}
	}
	var grace time.Duration
	if a.isShared {
		grace = sharedGrace
	}
	for name, record := range records.Records(resourceRecordPrefix, "") {
		if used[name[len(resourceRecordPrefix):]] {
			a.garbage.inUse += len(record)
		} else {
			hasExpired(name, grace)
		}
	}

	a.mu.Lock()
	maps.DeleteFunc(a.decoded, func(_ string, resource weak.Pointer[envoy.Resource]) bool { return resource.Value() == nil })
	a.mu.Unlock()
	_, err := a.store.Status().Update(ctx, func(tx store.Tx) error {
		var revived map[string]bool
		if a.isShared && len(expired) > 0 {
			revived = usedSince(records, tx)
		}
		for _, name := range expired {
			if !revived[name] {
				tx.SetRecord(name, nil)
			}
			a.garbage.spare(name)
		}
		return nil
	})
	return err
}

// usedSince names the histories that another replica has written after a snapshot, and the resources in them.
func usedSince(snapshot, now store.Reader) map[string]bool {
	used := map[string]bool{}
	for name, record := range now.Records(historyRecordPrefix, "") {
		var stored storedHistory
		if bytes.Equal(record, snapshot.Record(name)) || json.Unmarshal(record, &stored) != nil {
			continue
		}
		used[name] = true
		for _, version := range stored.versions() {
			used[resourceRecordPrefix+version] = true
		}
	}
	return used
}
