package xds

import (
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// wantedClusters returns the clusters of the config and those that may not go
// yet. A nil value keeps whatever the proxy has under that name.
func (m *machine) wantedClusters(from source, now time.Time) map[string]*envoy.Resource {
	maps.DeleteFunc(m.unusedSince, func(name string, _ time.Time) bool {
		return m.aim[cds][name] != nil || m.channels[cds].slots[name] == nil
	})
	if !m.channels[cds].holdsOthersThan(m.aim[cds]) {
		return m.aim[cds]
	}
	wanted := maps.Clone(m.aim[cds])
	var inUse func(string) bool
	for name, s := range m.channels[cds].slots {
		// No route can name a cluster that was never accepted.
		if wanted[name] != nil || s.accepted == nil && !s.inherited {
			continue
		}
		if inUse == nil {
			inUse = m.clustersInUse()
		}
		if m.hasLingered(name, inUse(name), now) {
			continue
		}
		if wanted[name] = s.accepted; s.accepted == nil && m.omissionDeletes {
			if wanted[name] = m.good.Get(envoy.Reference{Type: cds, Name: name}); wanted[name] == nil {
				wanted[name] = from.standIn(name)
			}
		}
	}
	return wanted
}

func (m *machine) hasLingered(cluster string, inUse bool, now time.Time) bool {
	if inUse {
		delete(m.unusedSince, cluster)
		return false
	}
	if m.unusedSince[cluster].IsZero() {
		m.unusedSince[cluster] = now
	}
	due := m.unusedSince[cluster].Add(m.linger)
	if now.Before(due) {
		m.wakeAt = earliest(m.wakeAt, due)
	}
	return !now.Before(due)
}

// clustersInUse tells which clusters the proxy may still send traffic to. A route or
// a filter counts for as long as it is subscribed, which covers listeners that drain.
func (m *machine) clustersInUse() func(cluster string) bool {
	everything := func(string) bool { return true }
	if m.staged == nil || !m.channels[lds].answered || m.rejected {
		return everything
	}
	named := map[string]bool{}
	for _, t := range []xdsType{lds, rds, ecds} {
		for _, s := range m.channels[t].slots {
			if s.inherited || t != lds && s.accepted == nil {
				return everything
			}
			for _, version := range append([]*envoy.Resource{s.accepted}, s.unsure...) {
				if version == nil {
					continue
				}
				// A response may be on its way that answers a subscription which is not yet here.
				if slices.ContainsFunc(version.Needs, func(need envoy.Reference) bool { return m.channels[need.Type].slots[need.Name] == nil }) {
					return everything
				}
				for _, cluster := range version.Clusters {
					named[cluster] = true
				}
			}
		}
	}
	return func(cluster string) bool { return named[cluster] || m.staged[cds][cluster] != nil }
}
