package xds

import (
	"maps"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// history is what a proxy has accepted and rejected. It outlasts its stream. Its parts are replaced, never changed.
type history struct {
	// good is the last config that the proxy acknowledged whole, or nil.
	good     *envoy.Config
	setbacks []setback
}

// setback is a change that a proxy rejected.
type setback struct {
	Type xdsType `json:"type"`
	Text string  `json:"text"`
	// Suspects are what the rejected response changed. The setback stands until one of them is edited.
	Suspects []edition `json:"suspects"`
	// Change is all that came with them, which is undone with them.
	Change []edition `json:"change"`
	// Owed are the resources of the store that the proxy lacks for it, if that is known, and Culprits those that it is traced to.
	Owed     []rest.Cause `json:"owed,omitempty"`
	Culprits []rest.Cause `json:"culprits,omitempty"`
}

// edition is one version of a resource or, without a version, its absence.
type edition struct {
	envoy.Reference
	Version string `json:",omitempty"`
}

func editionIn(config *envoy.Config, ref envoy.Reference) edition {
	if resource := config.Get(ref); resource != nil {
		return edition{ref, resource.Version}
	}
	return edition{Reference: ref}
}

func (e edition) isIn(config *envoy.Config) bool { return editionIn(config, e.Reference) == e }

func (r setback) standsAgainst(target *envoy.Config) bool {
	return !slices.ContainsFunc(r.Suspects, func(e edition) bool { return !e.isIn(target) })
}

// fallback decides what a machine aims at: the target, less the changes that the
// proxy has rejected. A NACK is no rollback, so aiming back is what undoes the
// part of a response that Envoy did apply. Later changes to other things go on.
type fallback struct {
	history
	// historyChanged is cleared by whoever stores the history.
	historyChanged bool

	target, aim *envoy.Config
	// usedEndpoints are those that the clusters of aim need.
	usedEndpoints map[string]bool
}

// aimAt follows the target, which is nil if there is none.
func (f *fallback) aimAt(target *envoy.Config) {
	if target == f.target && f.aim != nil || target == nil {
		return
	}
	f.dropSetbacks(func(r setback) bool { return !r.standsAgainst(target) })
	if f.target, f.aim = target, target; len(f.setbacks) > 0 {
		f.aim = f.withoutRefused()
	}
	f.usedEndpoints = map[string]bool{}
	for _, cluster := range f.aim[cds] {
		for _, need := range cluster.Needs {
			if need.Type == eds {
				f.usedEndpoints[need.Name] = true
			}
		}
	}
}

func (f *fallback) dropSetbacks(isOver func(setback) bool) {
	if slices.ContainsFunc(f.setbacks, isOver) {
		f.setbacks, f.historyChanged, f.aim = slices.DeleteFunc(slices.Clone(f.setbacks), isOver), true, nil
	}
}

func (f *fallback) keepAsGood() {
	if f.good != f.aim {
		f.good, f.historyChanged = f.aim, true
	}
}

// forgiveMachineFaults lets an Envoy that has just started try again what failed for want of a port or a file.
func (f *fallback) forgiveMachineFaults() {
	f.dropSetbacks(func(r setback) bool {
		return slices.ContainsFunc([]string{"cannot bind", "Invalid path", "unable to open", "unable to read"},
			func(phrase string) bool { return strings.Contains(r.Text, phrase) })
	})
}

// refuse notes a rejected response. Without a good config there is nothing to go back to.
func (f *fallback) refuse(rejected *push, text string) {
	if f.good == nil {
		return
	}
	r := setback{Type: rejected.typ, Text: text}
	for _, resource := range rejected.changed {
		ref := envoy.Reference{Type: rejected.typ, Name: resource.Name}
		// Endpoints of services, and certificates, are in no config.
		isConfigured := ref.Type != eds && ref.Type != sds || f.target.Get(ref) != nil
		if e := (edition{ref, resource.Version}); isConfigured && !e.isIn(f.good) {
			r.Suspects = append(r.Suspects, e)
		}
	}
	if len(r.Suspects) == 0 || !r.standsAgainst(f.target) {
		return
	}
	r.Change = slices.Clone(r.Suspects)
	for _, config := range []*envoy.Config{f.target, f.good} {
		for ref := range config.All() {
			e := editionIn(f.target, ref)
			// Roots and endpoints keep changing beneath a config that is held.
			if !e.isIn(f.good) && ref.Type != eds && ref.Type != sds && (config == f.target || e.Version == "") {
				r.Change = append(r.Change, e)
			}
			// A listener may be rejected for another's sake, as when both want one port.
			if r.Type == lds && ref.Type == lds && config == f.target {
				r.Suspects = append(r.Suspects, e)
			}
		}
	}
	f.setbacks, f.historyChanged, f.aim = append(slices.Clip(f.setbacks), r), true, nil
}

// withoutRefused returns the target with each refused change undone, but for its permissions, such that every reference in it resolves.
func (f *fallback) withoutRefused() *envoy.Config {
	aim, barred := &envoy.Config{}, map[envoy.Reference]bool{}
	for t := range aim {
		aim[t] = maps.Clone(f.target[t])
	}
	for _, r := range f.setbacks {
		for _, e := range r.Change {
			if e.isIn(f.target) {
				aim.Set(e.Reference, f.good.Get(e.Reference))
				barred[e.Reference] = barred[e.Reference] || e.Type == r.Type && slices.Contains(r.Suspects, e)
			}
		}
	}
	for f.mendReference(aim, barred) {
	}
	aim.TakeAccess(f.target)
	return aim
}

// mendReference finds a reference that does not resolve in aim, and adds what it
// names or, if that is barred, undoes what names it. It reports whether there was one.
func (f *fallback) mendReference(aim *envoy.Config, barred map[envoy.Reference]bool) bool {
	for owner, resource := range aim.All() {
		references := slices.Clone(resource.Needs)
		for _, name := range resource.Clusters {
			references = append(references, envoy.Reference{Type: cds, Name: name})
		}
		for _, ref := range references {
			switch {
			case aim.Get(ref) != nil, f.good.Get(ref) == nil && f.target.Get(ref) == nil:
				continue
			case f.good.Get(ref) != nil:
				aim.Set(ref, f.good.Get(ref))
			case !barred[ref]:
				aim.Set(ref, f.target.Get(ref))
			case resource == f.good.Get(owner):
				continue // the proxy took it like this before
			default:
				aim.Set(owner, f.good.Get(owner))
				barred[owner] = true
			}
			return true
		}
	}
	return false
}
