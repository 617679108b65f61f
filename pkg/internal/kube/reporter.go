package kube

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/watermark"
)

// A round looks at every custom resource. It comes at most so often while one is under way, and while none is.
const busyPace, calmPace = 50 * time.Millisecond, time.Second

// reporter writes the conditions of custom resources. One goroutine runs it.
type reporter struct {
	*view
	verdicts *verdicts
	// edited has a value when an object has changed, as it does by the reporter's own writes.
	edited chan struct{}
}

func newReporter(v *view, from *verdicts) *reporter {
	return &reporter{view: v, verdicts: from, edited: make(chan struct{}, 1)}
}

func (r *reporter) subscribe(ctx context.Context) error {
	var failures []error
	for _, d := range r.kinds.custom {
		failures = append(failures, watch(ctx, r.view, newObject(d.Type), func(_, _ *object) { loop.Wake(r.edited) }))
	}
	return errors.Join(failures...)
}

func (r *reporter) run(ctx context.Context) {
	for ctx.Err() == nil {
		links, proxies := r.Role.Changed()
		stored, began := r.Store.Snapshot().Next(), time.Now()
		isBusy, err := r.reportAll(ctx)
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
		case <-r.verdicts.changed:
			continue
		case <-time.After(max(pace, min(4*time.Since(began), calmPace))):
		}
		select {
		case <-ctx.Done():
		case <-r.verdicts.changed:
		case <-r.edited:
		case <-stored:
		case <-links:
		case <-proxies:
		case <-again:
		}
	}
}

// reportAll takes the verdicts before the states, so that no state is of a version before its verdict's.
func (r *reporter) reportAll(ctx context.Context) (isBusy bool, err error) {
	judged, state := r.verdicts.all(), r.Store.Snapshot()
	matrix, err := r.Role.Tracker().Matrix(ctx, watermark.MatrixQuery{Limit: math.MaxInt, Types: r.kinds.customTypes(), Takes: func(stored *api.Resource) bool {
		return judged[slotOf(stored.Key)].key == stored.Key || r.isReportedCopy(stored)
	}})
	if err != nil {
		return false, err
	}
	var calls round
	for s, v := range judged {
		if v.refusal != "" && !calls.goesOn(r.reportOwn(ctx, s, v, rest.MatrixRow{})) {
			return false, calls.failure
		}
	}
	for _, row := range matrix.Rows {
		isBusy = isBusy || row.State == rest.Pending
		var err error
		switch v, stored := judged[slotOf(row.Key)], state.Get(row.Key); {
		case v.key == row.Key && row.Revision <= v.revision: // or else an abort has replaced it, and a verdict follows
			err = r.reportOwn(ctx, slotOf(row.Key), v, row)
		case stored != nil && r.isReportedCopy(stored) && row.Revision <= state.Cursor().Revision:
			err = r.reportCopy(ctx, stored, row)
		}
		if !calls.goesOn(err) {
			break
		}
	}
	return isBusy, calls.failure
}

// isReportedCopy leaves out the services and ingresses of other zones, which change all the time.
func (r *reporter) isReportedCopy(stored *api.Resource) bool {
	return stored.Source.Peer != "" && stored.Type != api.MeshServiceType && stored.Type != api.ZoneIngressType && r.isShown(stored)
}

func (r *reporter) reportOwn(ctx context.Context, s slot, v verdict, row rest.MatrixRow) error {
	o := newObject(s.typ)
	if found, err := lookUp(ctx, r.cache, s.place(r.types.Get(s.typ)), o); !found || o.UID != v.uid || o.Generation != v.generation {
		return err
	}
	return r.report(ctx, s.typ, o, v, row)
}

func (r *reporter) reportCopy(ctx context.Context, stored *api.Resource, row rest.MatrixRow) error {
	o := newObject(stored.Type)
	if found, err := lookUp(ctx, r.cache, r.placeOfCopy(stored), o); !found || !o.isCopy() || o.Annotations[versionAnnotation] != versionOf(stored) {
		return err
	}
	return r.report(ctx, stored.Type, o, verdict{generation: o.Generation}, row)
}

type statusPatch struct {
	Metadata struct {
		// UID makes the patch fail on another object of the same name.
		UID types.UID `json:"uid"`
	} `json:"metadata"`
	Status objectStatus `json:"status"`
}

func (r *reporter) report(ctx context.Context, typ api.Type, o *object, v verdict, row rest.MatrixRow) error {
	var patch statusPatch
	patch.Metadata.UID, patch.Status = o.UID, statusOf(o.Status, v, row, func() string { return r.explain(ctx, row) })
	if equality.Semantic.DeepEqual(patch.Status, o.Status) {
		return nil
	}
	text, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	target := newObject(typ)
	target.Name, target.Namespace = o.Name, o.Namespace
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err = r.client.Status().Patch(ctx, target, client.RawPatch(types.MergePatchType, text)); apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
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
