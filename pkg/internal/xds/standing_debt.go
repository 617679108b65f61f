package xds

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/tracking"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/pkg/internal/progress"
)

// maxDebts bounds those of one proxy. Further ones merge into the last.
const maxDebts = 32

// debt is a change that a proxy has yet to acknowledge. Server.mu guards it.
type debt struct {
	since, through api.Revision
	// changed is false if it left the proxy's configuration and endpoints as they were.
	changed bool
	// before and after are the targets around it. Without before, held names what it changed, if that is known.
	before, after *envoy.Config
	held          []envoy.Reference

	// topics are what those targets were built from, until it is traced to causes. No causes then means any resource.
	topics   []policy.Topics
	isTraced bool
	causes   []rest.Cause

	// isRepeat is set if it changed something else, and also asks for a value that is held back.
	isRepeat bool
	// refusal is set once the proxy has given its verdict, and does not have the change.
	refusal *blame
}

// blame is a rejection, and the resources that it is traced to.
type blame struct {
	reason   string
	at       time.Time
	culprits []rest.Cause
}

// with returns debts and one more.
func (l *ledger) with(debts []*debt, latest *debt) []*debt {
	if len(debts) < maxDebts {
		return append(debts, latest)
	}
	last := debts[len(debts)-1]
	l.trace(last)
	if l.trace(latest); last.causes == nil || latest.causes == nil {
		last.causes = nil
	} else {
		last.causes = distinct(slices.Concat(last.causes, latest.causes))
	}
	last.through, last.changed, last.refusal = latest.through, last.changed || latest.changed, nil
	last.before, last.after, last.held = nil, nil, nil
	return debts
}

// openDebt comes before a stream takes all that has gone stale, and closeDebt after. It returns nil if nothing has.
func (s *stream) openDebt() *debt {
	since := s.staleSince
	if s.unreported, s.staleSince = s.hasNews(), 0; !tracking.Enabled || since == 0 {
		return nil
	}
	// Without a target it may hold anything.
	return &debt{since: since, through: s.server.catalog.revision, before: s.target, isTraced: s.target == nil}
}

func (s *stream) closeDebt(d *debt) {
	if d != nil {
		d.after, d.changed = s.target, d.changed || d.before != nil && differ(d.before, s.target)
		s.debts = s.server.ledger.with(s.debts, d)
	}
}

// noteTopics adds to what a debt, which may be nil, is traced by.
func (d *debt) noteTopics(topics ...policy.Topics) {
	if d != nil {
		d.topics = append(d.topics, topics...)
	}
}

// noteEndpoints adds changed endpoints to a debt, which may be nil.
func (d *debt) noteEndpoints(held *envoy.Resource, set *endpointSet) {
	if d != nil && held != nil && held.Version != set.resource.Version {
		d.changed = true
		d.noteTopics(set.former, set.topics)
	}
}

func differ(a, b *envoy.Config) bool {
	if a == b || b == nil {
		return a != b
	}
	for t := range a {
		if !maps.EqualFunc(a[t], b[t], func(x, y *envoy.Resource) bool { return x.Version == y.Version }) {
			return true
		}
	}
	return false
}

// touches reports whether a debt changed, or may have changed, one of some resources.
func (d *debt) touches(refs []envoy.Reference) bool {
	return slices.ContainsFunc(refs, func(ref envoy.Reference) bool {
		if d.before == nil {
			return d.held == nil || slices.Contains(d.held, ref)
		}
		return editionIn(d.before, ref) != editionIn(d.after, ref)
	})
}

// settleDebts needs Server.mu, and comes after each step of the machine.
func (s *stream) settleDebts() {
	m := s.machine
	switch {
	case len(s.debts) == 0:
	case !s.status.Registered:
		s.debts = nil
	case s.status.BuildError != "":
		s.refuseDebts(s.debts, buildFailure+s.status.BuildError, setback{})
	case m.live:
		for _, d := range s.debts {
			s.pay(d)
		}
		s.debts = slices.Delete(s.debts, 0, len(s.debts))
	case m.settled:
		s.settleAroundSetbacks()
	case m.rejected && !slices.ContainsFunc(m.channels[:], func(c channel) bool { return c.inFlight != nil }):
		s.refuseDebts(s.debts, s.status.RejectedType+": "+s.status.Rejection, setback{})
	}
}

func (s *stream) pay(d *debt) {
	if d.changed {
		s.server.ledger.acknowledge(Ack{Key: s.key, At: time.Now(), since: d.since, through: d.through, head: s.server.catalog.revision})
	}
}

// settleAroundSetbacks pays the debts that are wholly in effect although the proxy has rejected others.
func (s *stream) settleAroundSetbacks() {
	if !s.awaitsVerdict() {
		return
	}
	m := s.machine
	s.inheritDebts()
	var undone []envoy.Reference
	for _, config := range []*envoy.Config{m.target, m.aim} {
		for ref := range config.All() {
			if editionIn(m.target, ref) != editionIn(m.aim, ref) {
				undone = append(undone, ref)
			}
		}
	}
	var unpaid []*debt
	bySetback := make([][]*debt, len(m.setbacks))
	for _, d := range s.debts {
		s.server.ledger.trace(d)
		i := slices.IndexFunc(m.setbacks, func(r setback) bool { return d.touches(r.references()) })
		if i < 0 {
			i = len(m.setbacks) - 1
		}
		isUnpaid := d.touches(undone)
		if !isUnpaid {
			i = slices.IndexFunc(bySetback, func(held []*debt) bool { return s.mayRepeat(d, held) && (!d.changed || s.repeats(d, held)) })
			isUnpaid = i >= 0
		}
		if isUnpaid {
			unpaid, bySetback[i] = append(unpaid, d), append(bySetback[i], d)
		} else {
			s.pay(d)
		}
	}
	s.debts = unpaid
	setbacks := slices.Clone(m.setbacks)
	for i, debts := range bySetback {
		r := &setbacks[i]
		if s.refuseDebts(debts, r.reason(), *r); len(debts) > 0 && !slices.Equal(r.Owed, causesOf(debts)) {
			r.Owed, r.Culprits = causesOf(debts), debts[0].refusal.culprits
			m.setbacks, m.historyChanged = setbacks, true
		}
	}
}

// mayRepeat reports whether a write that alters nothing of what is undone may ask for it all
// the same: it is of one of those resources, or of a policy of the same type, such as a copy.
func (s *stream) mayRepeat(d *debt, unpaid []*debt) bool {
	types := s.server.config.Store.Snapshot().Types()
	for _, held := range unpaid {
		for _, cause := range d.causes {
			if slices.ContainsFunc(held.causes, func(c rest.Cause) bool { return c == cause || c.Type == cause.Type && types.Get(c.Type).IsPolicy() }) {
				return true
			}
		}
	}
	return false
}

// repeats reports whether a write gives a field the value that another policy, which is held back, gives it.
// Once true it stays so: the proxy still lacks the value when that other policy is deleted.
func (s *stream) repeats(d *debt, unpaid []*debt) bool {
	among := func(causes []rest.Cause) func(*api.Resource) bool {
		return func(r *api.Resource) bool { return slices.Contains(causes, progress.CauseOf(r, s.server.config.Zone)) }
	}
	others := slices.DeleteFunc(causesOf(unpaid), func(c rest.Cause) bool { return slices.Contains(d.causes, c) })
	d.isRepeat = d.isRepeat || len(others) > 0 && s.server.catalog.index.Settings(s.key).Agree(among(d.causes), among(others))
	return d.isRepeat
}

// inheritDebts narrows what a new stream owes to what the proxy had rejected on an earlier one.
func (s *stream) inheritDebts() {
	isVague := func(d *debt) bool { return d.before == nil && d.held == nil }
	if !slices.ContainsFunc(s.debts, isVague) || slices.ContainsFunc(s.machine.setbacks, func(r setback) bool { return r.Owed == nil }) {
		return
	}
	var inherited []*debt
	for _, r := range s.machine.setbacks {
		inherited = append(inherited, &debt{since: s.debts[0].since, through: s.debts[0].through, held: r.references(), isTraced: true, causes: r.Owed})
	}
	s.debts = slices.Concat(inherited, slices.DeleteFunc(s.debts, isVague))
}

// causesOf returns nil if one of the debts may be for any resource.
func causesOf(debts []*debt) []rest.Cause {
	var causes []rest.Cause
	for _, d := range debts {
		if d.causes == nil {
			return nil
		}
		causes = append(causes, d.causes...)
	}
	return distinct(causes)
}

// refuseDebts takes the setback behind the reason, or a zero one. It works out the culprits if that has none.
func (s *stream) refuseDebts(debts []*debt, reason string, behind setback) {
	// Over REST all rejections of a type have one reason.
	isJudged := func(d *debt) bool {
		return d.refusal != nil && d.refusal.reason == reason && (behind.Culprits == nil || slices.Equal(d.refusal.culprits, behind.Culprits))
	}
	if !slices.ContainsFunc(debts, func(d *debt) bool { return !isJudged(d) }) {
		return
	}
	for _, d := range debts {
		s.server.ledger.trace(d)
	}
	verdict := &blame{reason: reason, at: time.Now(), culprits: behind.Culprits}
	if isJudged(debts[0]) {
		verdict = debts[0].refusal
	}
	if verdict.culprits == nil {
		verdict.culprits = s.culprits(debts, reason, behind.Suspects)
	}
	for _, d := range debts {
		d.refusal = verdict
	}
}

// culprits prefers the EnvoyConfigs whose resources the reason names, then the writes that changed a suspect
// which it names, then those that changed any: a slow proxy gets several writes in one response.
// Else it returns what the first change was made of, since the later ones only came on top.
func (s *stream) culprits(debts []*debt, reason string, suspects []edition) []rest.Cause {
	words := strings.FieldsFunc(reason, func(r rune) bool { return strings.ContainsRune(" \n\t,'\"", r) })
	isNamed := func(name string) bool { return slices.Contains(words, name) || slices.Contains(words, name+":") }
	var named []rest.Cause
	proxy, _ := s.server.catalog.index.Compose(s.key, nil)
	for _, cause := range causesOf(debts) {
		name := "envoyconfig/" + cause.Name
		if cause.Type == api.EnvoyConfigType && proxy != nil && slices.ContainsFunc(proxy.EnvoyConfigs, func(config plain.EnvoyConfig) bool {
			return strings.HasSuffix(config.Name, name) && (isNamed(name) || definesAny(config, isNamed))
		}) {
			named = append(named, cause)
		}
	}
	if named != nil {
		return named
	}
	all := referencesOf(suspects)
	for _, refs := range [][]envoy.Reference{slices.DeleteFunc(slices.Clone(all), func(ref envoy.Reference) bool { return !isNamed(ref.Name) }), all} {
		if authors := slices.DeleteFunc(slices.Clone(debts), func(d *debt) bool { return !d.touches(refs) || d.isCleared() }); len(authors) > 0 {
			return causesOf(authors)
		}
	}
	return debts[max(slices.IndexFunc(debts, func(d *debt) bool { return d.changed }), 0)].causes
}

// isCleared reports whether a debt was held back by a rejection that was traced to others.
func (d *debt) isCleared() bool {
	return d.refusal != nil && d.refusal.culprits != nil && !slices.ContainsFunc(d.causes, func(c rest.Cause) bool { return slices.Contains(d.refusal.culprits, c) })
}

func definesAny(config plain.EnvoyConfig, isNamed func(string) bool) bool {
	for _, resources := range config.Config.Resources {
		for _, r := range resources {
			if isNamed(r.Name) {
				return true
			}
		}
	}
	return false
}

// awaitsVerdict reports whether something is on its way to the proxy, which may mend what it has rejected.
func (s *stream) awaitsVerdict() bool {
	return slices.ContainsFunc(s.debts, func(d *debt) bool { return d.refusal == nil })
}

func (r setback) reason() string { return r.Type.String() + ": " + r.Text }

func (r setback) references() []envoy.Reference { return referencesOf(r.Change) }

func referencesOf(editions []edition) []envoy.Reference {
	refs := make([]envoy.Reference, len(editions))
	for i, e := range editions {
		refs[i] = e.Reference
	}
	return refs
}
