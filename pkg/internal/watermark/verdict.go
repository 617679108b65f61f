package watermark

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

// dwell is how long an answer that is not final waits at least, so that a follower gets some ten a second.
const dwell = 100 * time.Millisecond

// verdict is where a change is in one zone.
type verdict struct {
	rest.ZoneProgress
	// mayPass marks a Held that ends by itself, or an Offline that is not yet to be believed.
	mayPass bool
}

func whole(zone string, state rest.State, reason string) verdict {
	return verdict{ZoneProgress: rest.ZoneProgress{Zone: zone, State: state, Reason: reason}}
}

func worse(a, b rest.State) rest.State {
	if severity(b) > severity(a) {
		return b
	}
	return a
}

// addBlockers adds the exceptions that lack a subject.
func (v *verdict) addBlockers(s *subject, exceptions []mux.Exception, lacks func(mux.Exception, api.Revision) bool, skipOffline bool) {
	listed := map[api.Key]bool{}
	for _, e := range exceptions { // worst first
		if listed[e.Key] && e.Name != "" || !s.isBlockedBy(e, func(through api.Revision) bool { return lacks(e, through) }) {
			continue
		}
		if listed[e.Key] = true; e.Type == api.MeshType {
			v.delay(fmt.Sprintf("mesh %s: %s", e.Name, e.Reason))
			continue
		}
		proxy := rest.ProxyProgress{Key: e.Key, Count: e.Count, State: e.State, At: e.At, Reason: e.Reason, Causes: e.Culprits, LeftOut: skipOffline && e.State == rest.Offline}
		if v.Behind = append(v.Behind, proxy); !proxy.LeftOut {
			v.State = worse(v.State, e.State)
		}
	}
}

func (v *verdict) delay(reason string) {
	v.State, v.Reason = worse(v.State, rest.Pending), reason
}

// addStarting holds back a proxy's resource until callers are sent to it. One whose Envoy is not running holds back nothing.
func (v *verdict) addStarting(r item, isConnected func() bool) {
	if _, isProxy := api.ProxyKindOf(r.Type); !isProxy || r.isDeleted || !isStarting(r.Resource) {
		return
	}
	if isConnected() {
		v.delay("callers are not yet sent to all ports of " + r.DisplayName())
	} else if v.Reason == "" {
		v.Reason = r.DisplayName() + " is not connected, and gets callers once it is"
	}
}

func isStarting(proxy *api.Resource) bool {
	for label, value := range proxy.Labels {
		if label == api.PresenceLabel && value == api.PresenceStarting || strings.HasPrefix(label, api.StartingPortLabelPrefix) {
			return true
		}
	}
	return false
}

func (v *verdict) countBehind() (count int) {
	for _, proxy := range v.Behind {
		count += max(proxy.Count, 1)
	}
	return count
}

func (v *verdict) count(acked, proxies int) {
	v.Proxies = &rest.ProxyCounts{Acked: acked, Unaffected: max(proxies-acked-v.countBehind(), 0)}
	if v.State == rest.Synced && acked == 0 && len(v.Behind) == 0 {
		v.State = rest.Unaffected
	}
}

// supersede keeps a zone done only if the change was live there before it was overwritten.
func (v *verdict) supersede(s *subject) {
	wasLive := !v.Live.IsZero() && v.Live.Before(s.supersededAt)
	if s.supersededBy != 0 && v.State.IsDone() && !wasLive {
		v.State, v.Live, v.Proxies, v.Acked = rest.Superseded, time.Time{}, nil, nil
	}
}

// sumUp judges a change by the zones that the query does not leave out.
func sumUp(s *subject, query rest.ProgressQuery, verdicts []verdict) (rest.Progress, error) {
	for _, zone := range query.Zones {
		if !slices.ContainsFunc(verdicts, func(v verdict) bool { return v.Zone == zone }) {
			return rest.Progress{}, notFound("there is no zone %.100q here", zone)
		}
	}
	slices.SortFunc(verdicts, func(a, b verdict) int {
		return cmp.Or(severity(b.State)-severity(a.State), cmp.Compare(a.Zone, b.Zone))
	})
	p := rest.Progress{Revision: s.revision, Stored: s.stored, Resources: s.keys, State: rest.Unaffected, SupersededBy: s.supersededBy, Rollout: s.rollout, Shared: s.shared, Zones: []rest.ZoneProgress{}}
	var isStuck, isMoving bool
	judged := 0
	for _, v := range verdicts {
		isAway := v.State == rest.Offline && len(v.Behind) == 0 && !v.mayPass
		v.LeftOut = len(query.Zones) > 0 && !slices.Contains(query.Zones, v.Zone) || query.SkipOffline && isAway
		if p.Zones = append(p.Zones, v.ZoneProgress); v.LeftOut {
			continue
		}
		judged++
		p.State = worse(p.State, v.State)
		isStuck = isStuck || v.State == rest.Rejected || v.State == rest.Pinned || v.State == rest.Held && !v.mayPass
		isMoving = isMoving || v.State == rest.Pending || v.State == rest.Offline || v.State == rest.Held
	}
	if judged == 0 && len(verdicts) > 0 {
		p.State, isMoving = rest.Offline, true // to skip all zones is not to have reached them
	}
	if s.supersededBy != 0 {
		p.State = worse(p.State, rest.Superseded)
	}
	p.Final = isStuck || !isMoving
	p.Digest = digest(p)
	return p, nil
}

func digest[T rest.Progress | rest.Matrix | []obstacles](answer T) string {
	encoded, _ := json.Marshal(answer) //nolint:errchkjson // texts, numbers and times always encode
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

// follower answers a query again whenever the answer may have changed.
type follower struct {
	store   store.Store
	changed func() <-chan struct{}
	// due is when it changes by itself, or zero.
	due time.Time
}

// follow calls look until that is final, or has a digest other than seen, or ctx ends.
// With seen, a final answer too must differ from it.
func (f follower) follow(ctx context.Context, seen string, look func(store.Snapshot) (digest string, isFinal bool, err error)) error {
	earliest := time.Now().Add(dwell)
	for {
		changed, state, began := f.changed(), f.store.Snapshot(), time.Now()
		current, isFinal, err := look(state)
		isNews := seen != "" && current != seen
		if err != nil || ctx.Err() != nil || isFinal && (seen == "" || isNews) || isNews && !began.Before(earliest) {
			return err
		}
		var due <-chan time.Time
		if isNews {
			due = time.After(time.Until(earliest))
		} else if began.Before(f.due) {
			due = time.After(time.Until(f.due))
		}
		progress.Pace(ctx, time.Since(began))
		select {
		case <-ctx.Done():
		case <-changed:
		case <-state.Next():
		case <-due:
		}
	}
}
