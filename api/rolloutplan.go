package api

import (
	"slices"

	"github.com/kds-mesh/kds/internal/labelset"
	"github.com/kds-mesh/kds/internal/naming"
)

// RolloutPlanType is the type of [RolloutPlan].
const RolloutPlanType Type = "RolloutPlan"

// RestWave names the wave of the zones that no other selects.
const RestWave = "rest"

const maxWaves = 20

// RolloutPlan says in which order zones get a change. It stays on the global.
type RolloutPlan struct {
	// Selector stages changes that do not name a plan. Without it, only those that name this one are staged.
	Selector *ChangeSelector `json:"selector,omitempty"`
	Waves    []Wave          `json:"waves"`
	// Soak and Timeout hold for the waves that set none.
	Soak      Duration `json:"soak,omitempty"`
	Timeout   Duration `json:"timeout,omitempty" above:"0s"`
	OnFailure string   `json:"onFailure,omitempty" enum:"Halt,Rollback"`
}

// ChangeSelector selects the resources that meet all of its fields.
type ChangeSelector struct {
	Types  []string          `json:"types,omitzero"`
	Meshes []string          `json:"meshes,omitzero"`
	Labels map[string]string `json:"labels,omitzero"`
}

// Wave selects the zones that it names, and those whose Zone has all of its labels. With neither, it selects all.
type Wave struct {
	Name       string            `json:"name" nonempty:"true"`
	Zones      []string          `json:"zones,omitzero"`
	ZoneLabels map[string]string `json:"zoneLabels,omitzero"`
	// Soak is how long the change is live in the wave before the next starts.
	Soak Duration `json:"soak,omitempty"`
	// Timeout is how long the change may take to become live.
	Timeout Duration `json:"timeout,omitempty" above:"0s"`
	// WaitForPromote keeps the wave from starting by itself.
	WaitForPromote bool `json:"waitForPromote,omitempty"`
}

// IsSpec implements [Spec].
func (*RolloutPlan) IsSpec() {}

// Selects is false for a nil selector or resource.
func (s *ChangeSelector) Selects(r *Resource) bool {
	if s == nil || r == nil {
		return false
	}
	mesh := r.Mesh
	if r.Type == MeshType {
		mesh = r.Name
	}
	return (len(s.Types) == 0 || slices.Contains(s.Types, string(r.Type))) && (len(s.Meshes) == 0 || slices.Contains(s.Meshes, mesh)) && labelset.HasAll(r.Labels, s.Labels)
}

// SelectsAll reports whether the wave takes all zones that are left.
func (w Wave) SelectsAll() bool { return len(w.Zones) == 0 && len(w.ZoneLabels) == 0 }

// Selects takes the name of a zone and the labels of its Zone.
func (w Wave) Selects(zone string, labels map[string]string) bool {
	return w.SelectsAll() || slices.Contains(w.Zones, zone) || len(w.ZoneLabels) > 0 && labelset.HasAll(labels, w.ZoneLabels)
}

func rolloutPlanDescriptor() *Descriptor {
	return &Descriptor{
		Type: RolloutPlanType, Plural: "rolloutplans", KeepsName: true,
		NewSpec: func() Spec { return &RolloutPlan{} }, check: checkRolloutPlan,
		Effect: "nothing: the global sends them changes in [its waves](rollouts.md)",
	}
}

func checkRolloutPlan(root field, r *Resource) {
	plan, spec := r.Spec.(*RolloutPlan), root.at("spec")
	if r.Name == "none" {
		root.at("name").invalidf("is taken: `--rollout none` asks for no plan")
	}
	if len(plan.Waves) == 0 || len(plan.Waves) > maxWaves {
		spec.at("waves").invalidf("needs 1 to %d waves", maxWaves)
	}
	names, zones := seen{}, seen{}
	for i, wave := range plan.Waves {
		f := spec.at("waves").index(i)
		names.once(f.at("name"), wave.Name)
		switch {
		case wave.SelectsAll() && i < len(plan.Waves)-1:
			f.invalidf("needs zones or zoneLabels: only the last wave may take all zones that are left")
		case !wave.SelectsAll() && wave.Name == RestWave:
			f.at("name").invalidf("is the name of the wave of all zones that are left")
		}
		for j, zone := range wave.Zones {
			zones.once(f.at("zones").index(j), zone)
			if err := naming.CheckZone(zone); err != nil {
				f.at("zones").index(j).invalidf("%v", err)
			}
		}
		checkLabels(f.at("zoneLabels"), wave.ZoneLabels)
	}
	if plan.Selector != nil {
		checkChangeSelector(spec.at("selector"), plan.Selector)
	}
}

func checkChangeSelector(f field, selector *ChangeSelector) {
	checkLabels(f.at("labels"), selector.Labels)
	types := NewTypes()
	for i, name := range selector.Types {
		switch d := types.Find(name); {
		case d == nil || !d.Flow.Has(FlowDown):
			f.at("types").index(i).invalidf("%.80q is not a type that the global sends to zones", name)
		case name != string(d.Type):
			f.at("types").index(i).invalidf("must be spelled %s", d.Type)
		}
	}
}
