package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kds-mesh/kds/e2e/bench/internal/simzone"
)

// A zone misses a few rewrites of every policy, and then ten times as many.
const fewRewrites = 2

// measureStall has one zone stop reading, and edits as before.
func (f *fanOut) measureStall(ctx context.Context) error {
	var quiet, stalled samples
	var kept [2]bytesize
	for i, rewrites := range []int{fewRewrites, 10 * fewRewrites} {
		before, err := f.load.edit(ctx, (f.edits+1)/2, f.kds)
		if err != nil {
			return err
		}
		resume := f.kds.zones.Stall()
		during, err := f.load.edit(ctx, (f.edits+1)/2, f.kds)
		for ; rewrites > 0 && err == nil; rewrites-- {
			err = f.rewrite(ctx)
		}
		if err != nil {
			return err
		}
		quiet, stalled = append(quiet, before[0].times...), append(stalled, during[0].times...)
		withStall, err := f.kds.liveHeap(ctx)
		resume()
		if err := errors.Join(err, f.checkLive(ctx)); err != nil {
			return err
		}
		without, err := f.kds.liveHeap(ctx)
		if kept[i] = withStall - without; err != nil {
			return err
		}
	}
	f.report.add(row{
		work: f.load.String() + ": the same while one does not read", server: f.kds.name, times: stalled, target: "1x; bounded",
		result: fmt.Sprintf("%s; it keeps %d KiB after %d rewrites of all, %d after %d",
			ratio(stalled.median(), quiet.median(), "quiet"), kept[0]>>10, fewRewrites, kept[1]>>10, 10*fewRewrites),
	})
	return nil
}

func (f *fanOut) rewrite(ctx context.Context) error {
	*f.load.timeout++
	return f.kds.sample(ctx, &timing{}, simzone.Goal{Count: f.policies, Wants: hasTimeout(*f.load.timeout)}, func() (time.Time, error) {
		return f.kds.apply(ctx, policies(f.policies, *f.load.timeout)...)
	})
}

// liveHeap collects several times: pools and the encoded forms of old versions go one collection later.
func (c *controlPlane) liveHeap(ctx context.Context) (size bytesize, err error) {
	var profile string
	for i := 0; i < 3 && err == nil; i++ {
		profile, err = get(ctx, c.url+"/debug/pprof/heap?gc=1&debug=1")
	}
	if err == nil {
		_, value, _ := strings.Cut(profile, "# HeapAlloc = ")
		_, err = fmt.Sscan(value, &size)
	}
	return size, err
}
