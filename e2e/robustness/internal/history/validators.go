package history

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Promise is what one validator holds.
type Promise string

// The promises.
const (
	Converges     Promise = "zones converge to exactly what the filters allow"
	KeepsWrites   Promise = "no acknowledged write is lost"
	DeletesNone   Promise = "nothing is deleted that nobody deleted"
	LeaksNothing  Promise = "nothing leaks across zones or meshes, or echoes"
	NeverGoesBack Promise = "no proxy or zone goes back to older configuration"
	DropsNone     Promise = "no request fails"
	LiveIsTrue    Promise = "live is never reported falsely"
)

func validators() map[Promise]func(model, *findings) {
	return map[Promise]func(model, *findings){
		Converges: model.converges, KeepsWrites: model.keepsWrites, DeletesNone: model.deletesNone, LeaksNothing: model.leaksNothing,
		NeverGoesBack: model.neverGoesBack, DropsNone: model.dropsNone, LiveIsTrue: model.liveIsTrue,
	}
}

// Promises returns all.
func Promises() []Promise { return slices.Sorted(maps.Keys(validators())) }

// Judge returns the first few breaches of each of some promises, or nil.
func (h *History) Judge(promises ...Promise) error {
	const most = 5
	var breaches []error
	m := newModel(h)
	for _, promise := range promises {
		var found findings
		validators()[promise](m, &found)
		for _, finding := range found[:min(len(found), most)] {
			breaches = append(breaches, fmt.Errorf("%s: %s", promise, finding))
		}
	}
	return errors.Join(breaches...)
}

type findings []string

func (f *findings) addf(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

func (s Sighting) String() string {
	if s.Stamp == Absent {
		return fmt.Sprintf("at %d, %s lacks %s", s.At, s.Place, s.Item)
	}
	return fmt.Sprintf("at %d, %s has write %d as %s", s.At, s.Place, s.Stamp, s.Item)
}

// converges goes by what each item's home holds at the end, which keepsWrites judges.
func (m model) converges(f *findings) {
	*f = append(*f, m.End.Troubles...)
	held := map[holding]Sighting{}
	for _, s := range m.End.Holdings {
		if _, isTwice := held[s.holding()]; isTwice || m.byItem[s.Item] == nil {
			f.addf("%s, which is one too many", s)
		}
		held[s.holding()] = s
	}
	atHome := func(item Item) Sighting { return held[holding{item.Home, item}] }
	written := func(item Item) Write { return m.byStamp[atHome(item).Stamp] }
	for _, place := range append(slices.Sorted(maps.Keys(m.Lacks)), Global) {
		for item := range m.byItem {
			var wanted Sighting
			if m.belongs(written(item), place, written(ZoneItem(place)), written(ZoneItem(item.Home))) {
				wanted = atHome(item)
			}
			if got := held[holding{place, item}]; got.Stamp != wanted.Stamp || got.Spec != wanted.Spec {
				f.addf("%s ends with write %d of %s, %q, and not with write %d, %q", place, got.Stamp, item, got.Spec, wanted.Stamp, wanted.Spec)
			}
		}
	}
	for _, a := range m.End.Answers {
		if wanted := atHome(a.Site.Route()).Stamp; a.Stamp != wanted {
			f.addf("the proxy of %v ends with route %d, and not with %d. %s", a.Site, a.Stamp, wanted, a.Failure)
		}
	}
}

func (m model) keepsWrites(f *findings) {
	for _, place := range m.Rewound {
		f.addf("%s no longer knows a revision that it has shown", place)
	}
	readings := slices.Clone(m.Readings)
	const atLast = Moment(1 << 60)
	for item := range m.byItem {
		last := Sighting{Place: item.Home, Item: item, At: atLast}
		if i := slices.IndexFunc(m.End.Holdings, func(s Sighting) bool { return s.holding() == last.holding() }); i >= 0 {
			last.Stamp = m.End.Holdings[i].Stamp
		}
		readings = append(readings, last)
	}
	for _, s := range readings {
		possible := m.inForce(s.Item, s.At, s.At)
		if !slices.ContainsFunc(possible, func(w Write) bool { return w.Stamp == s.Stamp || w.Deletes && s.Stamp == Absent }) {
			f.addf("%s, and the last acknowledged write is %d", s, possible[0].Stamp)
		}
	}
}

func (m model) deletesNone(f *findings) {
	for _, s := range m.unexplained(m.Sightings) {
		if s.Stamp == Absent {
			f.addf("%s", s)
		}
	}
}

func (m model) leaksNothing(f *findings) {
	for _, s := range slices.Concat(m.Sightings, m.End.Holdings, sightingsOf(m.Answers)) {
		switch w := m.byStamp[s.Stamp]; {
		case s.Stamp == Absent:
		case w.Item != s.Item:
			f.addf("%s, but that wrote %s", s, w.Item)
		case w.Outcome == Refused:
			f.addf("%s, which was refused", s)
		case s.IsCopy == (s.Place == s.Item.Home):
			f.addf("%s, and mistakes where it is from", s)
		case !m.may(true, w, s.Place, s.At):
			f.addf("%s, which is for %+v", s, w.Audience)
		}
	}
	for _, a := range m.Answers {
		if a.Failure == "" && a.Server != a.Site {
			f.addf("at %d, a request of %v went to %v", a.At, a.Site, a.Server)
		}
	}
}

func (m model) neverGoesBack(f *findings) {
	for _, s := range m.unexplained(m.Sightings) {
		if s.Stamp != Absent {
			f.addf("%s, after a later one", s)
		}
	}
	for _, s := range m.unexplained(sightingsOf(m.Answers)) {
		f.addf("%s on its proxy, after a later one", s)
	}
}

func (m model) dropsNone(f *findings) {
	for _, a := range m.Answers {
		if a.Failure != "" {
			f.addf("at %d, in %v: %s", a.At, a.Site, a.Failure)
		}
	}
}

func (m model) liveIsTrue(f *findings) {
	for _, c := range m.Claims {
		w := m.byStamp[c.Write]
		found := Sighting{Place: c.Zone, Item: w.Item, Stamp: c.Found, At: c.At}
		switch _, ok := m.explain(found, c.Write); {
		case ok:
		case !c.AtProxy:
			f.addf("write %d was reported live, and %s", c.Write, found)
		case !m.wasGivenUp(Site{c.Zone, w.Item.Mesh}.Caller(), w.Began, c.At):
			f.addf("write %d was reported live, and %s on its proxy", c.Write, found)
		}
	}
}

// wasGivenUp reports whether a zone showed a proxy as lost within a span. The manual says that such a one holds up nothing.
func (m model) wasGivenUp(proxy Item, from, until Moment) bool {
	isLost := false
	for _, s := range m.Sightings {
		if s.holding() == (holding{proxy.Home, proxy}) && s.At < until {
			isLost = s.IsLost || isLost && s.At > from
		}
	}
	return isLost
}
