// Command bench measures kds from outside, with real processes on loopback and the
// default durable store. Beside each time it prints its ratio to a floor from the
// same run: the durable writes that the path cannot do without.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

// The whole run stops by itself after this long.
const timeLimit = 10 * time.Minute

type settings struct {
	bin, untrackedBin, envoy         string
	zones, policies, services, edits int
	listeners, pushes                int
	onlyTracking                     bool
	idle                             time.Duration
}

func main() {
	var s settings
	flag.StringVar(&s.bin, "bin", "bin", "folder of the built programs")
	flag.StringVar(&s.untrackedBin, "untracked-bin", "bin/untracked", "folder of the programs built with the tag untracked")
	flag.BoolVar(&s.onlyTracking, "only-tracking", false, "measure only the cost of tracking")
	flag.StringVar(&s.envoy, "envoy", os.Getenv("KDS_ENVOY"), "path of Envoy")
	flag.IntVar(&s.zones, "zones", 50, "simulated zones")
	flag.IntVar(&s.policies, "policies", 1000, "policies on the global")
	flag.IntVar(&s.services, "services", 1000, "services, spread over the zones")
	flag.IntVar(&s.edits, "edits", 200, "samples of each latency")
	flag.IntVar(&s.listeners, "listeners", 200, "listeners of the proxy that gets large pushes")
	flag.IntVar(&s.pushes, "pushes", 10, "samples of each large push")
	flag.DurationVar(&s.idle, "idle", 30*time.Second, "how long to watch the idle global")
	flag.Parse()
	if err := run(s); err != nil {
		log.Fatal(err)
	}
}

func run(s settings) (err error) {
	if min(s.zones, s.policies, s.edits, s.listeners, s.pushes) < 1 || s.idle <= 0 {
		return errors.New("zones, policies, edits, listeners, pushes and idle must be greater than zero")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	// Beside the programs, because the temporary folder may be in memory, where a write costs nothing.
	dir, err := os.MkdirTemp(s.bin, "bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	tracking, err := measureTracking(ctx, s, filepath.Join(dir, "tracking"))
	if err != nil {
		return fmt.Errorf("the cost of tracking: %w", err)
	}
	if s.onlyTracking {
		printTracking(table, s, tracking)
		return table.Flush()
	}
	write, err := durableWrite(filepath.Join(dir, "floor"), s.edits)
	if err != nil {
		return err
	}
	route, err := measureRoute(ctx, s, filepath.Join(dir, "route"))
	if err != nil {
		return fmt.Errorf("apply to first request: %w", err)
	}
	endpoints, err := measureEndpoints(ctx, s, filepath.Join(dir, "endpoints"))
	if err != nil {
		return fmt.Errorf("endpoints behind a large push: %w", err)
	}
	fleet, err := measureFanOut(ctx, s, filepath.Join(dir, "fan-out"))
	if err != nil {
		return fmt.Errorf("fan-out: %w", err)
	}

	fmt.Printf("%d cores, %s/%s, %d samples each; the load generator shares the cores\n\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, s.edits)
	fmt.Fprintln(table, "MEASURE\tMEDIAN\tP99\tMEDIAN / FLOOR\tAIM")
	row := func(name string, times samples, writes int, aim string) {
		fmt.Fprintf(table, "%s\t%.2f ms\t%.2f ms\t%.1fx\t%s\n", name, times.percentile(50), times.percentile(99), times.percentile(50)/(float64(writes)*write.percentile(50)), aim)
	}
	row("one durable write (the floor)", write, 1, "")
	row("apply to the first request on the new route (floor: 2 writes)", route, 2, "50 ms")
	row(fmt.Sprintf("edit to the last of %d zones (floor: 1 write)", s.zones), fleet.edits, 1, "20 ms")
	fmt.Fprintf(table, "first sync of %d policies and %d services to all zones\t%.0f ms\t\t\t\n", s.policies, s.services, fleet.firstSync.Seconds()*1000)
	fmt.Fprintf(table, "global's CPU when idle for %s\t%.2f%% of a core\t\t\t1%%\n", s.idle, fleet.idleCores*100)
	fmt.Fprintf(table, "global's resident memory afterwards\t%.0f MiB\t\t\t\n", fleet.residentBytes/(1<<20))
	fmt.Fprintf(table, "\nA CHANGE OF ENDPOINT, MEDIAN OF %d\tITS PROXY\t/ QUIET\tANOTHER PROXY\tTHE PUSH ITSELF\n", s.pushes)
	behind := func(name string, times endpointTimes) {
		own := times.own.percentile(50)
		fmt.Fprintf(table, "%s\t%.1f ms\t%.1fx\t%.1f ms\t%.1f ms\n", name, own, own/endpoints.quiet.own.percentile(50), times.bystander.percentile(50), times.push.percentile(50))
	}
	behind("quiet", endpoints.quiet)
	behind(fmt.Sprintf("behind %d changed routes", s.listeners*routesPerListener), endpoints.routes)
	behind(fmt.Sprintf("behind %d changed listeners", s.listeners), endpoints.listeners)
	printTracking(table, s, tracking)
	return table.Flush()
}

type samples []time.Duration

// percentile is in milliseconds.
func (s samples) percentile(p int) float64 {
	return slices.Sorted(slices.Values(s))[(len(s)*p-1)/100].Seconds() * 1000
}

// durableWrite times one page written in place and synced.
func durableWrite(path string, count int) (times samples, err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	page := make([]byte, 4096)
	for i := range count {
		page[0] = byte(i)
		began := time.Now()
		_, err := file.WriteAt(page, 0)
		if err := errors.Join(err, file.Sync()); err != nil {
			return nil, err
		}
		times = append(times, time.Since(began))
	}
	return times, nil
}
