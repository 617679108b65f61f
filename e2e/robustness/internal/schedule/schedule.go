// Package schedule draws, from a seed, what is written and what breaks, and when.
package schedule

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
)

// Kind is a kind of fault.
type Kind string

// Faults of a process.
const (
	Kill        Kind = "kill"
	Stop        Kind = "stop"
	StoreErrors Kind = "store errors"
	FullDisk    Kind = "full disk"
	ClockAhead  Kind = "clock ahead"
	ClockBehind Kind = "clock behind"
)

// Faults of a link. Up is from the end that dials.
const (
	Cut           Kind = "cut"
	Partition     Kind = "partition"
	PartitionUp   Kind = "partition up"
	PartitionDown Kind = "partition down"
	Delay         Kind = "delay"
)

// Kinds returns all.
func Kinds() []Kind {
	return []Kind{Kill, Stop, StoreErrors, FullDisk, ClockAhead, ClockBehind, Cut, Partition, PartitionUp, PartitionDown, Delay}
}

// part is what a fault takes hold of. Two faults of one part of a process do not overlap.
func (k Kind) part() string {
	return map[Kind]string{Kill: "life", Stop: "life", StoreErrors: "disk", FullDisk: "disk", ClockAhead: "clock", ClockBehind: "clock"}[k]
}

// Fault lasts from At for Length.
type Fault struct {
	Kind Kind
	// Place is whose process it strikes. Link is instead who dials the link that it strikes: a Zone or a Dataplane.
	Place      string
	Link       history.Item
	At, Length time.Duration
	// Severity is from 0 to 1.
	Severity float64
}

func (f Fault) String() string {
	if f.Place != "" {
		return fmt.Sprintf("%s of %s, for %s", f.Kind, f.Place, f.Length)
	}
	return fmt.Sprintf("%s on the link of %s, for %s", f.Kind, f.Link, f.Length)
}

// Schedule has each list in the order of time.
type Schedule struct {
	Writes []Write
	Faults []Fault
}

// Fleet is what there is to write to and to break.
type Fleet struct {
	Zones []string
	Sites []history.Site
	// MutualTLS gives the first mesh mTLS, and lets its CA change.
	MutualTLS bool
}

// Places returns the global and the zones.
func (f Fleet) Places() []string { return append([]string{history.Global}, f.Zones...) }

// Size is that of one schedule.
type Size struct {
	Steps int
	// Longest bounds a fault.
	Longest time.Duration
	// Spared are never killed.
	Spared []string
	// Calm leaves out the faults.
	Calm bool
}

// Planner draws one schedule after another for a fleet.
type Planner struct {
	Fleet
	random *rand.Rand
	stamp  history.Stamp
	// deck deals each kind of fault once before any comes again.
	deck []Kind
}

// NewPlanner returns one whose schedules follow from the seed.
func NewPlanner(seed uint64, fleet Fleet) *Planner {
	return &Planner{Fleet: fleet, random: rand.New(rand.NewPCG(seed, 0))}
}

// Next draws a schedule. Most steps follow each other within milliseconds, so that faults strike changes that are under way.
func (p *Planner) Next(size Size) (s Schedule) {
	var now time.Duration
	for range size.Steps {
		if p.oneIn(4) {
			now += p.length(size.Longest / 2)
		} else if !p.oneIn(3) {
			now += p.length(40 * time.Millisecond)
		}
		if !p.oneIn(4) || size.Calm {
			write := p.edit()
			write.At = now
			s.Writes = append(s.Writes, write)
		} else if fault := p.fault(now, size); !slices.ContainsFunc(s.Faults, fault.clashesWith) {
			s.Faults, p.deck = append(s.Faults, fault), p.deck[1:]
		}
	}
	return s
}

func (f Fault) clashesWith(earlier Fault) bool {
	return f.Place != "" && f.Place == earlier.Place && f.Kind.part() == earlier.Kind.part() && f.At <= earlier.At+earlier.Length
}

func (p *Planner) fault(now time.Duration, size Size) Fault {
	if len(p.deck) == 0 {
		p.deck = append(Kinds(), Kill)
		p.random.Shuffle(len(p.deck), func(i, j int) { p.deck[i], p.deck[j] = p.deck[j], p.deck[i] })
	}
	f := Fault{Kind: p.deck[0], At: now, Length: p.length(size.Longest), Severity: p.random.Float64()}
	// What has proxies has more that can go wrong.
	site := pick(p, p.Sites)
	zone := pick(p, []string{site.Zone, pick(p, p.Zones)})
	if f.Kind.part() == "" {
		f.Link = pick(p, []history.Item{history.ZoneItem(zone), history.ZoneItem(zone), site.Caller(), site.Server()})
	} else if f.Place = pick(p, []string{history.Global, zone, zone}); f.Kind == Kill && slices.Contains(size.Spared, f.Place) {
		f.Kind = Stop
	}
	return f
}

// length is as likely to have any order of magnitude, but for a third that are near the longest.
func (p *Planner) length(longest time.Duration) time.Duration {
	exact := float64(time.Millisecond) * math.Pow(float64(longest/time.Millisecond), p.random.Float64())
	if p.oneIn(3) {
		exact = float64(longest) * p.random.Float64()
	}
	return time.Duration(exact).Round(time.Millisecond)
}

func (p *Planner) oneIn(n int) bool { return p.random.IntN(n) == 0 }

func pick[T any](p *Planner, from []T) T { return from[p.random.IntN(len(from))] }
