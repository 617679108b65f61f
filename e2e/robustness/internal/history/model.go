package history

import (
	"slices"
	"sort"
)

// Reach is how far a resource travels at most.
type Reach int

// A resource stays at home, goes from its zone to the global, or goes on from there to the zones.
const (
	StaysHome Reach = iota
	ToGlobal
	ToZones
)

// Audience is who is to get a write.
type Audience struct {
	Reach Reach
	// Zones and Tier narrow it to the zones that are named or have the label.
	Zones []string `json:",omitzero"`
	Tier  string   `json:",omitzero"`
	// Needs are features.
	Needs []string `json:",omitzero"`
}

// model is a history, indexed.
type model struct {
	*History
	byStamp map[Stamp]Write
	// byItem leaves out what was refused.
	byItem map[Item][]Write
}

func newModel(h *History) model {
	m := model{h, map[Stamp]Write{}, map[Item][]Write{}}
	for _, w := range h.Writes {
		if m.byStamp[w.Stamp] = w; w.Outcome != Refused {
			m.byItem[w.Item] = append(m.byItem[w.Item], w)
		}
	}
	return m
}

// belongs reports whether a place is to hold a write, given the Zone of that place and that of the write's home.
func (m model) belongs(w Write, place string, own, home Write) bool {
	a := w.Audience
	switch {
	case w.Deletes:
		return false
	case place == w.Item.Home:
		return true
	case place == Global:
		return a.Reach != StaysHome
	case a.Reach != ToZones || home.Disabled || slices.ContainsFunc(a.Needs, func(f string) bool { return slices.Contains(m.Lacks[place], f) }):
		return false
	case len(a.Zones) == 0 && a.Tier == "":
		return true
	default:
		return slices.Contains(a.Zones, place) || a.Tier != "" && a.Tier == own.Tier
	}
}

// inForce returns the writes of an item that may have been its newest at some moment of a span.
// The zero Write stands for the time before the first.
func (m model) inForce(item Item, from, until Moment) []Write {
	writes := m.byItem[item]
	writes = writes[:sort.Search(len(writes), func(i int) bool { return writes[i].Began > until })]
	for i := sort.Search(len(writes), func(i int) bool { return writes[i].Ended > from }) - 1; i >= 0; i-- {
		if writes[i].Outcome == Acknowledged {
			return writes[i:]
		}
	}
	return append([]Write{{Deletes: true}}, writes...)
}

// may reports whether a place was to hold a write, or was not to, at some moment since it began.
func (m model) may(hold bool, w Write, place string, until Moment) bool {
	for _, own := range m.inForce(ZoneItem(place), w.Began, until) {
		for _, home := range m.inForce(ZoneItem(w.Item.Home), w.Began, until) {
			if m.belongs(w, place, own, home) == hold {
				return true
			}
		}
	}
	return false
}

// explain returns the earliest write from floor on that accounts for a sighting.
func (m model) explain(s Sighting, floor Stamp) (Stamp, bool) {
	if s.Stamp != Absent {
		return s.Stamp, s.Stamp >= floor
	}
	writes := m.byItem[s.Item]
	for _, w := range writes[sort.Search(len(writes), func(i int) bool { return writes[i].Stamp >= floor }):] {
		if w.Began < s.At && m.may(false, w, s.Place, s.At) {
			return w.Stamp, true
		}
	}
	return floor, false
}

// unexplained returns the sightings that no write since the place's previous one accounts for.
func (m model) unexplained(sightings []Sighting) (found []Sighting) {
	floors := map[holding]Stamp{}
	for _, s := range sightings {
		floor, ok := m.explain(s, floors[s.holding()])
		if floors[s.holding()] = floor; !ok {
			found = append(found, s)
		}
	}
	return found
}

type holding struct {
	place string
	item  Item
}

func (s Sighting) holding() holding { return holding{s.Place, s.Item} }

// sighting is an answer as evidence of the route that the zone gave its proxy.
func (a Answer) sighting() Sighting {
	return Sighting{Place: a.Site.Zone, Item: a.Site.Route(), Stamp: a.Stamp, IsCopy: true, At: a.At}
}

func sightingsOf(answers []Answer) (sightings []Sighting) {
	for _, a := range answers {
		if a.Failure == "" {
			sightings = append(sightings, a.sighting())
		}
	}
	return sightings
}
