package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
)

// change brings one slot to its intent.
type change struct {
	slot
	intent
	// outgoing is a resource that goes, or that moves to another mesh. It is zero if there is none.
	outgoing api.Key
	// revision holds the result, and abortedIn is the rollout for which it was refused.
	revision, abortedIn api.Revision
}

func (c *change) annotation(key string) string {
	if c.source == nil {
		return ""
	}
	return c.source.GetAnnotations()[key]
}

func writeOptions(request rollout.Request) writes.Options {
	request.IsIncidental = true
	return writes.Options{FromCluster: true, Note: history.Note{Author: author}, Rollout: request}
}

// write stores the intents of some slots, in one transaction for each plan that they name, and empties the set.
func (in *intake) write(ctx context.Context, slots map[slot]bool) error {
	all, err := in.planAll(ctx, slots)
	if err != nil {
		return err
	}
	byPlan := map[string][]*change{}
	for _, c := range all {
		if len(c.faults) == 0 && (c.resource != nil || c.outgoing != (api.Key{})) {
			plan := in.rolloutOf(c)
			byPlan[plan] = append(byPlan[plan], c)
		}
	}
	for _, plan := range slices.Sorted(maps.Keys(byPlan)) {
		if err := in.applyOrRetry(ctx, plan, byPlan[plan]); err != nil {
			return err
		}
	}
	if err := in.apply(ctx, rollout.Request{}, in.withdrawals(all)); err != nil {
		return err
	}
	for _, c := range all {
		if err := in.conclude(ctx, c); err != nil {
			return err
		}
	}
	clear(slots)
	return nil
}

func (in *intake) planAll(ctx context.Context, slots map[slot]bool) (all []*change, err error) {
	var deletions []*change
	for _, s := range slices.SortedFunc(maps.Keys(slots), func(a, b slot) int { return cmp.Or(cmp.Compare(a.typ, b.typ), cmp.Compare(a.name, b.name)) }) {
		c, held := &change{slot: s}, in.state.Get(in.held[s])
		isDeletion := func() bool { return c.source == nil && held != nil && !isDerived(held) }
		// Each kind has its own watch, and one of them may be behind. What is deleted is asked for once more.
		if c.intent, err = in.intentOf(ctx, in.cache, s, held); err == nil && isDeletion() {
			c.intent, err = in.intentOf(ctx, in.client, s, held)
		}
		if err != nil {
			return nil, err
		}
		// A fault leaves the last accepted version in force.
		if held != nil && len(c.faults) == 0 && (c.resource == nil || c.resource.Key != held.Key) {
			c.outgoing = held.Key
		}
		if all = append(all, c); isDeletion() {
			deletions = append(deletions, c)
		}
	}
	return all, in.doubt(ctx, deletions)
}

// rolloutRecord keeps the annotation of an object for the time when that is gone.
func rolloutRecord(s slot) string { return fmt.Sprintf("kubernetes/rollout/%s/%s", s.typ, s.name) }

// rolloutOf gives a deletion the plan that its object named last, while there is such a plan.
func (in *intake) rolloutOf(c *change) string {
	if c.source != nil {
		return c.annotation(rolloutAnnotation)
	}
	last := string(in.state.Record(rolloutRecord(c.slot)))
	if last != rest.NoPlan && in.state.Get(api.Key{Type: api.RolloutPlanType, Name: last}) == nil {
		return ""
	}
	return last
}

// setRecord removes the record if the value is empty.
func (in *intake) setRecord(ctx context.Context, name, value string) error {
	if string(in.Store.Snapshot().Record(name)) == value {
		return nil
	}
	_, err := in.Store.Update(ctx, func(tx store.Tx) error {
		if value == "" {
			tx.SetRecord(name, nil)
		} else {
			tx.SetRecord(name, []byte(value))
		}
		return nil
	})
	return err
}

// withdrawals delete the proxies that cannot be written, and whose last accepted version would send callers to a Pod that is not ready or has gone.
func (in *intake) withdrawals(changes []*change) (deletions []*change) {
	for _, c := range changes {
		pod, isPod := c.source.(*corev1.Pod)
		if held := in.state.Get(in.held[c.slot]); isPod && len(c.faults) > 0 && held != nil && (!isReady(pod) || !isOfPod(held, string(pod.UID))) {
			deletions = append(deletions, &change{slot: c.slot, outgoing: held.Key})
		}
	}
	return deletions
}

func (in *intake) applyOrRetry(ctx context.Context, plan string, changes []*change) error {
	if err := in.apply(ctx, rollout.Request{Plan: plan}, changes); err != nil {
		return err
	}
	var retried []*change
	for _, c := range changes {
		if c.abortedIn != 0 && c.annotation(retryAnnotation) == strconv.FormatUint(uint64(c.abortedIn), 10) {
			c.faults, c.abortedIn, retried = nil, 0, append(retried, c)
		}
	}
	return in.apply(ctx, rollout.Request{Plan: plan, Retry: true}, retried)
}

// apply gives faults to the changes that are refused, and writes the others.
func (in *intake) apply(ctx context.Context, request rollout.Request, changes []*change) error {
	for len(changes) > 0 {
		err := in.applyAll(ctx, request, changes)
		refusal, isRefused := errors.AsType[*writes.RefusedError](err)
		if !isRefused {
			return err
		}
		others := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return c.takeBlame(refusal, err, len(changes) == 1) })
		if len(others) == len(changes) {
			// It names none of them, but something that follows from one.
			half := len(changes) / 2
			return errors.Join(in.apply(ctx, request, changes[:half]), in.apply(ctx, request, changes[half:]))
		}
		changes = others
	}
	return nil
}

func (in *intake) applyAll(ctx context.Context, request rollout.Request, changes []*change) error {
	var resources []*api.Resource
	var written []*change
	options := writeOptions(request)
	for _, c := range changes {
		if c.resource != nil {
			resources, written = append(resources, c.resource), append(written, c)
		}
		if c.outgoing != (api.Key{}) {
			options.Delete = append(options.Delete, c.outgoing)
		}
	}
	revision, results, err := in.Writer.Apply(ctx, resources, options)
	if err != nil {
		return err
	}
	for i, c := range written {
		c.revision = revision
		for _, warning := range results[i].Warnings {
			c.warnf("%s", warning)
		}
	}
	for _, result := range results {
		if result.Outcome != store.Unchanged {
			in.Audit.RecordWrite(ctx, auth.Actor{Name: author}, result.Key.String(), string(result.Outcome), revision)
		}
	}
	return nil
}

// takeBlame reports whether a refusal is about the change.
func (c *change) takeBlame(refusal *writes.RefusedError, err error, isAlone bool) bool {
	for _, finding := range refusal.Findings {
		if isAlone || slotOf(finding.Resource) == c.slot {
			c.faults = append(c.faults, finding.String())
		}
	}
	if staging, ok := errors.AsType[*rollout.RefusalError](err); ok && len(c.faults) > 0 && staging.AbortedIn != 0 {
		c.abortedIn, c.faults = staging.AbortedIn, []string{explainAbort(staging.AbortedIn)}
	}
	return len(c.faults) > 0
}

func explainAbort(revision api.Revision) string {
	return fmt.Sprintf("this change was aborted in rollout %d, and stays so; mend it, or add the annotation %s: \"%[1]d\"", revision, retryAnnotation)
}

// conclude makes the outcome of a change known.
func (in *intake) conclude(ctx context.Context, c *change) error {
	written, isCustom := c.source.(*object)
	delete(in.refusals, c.slot)
	if isCustom {
		in.verdicts.set(c.slot, newVerdict(written, c))
	} else {
		in.verdicts.set(c.slot, verdict{})
		in.tell(ctx, c)
	}
	switch {
	case len(c.faults) == 0:
	case c.source != nil:
		in.refusals[c.slot] = isCustom || in.types.Get(c.typ).Sensitive
		return nil
	default:
		if err := in.release(ctx, "its deletion was refused: "+c.faults[0], c.outgoing); err != nil {
			return err
		}
	}
	return in.setRecord(ctx, rolloutRecord(c.slot), c.annotation(rolloutAnnotation))
}

// release hands resources that stay without their objects to the REST API, so that they can still be edited and deleted.
func (in *intake) release(ctx context.Context, reason string, keys ...api.Key) error {
	_, err := in.Store.Update(ctx, func(tx store.Tx) error {
		for _, key := range keys {
			if r := tx.Get(key); isOwned(r) {
				r = r.Clone()
				delete(r.Labels, api.OwnerLabel)
				if _, err := tx.Put(r); err != nil {
					return err
				}
			}
		}
		return nil
	})
	for _, key := range keys {
		if err == nil {
			in.Logger.Warn("a resource that the cluster lacks stays in force, and now belongs to the REST API", "resource", key, "reason", reason)
		}
	}
	return err
}
