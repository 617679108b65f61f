package history_test

import (
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	. "github.com/kds-mesh/kds/e2e/robustness/internal/history"
)

func TestHistory(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "validators")
}

// story is a history that keeps every promise, with handles by which to break it.
type story struct {
	History
	site                   Site
	route, policy, service Item
}

// soundStory has a route that is edited, a policy for the tier prod, which east leaves, and a service of west that is deleted.
func soundStory() *story {
	s := &story{site: Site{Zone: "east", Mesh: "shop"}}
	s.route = s.site.Route()
	s.policy = Item{Home: Global, Key: api.Key{Type: api.MeshTimeoutType, Mesh: "shop", Name: "strict"}}
	s.service = Item{Home: "west", Key: api.Key{Type: api.MeshServiceType, Mesh: "shop", Name: "db"}}
	s.Lacks = map[string][]string{"east": nil, "west": {"a feature"}}
	all := Audience{Reach: ToZones}
	for i, w := range []Write{
		{Item: ZoneItem("east"), Tier: "prod"},
		{Item: s.route, Audience: all},
		{Item: s.policy, Audience: Audience{Reach: ToZones, Tier: "prod"}},
		{Item: s.service, Audience: all},
		{Item: s.route, Audience: all},
		{Item: ZoneItem("east"), Tier: "test"},
		{Item: s.service, Deletes: true},
		{Item: s.site.Caller()},
	} {
		w.Stamp, w.Began, w.Ended, w.Outcome = Stamp(i+1), Moment(10*i+10), Moment(10*i+11), Acknowledged
		s.Writes = append(s.Writes, w)
	}
	s.Sightings = []Sighting{
		seen("east", s.route, 2, 22), seen("east", s.policy, 3, 32), seen("east", s.service, 4, 42), seen("east", s.route, 5, 52),
		seen("east", s.policy, Absent, 62), seen("east", s.service, Absent, 72),
	}
	s.Readings = []Sighting{seen(Global, s.route, Absent, 19), seen(Global, s.route, 2, 49)}
	s.Answers = []Answer{{Site: s.site, Server: s.site, Stamp: 2, At: 23}, {Site: s.site, Server: s.site, Stamp: 5, At: 53}}
	s.Claims = []Claim{{Write: 5, Zone: "east", Found: 5, AtProxy: true, At: 54}, {Write: 3, Zone: "west", Found: Absent, At: 55}}
	s.End = End{Answers: slices.Clone(s.Answers[1:]), Holdings: []Sighting{
		seen("east", s.route, 5, 99), seen("west", s.route, 5, 99), seen(Global, s.route, 5, 99), seen(Global, s.policy, 3, 99),
		seen(Global, ZoneItem("east"), 6, 99), seen("east", s.site.Caller(), 8, 99),
	}}
	return s
}

func seen(place string, item Item, stamp Stamp, at Moment) Sighting {
	return Sighting{Place: place, Item: item, Stamp: stamp, IsCopy: place != item.Home, At: at}
}

func (s *story) see(place string, item Item, stamp Stamp) {
	s.Sightings = append(s.Sightings, seen(place, item, stamp, 90))
}

func (s *story) broken() []Promise {
	return slices.DeleteFunc(Promises(), func(p Promise) bool { return s.Judge(p) == nil })
}

var _ = DescribeTable("a history",
	func(alter func(*story), broken ...Promise) {
		s := soundStory()
		alter(s)
		Expect(s.broken()).To(ConsistOf(broken), "%v", s.Judge(Promises()...))
	},
	Entry("that is sound", func(*story) {}),
	Entry("whose unanswered write was made", func(s *story) { s.Writes[4].Outcome = Unanswered }),
	Entry("whose unanswered write was not made", func(s *story) {
		s.Writes = append(s.Writes, Write{Item: s.route, Stamp: 9, Began: 90, Ended: 91, Outcome: Unanswered})
	}),
	Entry("in which a proxy that was given up is behind", func(s *story) {
		s.Claims[0].Found = 2
		s.Sightings = slices.Insert(s.Sightings, 3, Sighting{Place: "east", Item: s.site.Caller(), Stamp: 8, IsLost: true, At: 45})
	}),

	Entry("in which a zone ends behind", func(s *story) { s.End.Holdings[0].Stamp = 2 }, Converges),
	Entry("in which a zone ends without a resource", func(s *story) { s.End.Holdings = s.End.Holdings[1:] }, Converges),
	Entry("in which a zone ends with other content", func(s *story) { s.End.Holdings[0].Spec = "other" }, Converges),
	Entry("in which a zone ends with a resource twice", func(s *story) { s.End.Holdings = append(s.End.Holdings, s.End.Holdings[0]) }, Converges),
	Entry("in which a zone keeps what is no longer for it", func(s *story) { s.End.Holdings = append(s.End.Holdings, seen("east", s.policy, 3, 99)) }, Converges),
	Entry("in which a zone keeps what was deleted", func(s *story) { s.End.Holdings = append(s.End.Holdings, seen("east", s.service, 4, 99)) }, Converges),
	Entry("in which a proxy ends behind", func(s *story) { s.End.Answers[0].Stamp = 2 }, Converges),
	Entry("in which a link stays stuck", func(s *story) { s.End.Troubles = []string{"east is pending"} }, Converges),

	Entry("in which the last write is lost", func(s *story) { s.End.Holdings = slices.Delete(s.End.Holdings, 3, 4) }, KeepsWrites),
	Entry("in which a write is lost and then overwritten", func(s *story) { s.Readings[1].Stamp = Absent }, KeepsWrites),
	Entry("in which a store forgets a revision", func(s *story) { s.Rewound = []string{Global} }, KeepsWrites),
	Entry("in which a deletion is lost", func(s *story) { s.Readings = append(s.Readings, seen("west", s.service, 4, 90)) }, KeepsWrites),

	Entry("in which a copy is wiped", func(s *story) { s.see("east", s.route, Absent) }, DeletesNone),
	Entry("in which a copy goes before its deletion", func(s *story) { s.Sightings[5].At = 69 }, DeletesNone),
	Entry("in which a copy goes before its zone leaves the tier", func(s *story) { s.Sightings[4].At = 59 }, DeletesNone),
	Entry("in which a secret goes", func(s *story) { s.see("east", Item{Key: api.Key{Type: api.SecretType, Name: "ca"}}, Absent) }, DeletesNone),

	Entry("in which a zone of another tier gets a policy", func(s *story) { s.see("west", s.policy, 3) }, LeaksNothing),
	Entry("in which a zone gets what it lacks the feature for", func(s *story) {
		s.Writes[1].Audience.Needs = []string{"a feature"}
		s.see("west", s.route, 2)
	}, LeaksNothing),
	Entry("in which a zone gets what is another's own", func(s *story) { s.see("west", s.site.Caller(), 8) }, LeaksNothing),
	Entry("in which a resource turns up in another mesh", func(s *story) { s.see("east", Site{Mesh: "bank"}.Route(), 5) }, LeaksNothing),
	Entry("in which a request reaches another mesh", func(s *story) { s.Answers[0].Server.Mesh = "bank" }, LeaksNothing),
	Entry("in which a resource echoes", func(s *story) {
		s.Sightings = append(s.Sightings, Sighting{Place: "west", Item: s.service, Stamp: 4, IsCopy: true, At: 90})
	}, LeaksNothing),
	Entry("in which a refused write takes effect", func(s *story) { s.Writes[1].Outcome, s.Readings = Refused, nil }, LeaksNothing),

	Entry("in which a proxy goes back", func(s *story) { s.Answers = append(s.Answers, Answer{Site: s.site, Server: s.site, Stamp: 2, At: 90}) }, NeverGoesBack),
	Entry("in which a proxy loses its route", func(s *story) { s.Answers = append(s.Answers, Answer{Site: s.site, Server: s.site, At: 90}) }, NeverGoesBack),
	Entry("in which a zone goes back", func(s *story) { s.see("east", s.route, 2) }, NeverGoesBack),
	Entry("in which a deleted resource returns", func(s *story) { s.see("east", s.service, 4) }, NeverGoesBack),

	Entry("in which a request fails", func(s *story) { s.Answers = append(s.Answers, Answer{Site: s.site, Failure: "status 503"}) }, DropsNone),

	Entry("in which a proxy lacks what is live", func(s *story) { s.Claims[0].Found = 2 }, LiveIsTrue),
	Entry("in which such a proxy is given up only later", func(s *story) {
		s.Claims[0].Found = 2
		s.Sightings = append(s.Sightings, Sighting{Place: "east", Item: s.site.Caller(), Stamp: 8, IsLost: true, At: 90})
	}, LiveIsTrue),
	Entry("in which a zone lacks what is live", func(s *story) { s.Claims[1].Zone = "east" }, LiveIsTrue),
	Entry("in which a zone has what is live as deleted", func(s *story) { s.Claims = []Claim{{Write: 7, Zone: "east", Found: 4, At: 90}} }, LiveIsTrue),
)
