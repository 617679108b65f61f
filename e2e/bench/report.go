package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"
)

type samples []time.Duration

func (s samples) percentile(p int) time.Duration {
	return slices.Sorted(slices.Values(s))[(len(s)*p-1)/100]
}

func (s samples) median() time.Duration { return s.percentile(50) }

// row is one piece of work on one server. What is zero is not shown.
type row struct {
	work, server string
	// times has one entry for work that is done once.
	times samples
	// cpu is the server's for one sample, and cores its load over a time.
	cpu   time.Duration
	cores float64
	peak  bytesize
	// result holds ratios and counts, and target what they should be.
	result, target string
}

type bytesize int64

const mebibyte bytesize = 1 << 20

func (b bytesize) String() string { return fmt.Sprintf("%.0f MiB", float64(b)/float64(mebibyte)) }

// ratio spells how one figure compares with another from the same run, such as "1.8x the floor".
func ratio[T ~int | ~int64 | ~float64](own, other T, ofWhat string) string {
	return threeDigits(float64(own)/float64(other)) + "x " + ofWhat
}

func threeDigits(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func spell(d time.Duration) string {
	if d >= time.Second {
		return threeDigits(d.Seconds()) + " s"
	}
	return threeDigits(d.Seconds()*1000) + " ms"
}

// report keeps the rows of one piece of work together, in the order in which each was first added.
type report struct {
	rows []row
}

func (r *report) add(rows ...row) {
	for _, added := range rows {
		at := len(r.rows)
		for i, existing := range r.rows {
			if existing.work == added.work {
				at = i + 1
			}
		}
		r.rows = slices.Insert(r.rows, at, added)
	}
}

func (r *report) print(out io.Writer) error {
	fmt.Fprintf(out, "%d cores, %s/%s; the load generator shares the cores\n\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tSERVER\tMEDIAN\tP99\tCPU\tPEAK\tRESULT\tTARGET")
	for i, row := range r.rows {
		var median, tail, cpu, peak string
		if len(row.times) > 0 {
			median = spell(row.times.median())
		}
		if len(row.times) > 1 {
			tail = spell(row.times.percentile(99))
		}
		if row.cpu > 0 {
			cpu = spell(row.cpu)
		} else if row.cores > 0 {
			cpu = fmt.Sprintf("%.4f cores", row.cores)
		}
		if row.peak > 0 {
			peak = row.peak.String()
		}
		if i > 0 && r.rows[i-1].work == row.work {
			row.work = ""
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", row.work, row.server, median, tail, cpu, peak, row.result, row.target)
	}
	return table.Flush()
}
