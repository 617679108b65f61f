package identity

import (
	"cmp"
	"slices"

	"github.com/kds-mesh/kds/api"
)

// Any change takes at most these three phases.
const (
	// preparing: proxies accept the new besides the old.
	preparing = "prepare"
	// switching: they send the new.
	switching = "switch"
	// finishing: they stop accepting the old.
	finishing = "finish"
)

func isOn(t api.TLSTerms) bool     { return Stage(t.Stage) != Off }
func sendsTLS(t api.TLSTerms) bool { return Stage(t.Stage) >= Originating }

func sendSame(a, b api.TLSTerms) bool {
	return sendsTLS(a) == sendsTLS(b) && (!sendsTLS(a) || a.Cert == b.Cert)
}

// same leaves out the lifetime, which no peer cares about.
func same(a, b api.TLSTerms) bool {
	return a.Stage == b.Stage && a.Permissive == b.Permissive && a.Cert == b.Cert && a.Key == b.Key &&
		a.Problem == b.Problem && slices.Equal(a.Roots, b.Roots)
}

// next returns the terms one phase closer to the target. A proxy on them can call, and be called by, one on the current terms.
func next(current, target api.TLSTerms) (api.TLSTerms, string) {
	if current.Problem != "" || target.Problem != "" {
		return target, switching // no traffic passes on one side of this step
	}
	if wider := widened(current, target); !same(wider, current) {
		return wider, preparing
	}
	if turned := switched(current, target); !same(turned, current) {
		return turned, switching
	}
	return target, finishing
}

func widened(t, target api.TLSTerms) api.TLSTerms {
	if !isOn(t) && isOn(target) {
		t = target
		t.Stage, t.Permissive = int(Accepting), false
		return t
	}
	t.Roots = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Roots, target.Roots))))
	switch {
	case Stage(t.Stage) != Enforced:
	case Stage(target.Stage) == Enforced:
		t.Permissive = t.Permissive || target.Permissive
	default:
		// Even a permissive mesh passes through here: a MeshTLS may make some of its proxies strict.
		t.Stage, t.Permissive = int(Originating), false
	}
	return t
}

func switched(t, target api.TLSTerms) api.TLSTerms {
	if isOn(target) {
		t.Cert, t.Key = target.Cert, target.Key
	}
	switch {
	case sendsTLS(target) && !sendsTLS(t):
		t.Stage = int(Originating)
	case !sendsTLS(target) && sendsTLS(t):
		t.Stage = int(Accepting)
	}
	return t
}

// attainable lets a mesh keep the CA that it has when the one that it names cannot be used.
func attainable(current, target api.TLSTerms) api.TLSTerms {
	if target.Problem != "" && current.Cert != "" {
		target.Problem, target.Cert, target.Key, target.Roots = "", current.Cert, current.Key, []string{current.Cert}
	}
	return target
}

// situation is what a step depends on besides the terms.
type situation struct {
	// confirmed: every proxy that counts has had the current terms for long enough.
	confirmed bool
	// unattended: there is no proxy to wait for.
	unattended bool
	revision   api.Revision
}

// step moves a mesh as far towards the target as is safe now.
func step(p api.MeshPhase, target api.TLSTerms, now situation) api.MeshPhase {
	target = attainable(p.Terms, target)
	if isOn(target) && isOn(p.Terms) {
		p.Terms.Lifetime = target.Lifetime
	}
	coming, phase := next(p.Terms, target)
	confirmed, arrived := now.confirmed || p.Phase == "", same(coming, p.Terms)
	// Going back needs no confirmation: every proxy is on one of the same two terms.
	isUndo := p.Before != nil && same(coming, *p.Before)
	switch {
	case now.unattended, arrived && confirmed:
		return api.MeshPhase{Terms: target, Written: p.Written, Shown: p.Shown}
	case !arrived && (confirmed || isUndo || p.Terms.Problem != ""):
		p.Before, p.Terms, p.Phase = new(p.Terms), coming, phase
		p.Since, p.WaivedOnce = cmp.Or(p.Since, now.revision), nil
	}
	return p
}
