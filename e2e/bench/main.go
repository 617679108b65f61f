// Command bench measures kds from outside, with real processes on loopback and the default
// durable store. It gives the same load to a floor or a rival, and prints one table of ratios.
// It reads the CPU time and memory of processes as Linux reports them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kds-mesh/kds/e2e/bench/internal/floor"
	"github.com/kds-mesh/kds/e2e/bench/internal/snapshotcache"
)

// Each scenario stops by itself after this long.
const timeLimit = 10 * time.Minute

// scenario measures on a system of its own, and adds its rows to the report.
type scenario struct {
	name string
	run  func(*system, context.Context) error
}

func scenarios() []scenario {
	return []scenario{
		{"fan-out", (*system).measureFanOut},
		{"many-zones", (*system).measureManyZones},
		{"proxies", (*system).measureProxies},
		{"route", (*system).measureRoute},
		{"store-size", (*system).measureStoreSize},
		{"large-apply", (*system).measureLargeApply},
		{"tracking", (*system).measureTracking},
		{"endpoints", (*system).measureEndpoints},
		{"replicas", (*system).measureReplicas},
	}
}

// role is a server that a scenario runs in a process of its own, with startRole.
type role func(ctx context.Context, args []string) error

func roles() map[string]role {
	return map[string]role{
		"route-floor":    runRouteFloor,
		"kds-floor":      floor.Run,
		"snapshot-cache": snapshotcache.Run,
	}
}

type settings struct {
	bin, untrackedBin, envoy, kumaBin string
	only, profiles                    string
	edits, resources                  int
	idle, churn                       time.Duration

	zones, manyZones, policies, services, proxies int

	listeners, pushes int
}

func parseFlags() settings {
	var s settings
	flag.StringVar(&s.bin, "bin", "bin", "folder of the built programs")
	flag.StringVar(&s.untrackedBin, "untracked-bin", "bin/untracked", "folder of the programs built with the tag untracked")
	flag.StringVar(&s.envoy, "envoy", os.Getenv("KDS_ENVOY"), "path of Envoy")
	flag.StringVar(&s.kumaBin, "kuma-bin", os.Getenv("KUMA_BIN"), "folder with kuma-cp, which then gets the same load")
	flag.StringVar(&s.only, "only", "", "scenarios to run, with commas between them (default all)")
	flag.StringVar(&s.profiles, "profiles", "", "folder to write profiles of the measured processes to")
	flag.IntVar(&s.edits, "edits", 200, "samples of each latency")
	flag.IntVar(&s.resources, "resources", 100_000, "resources in the large store")
	flag.DurationVar(&s.idle, "idle", 30*time.Second, "how long to watch an idle process")

	flag.IntVar(&s.zones, "zones", 50, "simulated zones")
	flag.IntVar(&s.manyZones, "many-zones", 1000, "simulated zones of the scenario many-zones, with one service each")
	flag.IntVar(&s.policies, "policies", 1000, "policies on the global")
	flag.IntVar(&s.services, "services", 1000, "services, spread over the zones, or all in the zone of the scenario proxies")
	flag.IntVar(&s.proxies, "proxies", 5000, "simulated proxies")
	flag.DurationVar(&s.churn, "churn", time.Minute, "how long their endpoints keep changing")

	flag.IntVar(&s.listeners, "listeners", 200, "listeners of the proxy that gets large pushes")
	flag.IntVar(&s.pushes, "pushes", 10, "samples of each large push")
	flag.Parse()
	return s
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if len(os.Args) > 1 && roles()[os.Args[1]] != nil {
		return roles()[os.Args[1]](ctx, os.Args[2:])
	}
	s := parseFlags()
	chosen, err := choose(s.only)
	if err := errors.Join(err, checkSizes()); err != nil {
		return err
	}
	// What the others measured is printed even if a scenario fails.
	results, failures := &report{}, []error(nil)
	for _, scenario := range chosen {
		log.Print("measuring ", scenario.name)
		if err := measure(ctx, s, results, scenario); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", scenario.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(append(failures, results.print(os.Stdout))...)
}

func choose(only string) ([]scenario, error) {
	if only == "" {
		return scenarios(), nil
	}
	var names []string
	for _, scenario := range scenarios() {
		names = append(names, scenario.name)
	}
	var chosen []scenario
	for name := range strings.SplitSeq(only, ",") {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("-only: there is no scenario %q, only %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, scenarios()[slices.Index(names, name)])
	}
	return chosen, nil
}

func checkSizes() (err error) {
	flag.Visit(func(f *flag.Flag) {
		if value := f.Value.String(); value == "0" || value == "0s" || strings.HasPrefix(value, "-") {
			err = errors.Join(err, fmt.Errorf("-%s must be greater than zero", f.Name))
		}
	})
	return err
}

func measure(ctx context.Context, settings settings, results *report, scenario scenario) error {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	// Beside the programs, because the temporary folder may be in memory, where a write costs nothing.
	dir, err := os.MkdirTemp(settings.bin, "bench-")
	if err != nil {
		return err
	}
	s := newSystem(settings, results, dir)
	err = scenario.run(s, ctx)
	s.stop()
	return errors.Join(err, os.RemoveAll(dir))
}
