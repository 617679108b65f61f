package kube

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/store"
)

const (
	// kubectl sends its objects one by one. Those that follow each other within lull are one change, which ends after longestChange.
	lull, longestChange = 200 * time.Millisecond, 5 * time.Second
	// refusalPatience is how soon a refusal is looked at again when nothing that it is known to depend on has changed.
	refusalPatience = 30 * time.Second
	queuedEvents    = 1000
)

// intake makes the store hold what the cluster says. One goroutine runs it.
type intake struct {
	*view
	// authored are the slots of custom resources and Secrets, and derived those of Services and Pods, which wait for no lull.
	authored, derived *backlog[slot]
	neighbours        *backlog[neighbourhood]
	verdicts          *verdicts
	events            chan *corev1.Event

	state store.Snapshot
	// held has the key of each slot that the cluster owns in the store.
	held                    map[slot]api.Key
	dueAuthored, dueDerived map[slot]bool
	dueNeighbours           map[neighbourhood]bool
	// refusals has, for each slot that is refused, whether it is authored.
	refusals map[slot]bool
	// told has what the last Event of each slot said.
	told map[slot]notice
	// The authored change under way began at began, and is written at writeAt.
	began, writeAt time.Time
}

func newIntake(v *view) *intake {
	return &intake{
		view: v, authored: newBacklog[slot](), derived: newBacklog[slot](), neighbours: newBacklog[neighbourhood](), verdicts: newVerdicts(),
		held: map[slot]api.Key{}, dueAuthored: map[slot]bool{}, dueDerived: map[slot]bool{}, dueNeighbours: map[neighbourhood]bool{},
		refusals: map[slot]bool{}, told: map[slot]notice{}, events: make(chan *corev1.Event, queuedEvents),
	}
}

func isOwned(r *api.Resource) bool { return r != nil && r.IsOwnedByKubernetes() }

func isDerived(r *api.Resource) bool { return isOwned(r) && r.Labels[api.ManagedByLabel] == deriver }

func (in *intake) run(ctx context.Context) {
	for err := in.begin(ctx); err != nil; err = in.begin(ctx) {
		if in.fail(ctx, "compare the cluster with the store", err); !loop.Rest(ctx, retryDelay) {
			return
		}
	}
	var reconsider <-chan time.Time
	for ctx.Err() == nil {
		if err := in.step(ctx); err != nil {
			in.fail(ctx, "store what the cluster says", err)
			loop.Rest(ctx, retryDelay)
			continue
		}
		in.refused.Set(float64(len(in.refusals)))
		if len(in.refusals) > 0 && reconsider == nil {
			reconsider = time.After(refusalPatience)
		}
		var due <-chan time.Time
		if len(in.dueAuthored) > 0 {
			due = time.After(time.Until(in.writeAt))
		}
		select {
		case <-ctx.Done():
		case <-in.state.Next():
		case <-in.derived.ready:
		case <-in.neighbours.ready:
		case <-due:
		case <-in.authored.ready:
			in.extendChange()
		case <-reconsider:
			reconsider = nil
			in.reconsider()
		}
	}
}

// begin marks every slot, so that the first step is of the whole cluster: no proxy is known before its policies are.
func (in *intake) begin(ctx context.Context) error {
	in.follow()
	for _, d := range in.kinds.custom {
		list := &objectList{}
		list.SetGroupVersionKind(groupVersion().WithKind(string(d.Type) + "List"))
		if err := in.cache.List(ctx, list); err != nil {
			return err
		}
		for i := range list.Items {
			if !list.Items[i].isCopy() {
				in.dueAuthored[slotFor(d.Type, &list.Items[i])] = true
			}
		}
	}
	var secrets corev1.SecretList
	if err := in.cache.List(ctx, &secrets); err != nil {
		return err
	}
	for i := range secrets.Items {
		if typ := secretTypeOf(&secrets.Items[i]); typ != "" {
			in.dueAuthored[slot{typ, secrets.Items[i].Name}] = true
		}
	}
	if in.isZone() {
		in.dueNeighbours[neighbourhood{namespace: corev1.NamespaceAll}] = true
	}
	return in.checkCluster(ctx, in.cache)
}

func (in *intake) extendChange() {
	now := time.Now()
	if len(in.dueAuthored) == 0 {
		in.began = now
	}
	in.authored.moveTo(in.dueAuthored)
	in.writeAt = now.Add(min(lull, time.Until(in.began.Add(longestChange))))
}

func (in *intake) reconsider() {
	for s, isAuthored := range in.refusals {
		if isAuthored {
			in.dueAuthored[s] = true
		} else {
			in.dueDerived[s] = true
		}
	}
}

// follow takes in what the store has changed, which an abort or the deletion of a mesh may have done.
func (in *intake) follow() {
	before := in.state
	in.state = in.Store.Snapshot()
	mayMend := false
	for old, current := range store.Diff(before, in.state, append(in.kinds.customTypes(), api.SecretType, api.GlobalSecretType, api.MeshPhaseType)...) {
		key := cmp.Or(current, old).Key
		mayMend = mayMend || slices.Contains([]api.Type{api.MeshType, api.SecretType, api.RolloutPlanType, api.MeshPhaseType}, key.Type)
		s := slotOf(key)
		if isOwned(current) {
			in.held[s] = key
		} else if in.held[s] == key {
			delete(in.held, s)
		}
		switch {
		case isDerived(current) && before != nil: // the zone's controllers keep its state
		case isDerived(current), isDerived(old):
			in.dueDerived[s] = true
		case (isOwned(current) || isOwned(old)) && (current == nil || current.Version > in.verdicts.get(s).revision):
			in.dueAuthored[s] = true
		}
	}
	if mayMend {
		in.reconsider()
	}
}

func (in *intake) step(ctx context.Context) error {
	in.follow()
	in.derived.moveTo(in.dueDerived)
	in.neighbours.moveTo(in.dueNeighbours)
	for n := range in.dueNeighbours {
		if err := in.mark(ctx, n, in.dueDerived); err != nil {
			return err
		}
		delete(in.dueNeighbours, n)
	}
	if len(in.dueAuthored) > 0 && !time.Now().Before(in.writeAt) {
		if err := in.write(ctx, in.dueAuthored); err != nil {
			return err
		}
	}
	return in.write(ctx, in.dueDerived)
}
