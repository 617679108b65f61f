package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/store"
)

// RefusalError says why a write or an action does not fit the state of the rollouts.
type RefusalError struct {
	// Resource is zero for an action.
	Resource api.Key
	// Forbidden is set if it is the caller's rights that do not fit.
	Forbidden bool
	// AbortedIn is set if the write repeats what that rollout aborted.
	AbortedIn api.Revision
	reason    string
}

func (e *RefusalError) Error() string { return e.reason }

func refusef(key api.Key, format string, args ...any) error {
	return &RefusalError{Resource: key, reason: fmt.Sprintf(format, args...)}
}

// Request is what a write says of its way to the zones.
type Request struct {
	// Plan is a plan's name, rest.NoPlan, or empty to leave it to the plans' selectors.
	Plan string
	// Retry takes content that was aborted.
	Retry bool
	// IsIncidental is for a request whose resources nobody has chosen to send together. Mending one does not retry the others.
	IsIncidental bool
}

// Stage belongs at the end of each transaction that a user makes on the global.
// It begins a rollout if one is called for, and returns the name of its plan. MayWrite is as in [Operator].
func Stage(tx *history.Recorder, request Request, note history.Note, mayWrite func(*api.Resource) error) (string, error) {
	all := tx.Edits()
	edits := slices.DeleteFunc(slices.Clone(all), func(e history.Edit) bool { return !isStaged(tx.Types(), e) })
	if len(edits) == 0 {
		return "", checkPlanExists(tx, request.Plan)
	}
	if err := cmp.Or(checkPlanExists(tx, request.Plan), checkAborted(tx, edits, request)); err != nil {
		return "", err
	}
	overlapped := overlappedBy(tx, edits)
	r, err := choose(tx, request.Plan, edits, overlapped)
	switch {
	case err != nil:
		return "", err
	case r == nil:
		leave(tx, edits, overlapped, note.Author)
		return "", checkUnstagedTLS(tx, all)
	}
	if err := checkTakeOver(tx, edits, overlapped, mayWrite); err != nil {
		return "", err
	}
	note.Plan = r.Plan
	r.Note, r.Revision, r.Started = note, tx.Revision(), time.Now().UTC()
	if err := cmp.Or(checkStagedTLS(tx, all), takeOver(tx, r, edits, overlapped)); err != nil || len(r.Keys) == 0 {
		return "", err
	}
	if len(names(tx, activePrefix)) >= MaxActive {
		return "", refusef(edits[0].Key, "%d rollouts are under way, which is the limit; promote or abort some", MaxActive)
	}
	r.releaseOrWait(r.Revision)
	save(tx, r)
	return r.Plan, nil
}

// isStaged is false for what zones do not get from the global's users, such as a Zone or a plan.
func isStaged(types *api.Types, e history.Edit) bool {
	return types.Get(e.Key.Type).Flow.Has(api.FlowDown) && e.Key.Type != api.MeshPhaseType && cmp.Or(e.After, e.Before).Source.Peer == ""
}

func planKey(name string) api.Key { return api.Key{Type: api.RolloutPlanType, Name: name} }

func checkPlanExists(state store.Reader, name string) error {
	if name != "" && name != rest.NoPlan && state.Get(planKey(name)) == nil {
		return refusef(planKey(name), "there is no such plan; `kdsctl get rolloutplans` lists them")
	}
	return nil
}

// checkAborted refuses a request that has, of the resources of an aborted change, only the aborted content.
// One that mends any of them is a new attempt.
func checkAborted(tx *history.Recorder, edits []history.Edit, request Request) error {
	repeated, mended := map[api.Key]api.Revision{}, map[api.Revision]bool{}
	for _, key := range tx.Asked() {
		switch was := decode[aborted](tx.Record(abortedName(key))); {
		case was == nil:
		case was.Digest == digestOf(tx.Get(key)):
			repeated[key] = was.Rollout
		default:
			mended[was.Rollout] = true
		}
	}
	for _, edit := range edits {
		revision, isRepeated := repeated[edit.Key]
		if isRepeated && (!mended[revision] || request.IsIncidental) && !request.Retry {
			return &RefusalError{Resource: edit.Key, AbortedIn: revision, reason: fmt.Sprintf("this change was aborted in rollout %d, and stays so; mend it, or pass --retry", revision)}
		}
		if isRepeated {
			tx.SetRecord(abortedName(edit.Key), nil)
		}
	}
	return nil
}

// overlappedBy returns the rollouts that hold any of the edited resources, oldest first.
func overlappedBy(state store.Reader, edits []history.Edit) []*rollout {
	found := map[api.Revision]*rollout{}
	for _, edit := range edits {
		if h := heldOf(state, edit.Key); h != nil && found[h.Rollout] == nil {
			found[h.Rollout] = load(state, h.Rollout)
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *rollout) int { return cmp.Compare(a.Revision, b.Revision) })
}

// choose returns a rollout that has only its plan and waves, or nil if the change is not staged.
func choose(state store.Reader, name string, edits []history.Edit, overlapped []*rollout) (r *rollout, err error) {
	if name == "" && len(overlapped) > 0 {
		newest := overlapped[len(overlapped)-1]
		if name = newest.Plan; state.Get(planKey(name)) == nil {
			r = &rollout{Note: history.Note{Plan: name}, Rollback: newest.Rollback}
			for _, w := range newest.Waves {
				r.Waves = append(r.Waves, wave{Wave: w.Wave})
			}
			return r, nil
		}
	}
	if name == "" {
		name, err = selectPlan(state, edits)
	}
	if stored := state.Get(planKey(name)); stored != nil && err == nil {
		plan := stored.Spec.(*api.RolloutPlan)
		r = &rollout{Note: history.Note{Plan: name}, Rollback: plan.OnFailure == "Rollback"}
		for _, w := range wavesOf(plan) {
			r.Waves = append(r.Waves, wave{Wave: w})
		}
	}
	return r, err
}

func selectPlan(state store.Reader, edits []history.Edit) (string, error) {
	var name string
	for plan := range state.List(api.RolloutPlanType, "") {
		selector := plan.Spec.(*api.RolloutPlan).Selector
		switch i := slices.IndexFunc(edits, func(e history.Edit) bool { return selector.Selects(e.Before) || selector.Selects(e.After) }); {
		case i < 0:
		case name != "":
			return "", refusef(edits[i].Key, "the plans %s and %s both select this change; choose with --rollout", name, plan.Name)
		default:
			name = plan.Name
		}
	}
	return name, nil
}

// leave takes resources that go to all zones at once out of their rollouts.
func leave(tx store.Tx, edits []history.Edit, overlapped []*rollout, by string) {
	for _, edit := range edits {
		tx.SetRecord(heldName(edit.Key), nil)
	}
	for _, r := range overlapped {
		left := slices.DeleteFunc(slices.Clone(r.Keys), func(key api.Key) bool { return tx.Record(heldName(key)) == nil })
		if len(left) > 0 {
			r.Keys = left
		} else {
			r.end(rest.RolloutSuperseded, tx.Revision(), by, fmt.Sprintf("revision %d went to all zones at once", tx.Revision()))
		}
		save(tx, r)
	}
}

// checkTakeOver asks for the rights of an operator, since a second edit ends a pause or a halt and may choose other waves.
func checkTakeOver(state store.Reader, edits []history.Edit, overlapped []*rollout, mayWrite func(*api.Resource) error) error {
	for _, earlier := range overlapped {
		if err := authorize(state, earlier, Operator{Authorize: mayWrite}); err != nil {
			edit := edits[slices.IndexFunc(edits, func(e history.Edit) bool { return Holding(state, e.Key) == earlier.Revision })]
			return &RefusalError{Resource: edit.Key, Forbidden: true, reason: fmt.Sprintf(
				"to stage it would take over all of rollout %d: %v; wait for that to end, or send it to all zones at once with --rollout none", earlier.Revision, err)}
		}
	}
	return nil
}

// takeOver gives a new rollout its edits, and all that the rollouts which they overlap have yet to deliver.
func takeOver(tx store.Tx, r *rollout, edits []history.Edit, overlapped []*rollout) error {
	stable := map[api.Key]held{}
	for _, edit := range edits {
		h, err := newHeld(edit.Before)
		if err != nil {
			return err
		}
		stable[edit.Key] = h
	}
	for _, earlier := range overlapped {
		// To start over would take from all zones what is live in all of them.
		if w := earlier.current(); w != nil && !w.Live.IsZero() && !earlier.Halted && !holdsAnyZone(tx, earlier) {
			complete(tx, earlier, r.Author)
			continue
		}
		for _, key := range earlier.Keys {
			stable[key] = *heldOf(tx, key)
		}
		earlier.end(rest.RolloutSuperseded, r.Revision, r.Author, fmt.Sprintf("revision %d has taken over its resources", r.Revision))
		save(tx, earlier)
	}
	for _, key := range slices.SortedFunc(maps.Keys(stable), api.Key.Compare) {
		h := stable[key]
		if candidate, err := newHeld(tx.Get(key)); err != nil {
			return err
		} else if !slices.Equal(candidate.Stable, h.Stable) {
			h.Rollout, r.Keys = r.Revision, append(r.Keys, key)
			tx.SetRecord(heldName(key), encode(h))
		}
	}
	return nil
}

func holdsAnyZone(state store.Reader, r *rollout) bool {
	for zone := range state.List(api.ZoneType, "") {
		if r.waveOf(zone.Name, zone) >= r.Released {
			return true
		}
	}
	return false
}

// checkStagedTLS keeps waves and the phases of mTLS apart: zones that call each other must take each phase together.
func checkStagedTLS(state store.Reader, edits []history.Edit) error {
	if i := slices.IndexFunc(edits, func(e history.Edit) bool { return e.Key.Type == api.MeshPhaseType }); i >= 0 {
		return refusef(meshKey(edits[i].Key.Mesh), "a change of mTLS goes to all zones together, in phases of its own, and cannot be staged; write it apart, with --rollout none")
	}
	phasing := maps.Collect(identity.UnderWay(state, api.GlobalPhaseName))
	for _, edit := range edits {
		if key := edit.Key; key.Type == api.MeshType && phasing[key.Name] != nil || key.Type == api.SecretType && phasing[key.Mesh] != nil {
			return refusef(key, "it cannot be staged while the mesh's mTLS is changing; `kdsctl mtls wait` waits for the end of that")
		}
	}
	return nil
}

// checkUnstagedTLS refuses a change of mTLS while some zones are kept from the Mesh, or from what may be its CA.
func checkUnstagedTLS(state store.Reader, edits []history.Edit) error {
	for _, edit := range edits {
		if edit.Key.Type != api.MeshPhaseType {
			continue
		}
		mesh := meshKey(edit.Key.Mesh)
		for _, name := range append(names(state, heldName(api.Key{Type: api.SecretType, Mesh: mesh.Name})), heldName(mesh)) {
			if h := decode[held](state.Record(name)); h != nil {
				return refusef(mesh, "its mTLS cannot change while rollout %d holds the Mesh or one of its Secrets; promote or abort that first", h.Rollout)
			}
		}
	}
	return nil
}

func meshKey(name string) api.Key { return api.Key{Type: api.MeshType, Name: name} }
