package watermark

import (
	"context"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/peerrecord"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/pin"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

const (
	// controllerPatience is how long an answer waits for the zone's controllers before it says pending.
	controllerPatience = time.Second
	listedAcks         = 100
)

// Progress says where one of the zone's revisions or resources is, once that is final or news, or when ctx ends.
func (z *Zone) Progress(ctx context.Context, query rest.ProgressQuery) (answer rest.Progress, err error) {
	if query.Seen != "" {
		z.awaitBulk(ctx, query.Revision)
	}
	err = follower{store: z.Store, changed: z.Changed}.follow(ctx, query.Seen, func(state store.Snapshot) (string, bool, error) {
		s, err := z.resolve(state, query)
		if err != nil {
			return "", false, err
		}
		v := whole(z.Name, rest.Synced, "")
		if !s.isGone() {
			view := z.view(ctx, s)
			v = z.judge(s, view, view.derived, query.SkipOffline)
			z.addTimeline(&v, s, view)
			// To ask for the revision of a pin is to ask where the pinned version is.
			v.addPins(slices.DeleteFunc(pin.List(state), func(p rest.Pin) bool { return !s.causes[p.Resource] || p.Revision == query.Revision }))
		}
		v.supersede(s)
		answer, err = sumUp(s, query, []verdict{v})
		return answer.Digest, answer.Final, err
	})
	return answer, err
}

func (z *Zone) resolve(state store.Snapshot, query rest.ProgressQuery) (*subject, error) {
	keys := slices.Clone(query.Resources)
	for i, key := range keys {
		keys[i] = pin.StoredKey(state, key)
	}
	s, err := resolve(state, z.Name, query.Revision, keys)
	if err != nil || !peerrecord.HasHeardFrom(state, reconcile.GlobalPeer) {
		return s, err
	}
	for _, r := range s.items {
		_, isPolicy := r.Spec.(api.Policy)
		isShared := state.Types().Get(r.Type).Flow.Has(api.FlowAcross) && (!isPolicy || r.Labels[api.PolicyRoleLabel] == api.RoleProducer)
		if isShared && r.Zone() == z.Name && reconcile.ZoneProvidedFilter(state, reconcile.Peer{Features: features.Supported()}, r.Resource) {
			s.shared = append(s.shared, r.Key)
		}
	}
	return s, nil
}

// awaitBulk waits a while for most proxies to have a revision. An answer that lists thousands costs a good part of what it takes to serve them.
func (z *Zone) awaitBulk(ctx context.Context, revision api.Revision) {
	const few, patience = 200, time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ctx.Err() == nil {
		changed, began, pending := z.Changed(), time.Now(), 0
		for _, proxy := range z.Proxies.Standing().Behind {
			if proxy.State == rest.Pending && proxy.Since <= revision {
				pending++
			}
		}
		if pending <= few {
			return
		}
		progress.Pace(ctx, time.Since(began))
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Matrix gives the state of many resources in the zone.
func (z *Zone) Matrix(ctx context.Context, query MatrixQuery) (matrix rest.Matrix, err error) {
	err = follower{store: z.Store, changed: z.Changed}.follow(ctx, query.Seen, func(state store.Snapshot) (string, bool, error) {
		view, pins := z.view(ctx, &subject{gate: state.Cursor().Revision}), pin.List(state)
		matrix = query.tabulate(state, z.Name, 1, func(s *subject) []verdict {
			gate := s.gate
			if len(s.derived) > 0 {
				gate = view.derived
			}
			v := z.judge(s, view, gate, false)
			v.addPins(s.pinsOn(pins))
			return []verdict{v}
		})
		return matrix.Digest, query.Seen == "", nil
	})
	return matrix, err
}

// view is the zone's proxies at a moment when its controllers had acted on a subject.
type view struct {
	state store.Snapshot
	// derived holds all that they have written because of it, if isDerived is set.
	derived    api.Revision
	isDerived  bool
	built      api.Revision
	exceptions []mux.Exception
}

// view reads in the order in which things follow from each other, so that no step falls between two readings.
func (z *Zone) view(ctx context.Context, s *subject) view {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), controllerPatience)
	defer cancel()
	derived, err := s.gate, error(nil)
	isPlain := len(s.items) > 0 && len(s.derived) == 0 && !s.isEverything
	if !isPlain {
		derived, err = z.Controllers.Await(ctx, derived)
	}
	state := z.Store.Snapshot()
	opening, doorsVersion := z.doors(state)
	if !isPlain && err == nil {
		derived, err = z.Controllers.Await(ctx, max(derived, doorsVersion, lastPhase(state, api.ZonePhaseName, s)))
	}
	standing := z.Proxies.Explain()
	exceptions := z.exceptions(standing, state, opening, 1, func(since api.Revision) api.Revision { return since - 1 })
	return view{state: state, derived: derived, isDerived: err == nil, built: standing.Through, exceptions: exceptions}
}

func (z *Zone) judge(s *subject, at view, gate api.Revision, skipOffline bool) verdict {
	v := whole(z.Name, rest.Synced, "")
	if !at.isDerived || at.built < gate {
		v.delay("the zone has not yet worked out what follows from it")
		return v
	}
	v.addBlockers(s, at.exceptions, func(_ mux.Exception, through api.Revision) bool { return through < gate }, skipOffline)
	for _, r := range s.items {
		if r.Source.Peer == "" {
			v.addStarting(r, func() bool { _, isConnected := z.Proxies.Proxy(r.Key); return isConnected })
		}
	}
	return v
}

func (z *Zone) addTimeline(v *verdict, s *subject, at view) {
	// What follows a later write of a user is not counted for this one.
	through := at.derived
	for change := range history.Changes(at.state, through+1) {
		if change.Revision <= s.revision {
			break
		}
		through = change.Revision - 1
	}
	tally, isKnown := z.Proxies.Tally(s.revision, through)
	if v.Stored = tally.Began; !s.stored.IsZero() {
		v.Stored = s.stored
	}
	if !isKnown {
		return
	}
	acked, isBehind := 0, make(map[api.Key]bool, len(v.Behind))
	for _, proxy := range v.Behind {
		isBehind[proxy.Key] = true
	}
	for _, ack := range tally.Acks {
		if isBehind[ack.Key] {
			continue
		}
		if acked++; acked <= listedAcks {
			v.Acked = append(v.Acked, rest.ProxyProgress{Key: ack.Key, State: rest.Synced, At: ack.At})
		}
	}
	if v.count(acked, tally.Proxies); v.State.IsDone() && len(v.Behind) == 0 {
		if v.Live = v.Stored; acked > 0 {
			v.Live = v.Acked[0].At
		}
	}
}
