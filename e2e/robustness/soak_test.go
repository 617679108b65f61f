//go:build linux && soak

package robustness_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
)

var soakTime = flag.Duration("soak", 30*time.Minute, "how long to soak")

// gauge is something that must stay flat. Slack is the growth that says nothing, such as a step of bbolt's file.
type gauge struct {
	name  string
	slack float64
	read  func(*process) float64
}

func gauges() []gauge {
	metric := func(name string, unit float64) func(*process) float64 {
		return func(p *process) float64 { return p.Metric(name+" ") / unit }
	}
	return []gauge{
		{"live heap, MiB", 2, (*process).liveHeap},
		{"resident, MiB", 8, metric("process_resident_memory_bytes", 1<<20)},
		{"goroutines", 10, metric("go_goroutines", 1)},
		{"open files", 5, metric("process_open_fds", 1)},
		{"kds.db, MiB", 1, func(p *process) float64 { return float64(p.dataSize()) / (1 << 20) }},
	}
}

// liveHeap takes the figure from the profile, since a metric would also count the garbage of writing that.
func (p *process) liveHeap() float64 {
	GinkgoHelper()
	const profile = "/debug/pprof/heap?gc=1&debug=1"
	Expect(testbed.Fetch(p.URL + profile)).NotTo(BeEmpty()) // what lies idle in a sync.Pool outlasts one collection
	text, err := testbed.Fetch(p.URL + profile)
	Expect(err).NotTo(HaveOccurred())
	bytes, err := strconv.ParseFloat(testbed.Submatches(`# HeapAlloc = (\d+)`, text)[0], 64)
	Expect(err).NotTo(HaveOccurred())
	return bytes / (1 << 20)
}

// sample returns a value for each gauge.
func (p *process) sample() (values []float64) {
	GinkgoHelper()
	p.Client.Close() // the connections that the waits have left idle
	for _, g := range gauges() {
		values = append(values, g.read(p))
	}
	return values
}

// medians returns that of each quarter of the samples.
func medians(samples [][]float64, gauge int) (quarters [4]float64) {
	for i := range quarters {
		var values []float64
		for _, sample := range samples[i*len(samples)/4 : (i+1)*len(samples)/4] {
			values = append(values, sample[gauge])
		}
		slices.Sort(values)
		quarters[i] = values[len(values)/2]
	}
	return quarters
}

var _ = It("in a soak kds keeps every promise, and grows in nothing", func() {
	fmt.Println("seed", *seed)
	w := startWorld(startProcess)
	ctx, stop := w.observe()
	size, lasting := schedule.Size{Steps: 400, Longest: 1500 * time.Millisecond}, []string{history.Global, "east"}
	samples := map[string][][]float64{}
	for began, round := time.Now(), 1; time.Since(began) < *soakTime || len(samples["east"]) < 4; round++ {
		// A kill would hide a leak, so after the first sixth it strikes only west.
		if time.Since(began) > *soakTime/6 {
			size.Spared = lasting
		}
		if round%5 == 0 {
			w.play(ctx, schedule.Size{Steps: 60, Longest: 10 * time.Second, Spared: size.Spared})
		} else {
			w.play(ctx, size)
		}
		for _, place := range size.Spared {
			samples[place] = append(samples[place], w.processes[place].sample())
			fmt.Printf("round %d, %s: %s has %.1f\n", round, time.Since(began).Round(time.Second), place, samples[place][len(samples[place])-1])
		}
	}
	stop()
	w.report()

	var grown []string
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, place := range lasting {
		for i, g := range gauges() {
			quarters := medians(samples[place], i)
			fmt.Fprintf(table, "%s\t%s\t%.1f\n", place, g.name, quarters)
			if quarters[3] > 1.1*quarters[1]+g.slack {
				grown = append(grown, place+": "+g.name)
			}
		}
	}
	Expect(table.Flush()).To(Succeed())
	Expect(grown).To(BeEmpty(), "the last quarter is above the second")
})
