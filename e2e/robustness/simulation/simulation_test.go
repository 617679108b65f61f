// Package simulation_test plays the schedules of the robustness suite against whole globals and zones within one
// process, on a network in memory and the clock of testing/synctest. Minutes of default timers then take milliseconds.
package simulation_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
	"github.com/kds-mesh/kds/e2e/robustness/internal/trial"
	"github.com/kds-mesh/kds/features"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 9, "how many seeds to run")
	repeats   = flag.Uint64("repeats", 1, "how often to run each, since a seed fixes the schedule and not the order of goroutines")
)

const (
	// longestFault outlasts two health checks.
	longestFault = 12 * time.Minute
	patience     = 10 * time.Minute
)

func TestSimulation(t *testing.T) {
	RegisterFailHandler(Fail)
	It("keeps every promise under each seed", func() {
		debug.SetGCPercent(400)
		var tally trial.Tally
		var next atomic.Uint64
		var uncollected atomic.Int64
		var workers sync.WaitGroup
		failures := make([]error, runtime.GOMAXPROCS(0))
		for i := range failures {
			workers.Go(func() {
				for run := next.Add(1) - 1; run < *seeds**repeats && failures[i] == nil; run = next.Add(1) - 1 {
					// Every process of a run holds its types.
					types := api.NewTypes()
					uncollected.Add(1)
					runtime.AddCleanup(types, func(count *atomic.Int64) { count.Add(-1) }, &uncollected)
					failures[i] = inBubble(t, *firstSeed + run / *repeats, types, &tally)
				}
			})
		}
		workers.Wait()
		fmt.Printf("%d seeds: %s\n", *seeds, &tally)
		if err := errors.Join(failures...); err != nil {
			Fail(err.Error()) // whole, which a matcher would not print
		}
		Expect(tally.ProxyClaims).NotTo(BeZero())
		Eventually(func() int64 { runtime.GC(); return uncollected.Load() }).WithTimeout(time.Minute).Should(BeZero(), "runs whose processes are still in memory")
	})
	It("has a network on which a lifted deadline ends no read", func() {
		var waited time.Duration
		var err error
		synctest.Test(t, func(*testing.T) { waited, err = readPastLiftedDeadlines() })
		Expect(waited, err).To(Equal(time.Second))
	})
	RunSpecs(t, "simulation")
}

// inBubble also fails if a goroutine outlives its process.
func inBubble(t *testing.T, seed uint64, types *api.Types, tally *trial.Tally) (err error) {
	// bbolt syncs each commit, which costs nothing there.
	dir, err := os.MkdirTemp("/dev/shm", "kds-")
	if err != nil {
		if dir, err = os.MkdirTemp("", "kds-"); err != nil {
			return err
		}
	}
	defer func() {
		if problem := recover(); problem != nil {
			err = errors.Join(err, fmt.Errorf("%v\n%s", problem, blockedGoroutines()))
		}
		if err = errors.Join(err, os.RemoveAll(dir)); err != nil {
			err = fmt.Errorf("seed %d (run it with -seed %[1]d -seeds 1 -repeats 100):\n%v", seed, err) //nolint:errorlint // only its text is wanted
		}
	}()
	synctest.Test(t, func(*testing.T) { err = simulate(seed, dir, types, tally) })
	return err
}

func blockedGoroutines() string {
	stacks := make([]byte, 1<<22)
	all := strings.Split(string(stacks[:runtime.Stack(stacks, true)]), "\n\n")
	return strings.Join(slices.DeleteFunc(all, func(stack string) bool { return !strings.Contains(stack, "synctest bubble") }), "\n\n")
}

// drawFleet has up to 5 zones, and one time in twenty up to 30. Half of them lack some features.
func drawFleet(seed uint64) (fleet schedule.Fleet, lacks map[string][]string) {
	random, most := rand.New(rand.NewPCG(seed, 1)), 5
	if random.IntN(20) == 0 {
		most = 30
	}
	lacks = map[string][]string{}
	for i := range 2 + random.IntN(most-1) {
		name, isOld := fmt.Sprintf("z%d", i), random.IntN(2) == 0
		fleet.Zones = append(fleet.Zones, name)
		for _, feature := range features.Supported().Names() {
			if isOld && random.IntN(3) == 0 {
				lacks[name] = append(lacks[name], feature)
			}
		}
	}
	for _, mesh := range schedule.Meshes() {
		fleet.Sites = append(fleet.Sites, history.Site{Zone: fleet.Zones[random.IntN(2)], Mesh: mesh})
	}
	return fleet, lacks
}

func simulate(seed uint64, dir string, types *api.Types, tally *trial.Tally) (err error) {
	fleet, lacks := drawFleet(seed)
	ctx, cancel := context.WithCancel(context.Background())
	w, ctx := newWorld(ctx, dir, types)
	t, planner := trial.New(w, fleet, lacks), schedule.NewPlanner(seed, fleet)
	defer func() {
		cancel()
		t.Wait()
		w.close()
		t.AddTo(tally)
		err = errors.Join(err, w.failure)
	}()
	if err := found(ctx, w, t, planner, lacks); err != nil {
		return err
	}
	// Long faults outlast the timers, and short ones fall within exchanges.
	longest := []time.Duration{2 * time.Second, time.Minute, longestFault}[seed%3]
	next := planner.Next(schedule.Size{Steps: 50, Longest: longest})
	// All share one clock.
	next.Faults = slices.DeleteFunc(next.Faults, func(f schedule.Fault) bool { return f.Kind == schedule.ClockAhead || f.Kind == schedule.ClockBehind })
	if err := t.Play(ctx, next); err != nil {
		return err
	}
	t.Settle(ctx, patience)
	return errors.Join(staysQuiet(ctx, w), t.Judge(func() string { return string(w.log.Contents()) }))
}

// found starts everything, and returns once requests flow.
func found(ctx context.Context, w *world, t *trial.Trial, planner *schedule.Planner, lacks map[string][]string) error {
	w.addGlobal()
	for _, name := range planner.Zones {
		w.addZone(ctx, name, lacks[name])
	}
	for _, site := range planner.Sites {
		w.addSite(ctx, site)
	}
	for _, place := range planner.Places() {
		if w.fail(w.processes[place].start(w.wires, w.types)); place == history.Global {
			w.fail(t.Lay(ctx, planner.Foundation()))
		}
		t.Watch(ctx, place)
	}
	time.Sleep(2 * time.Minute) // simulated, and as long as a new zone without batches waits for the others
	var isServing atomic.Bool
	for _, site := range planner.Sites {
		w.fail(t.Lay(ctx, planner.Dataplanes(site, w.ports[site])))
		var asking sync.Mutex
		w.startProxies(ctx, site, func() {
			asking.Lock()
			defer asking.Unlock()
			if isServing.Load() {
				t.Answered(w.Ask(site))
			}
		})
	}
	time.Sleep(time.Second)
	isServing.Store(true)
	return w.failure
}

// staysQuiet fails if any store goes on changing, as it would with an echo.
func staysQuiet(ctx context.Context, w *world) (err error) {
	revisions := func() string {
		all := map[string]api.Revision{}
		for place, p := range w.processes {
			process, failure := p.client.Process(ctx)
			all[place], err = process.Revision, errors.Join(err, failure)
		}
		return fmt.Sprint(all)
	}
	time.Sleep(time.Minute) // for the proxies that were given up to dial again
	before := revisions()
	time.Sleep(time.Minute)
	if after := revisions(); after != before {
		return fmt.Errorf("with nothing written, the revisions went from %s to %s", before, after)
	}
	return err
}
