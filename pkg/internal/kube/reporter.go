package kube

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/watermark"
)

// Rounds come at most so often while a change is under way, and while none is.
const busyPace, calmPace = 50 * time.Millisecond, time.Second

// sweepInterval is how seldom a round looks at all in any case: which zones are sent a resource can also change with other resources.
const sweepInterval = time.Minute

// reporter writes the conditions of custom resources. One goroutine runs it.
//
// A round looks at those that have changed or have yet to settle, and at all when the obstacles have changed.
type reporter struct {
	*view
	verdicts *verdicts
	copies   *copies
	// edited also has the reporter's own writes, and those of a former leader.
	edited *backlog[spot]

	due, settled map[spot]bool
	obstacles    string
	swept        time.Time
}

func newReporter(v *view, from *verdicts) *reporter {
	return &reporter{view: v, verdicts: from, copies: newCopies(v.Cluster), edited: newBacklog[spot](), due: map[spot]bool{}, settled: map[spot]bool{}}
}

func (r *reporter) run(ctx context.Context) {
	for ctx.Err() == nil {
		links, proxies := r.Role.Changed()
		stored, began := r.Store.Snapshot().Next(), time.Now()
		r.markDue()
		isBusy, err := r.reportDue(ctx)
		pace, again := calmPace, (<-chan time.Time)(nil)
		if err != nil {
			r.fail(ctx, "write conditions", err)
			again = time.After(retryDelay)
		} else if isBusy {
			// A zone's controllers do not say when they are done.
			pace, again = busyPace, time.After(calmPace)
		}
		select {
		case <-ctx.Done():
		case <-r.verdicts.changed.ready:
			continue
		case <-time.After(max(pace, min(4*time.Since(began), calmPace))):
		}
		select {
		case <-ctx.Done():
		case <-r.verdicts.changed.ready:
		case <-r.edited.ready:
		case <-stored:
		case <-links:
		case <-proxies:
		case <-again:
		}
	}
}

func (r *reporter) markDue() {
	judged := map[slot]bool{}
	r.verdicts.changed.moveTo(judged)
	for s := range judged {
		r.due[spot{s.typ, s.place(r.types.Get(s.typ))}] = true
	}
	r.edited.moveTo(r.due)
	r.copies.follow(r.due)
	if obstacles := r.Role.Tracker().Obstacles(); obstacles != r.obstacles || time.Since(r.swept) > sweepInterval {
		maps.Copy(r.due, r.settled)
		r.obstacles, r.swept = obstacles, time.Now()
	}
}

// subject is an object to report on: an authored one with its verdict, or else a copy.
type subject struct {
	at      spot
	verdict verdict
	copied  *api.Resource
}

// reportDue takes the verdicts before the states, so that no state is of a version before its verdict's.
func (r *reporter) reportDue(ctx context.Context) (isBusy bool, err error) {
	var calls round
	asked := map[api.Key]subject{}
	for at := range r.due {
		delete(r.settled, at)
		switch v, copied := r.verdicts.get(at.slot()), r.copies.at(at); {
		case v.refusal != "":
			if _, err := r.report(ctx, subject{at: at, verdict: v}, rest.MatrixRow{}); !calls.goesOn(err) {
				return false, err
			} else if err == nil {
				delete(r.due, at)
			}
		case v != verdict{}:
			asked[v.key] = subject{at: at, verdict: v}
		case isReported(copied):
			asked[copied.Key] = subject{at: at, copied: copied}
		default:
			delete(r.due, at)
		}
	}
	if len(asked) == 0 {
		return false, calls.failure
	}
	matrix, err := r.Role.Tracker().Matrix(ctx, watermark.MatrixQuery{Limit: math.MaxInt, Keys: slices.Collect(maps.Keys(asked))})
	if err != nil {
		return false, err
	}
	for _, row := range matrix.Rows {
		s := asked[row.Key]
		isBusy = isBusy || row.State == rest.Pending
		// An abort or the global has replaced it, and a later round knows of that.
		if s.copied == nil && row.Revision > s.verdict.revision || s.copied != nil && row.Revision > r.copies.state.Cursor().Revision {
			continue
		}
		if isLive, err := r.report(ctx, s, row); !calls.goesOn(err) {
			break
		} else if err == nil && isSettled(row, isLive) {
			delete(r.due, s.at)
			r.settled[s.at] = true
		}
	}
	return isBusy, calls.failure
}

// isSettled is true if only a write, or a change of the obstacles, can alter the conditions.
func isSettled(row rest.MatrixRow, isLive bool) bool {
	for state := range row.Counts {
		if state != rest.Unknown && (state != rest.Offline || !isLive) {
			return false
		}
	}
	return true
}

// isReported leaves out the copies of services and ingresses, which change all the time.
func isReported(copied *api.Resource) bool {
	return copied != nil && copied.Source.Peer != "" && copied.Type != api.MeshServiceType && copied.Type != api.ZoneIngressType
}

type statusPatch struct {
	Metadata struct {
		// ResourceVersion makes the patch fail on an object that has changed since, also by the hand of a newer leader.
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Status objectStatus `json:"status"`
}

// report does nothing while the object is not the one that the subject means. The edit that makes it so is to come.
func (r *reporter) report(ctx context.Context, s subject, row rest.MatrixRow) (isLive bool, err error) {
	o, v := newObject(s.at.typ), s.verdict
	if found, err := lookUp(ctx, r.cache, s.at.ObjectKey, o); !found {
		return false, err
	}
	if s.copied != nil && o.isCopy() && o.Annotations[versionAnnotation] == versionOf(s.copied) {
		v = verdict{uid: o.UID, generation: o.Generation}
	}
	if o.UID != v.uid || o.Generation != v.generation {
		return false, nil
	}
	var patch statusPatch
	patch.Metadata.ResourceVersion, patch.Status = o.ResourceVersion, statusOf(o.Status, v, row, func() string { return r.explain(ctx, row) })
	isLive = meta.IsStatusConditionTrue(patch.Status.Conditions, liveCondition)
	if equality.Semantic.DeepEqual(patch.Status, o.Status) {
		return isLive, nil
	}
	text, err := json.Marshal(patch)
	if err != nil {
		return false, err
	}
	target := newObject(s.at.typ)
	target.Name, target.Namespace = o.Name, o.Namespace
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err = r.client.Status().Patch(ctx, target, client.RawPatch(types.MergePatchType, text)); apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return false, nil
	}
	return isLive, err
}

// explain names the worst zone and proxy, with Envoy's own text.
func (r *reporter) explain(ctx context.Context, row rest.MatrixRow) string {
	now, cancel := context.WithCancel(ctx)
	cancel() // the answer is not to wait
	progress, err := r.Role.Tracker().Progress(now, rest.ProgressQuery{Resources: []api.Key{row.Key}})
	if err != nil || len(progress.Zones) == 0 {
		return ""
	}
	return describe(progress.Zones[0], row.Counts[row.State])
}
