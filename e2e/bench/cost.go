package main

import (
	"context"
	"errors"
	"time"
)

// cost is how long each sample of some work took, and the server's CPU time for all of them.
type cost struct {
	times samples
	cpu   time.Duration
}

func (c cost) row(work, server string) row {
	return row{work: work, server: server, times: c.times, cpu: c.cpu / time.Duration(len(c.times))}
}

// measure adds a sample, from the time that work returns to the one that await does. Its CPU time includes what follows, such as ACKs.
func (c *controlPlane) measure(ctx context.Context, into *cost, work, await func() (time.Time, error)) error {
	cpu, err := cpuOf(func() error {
		began, err := work()
		if err != nil {
			return err
		}
		ended, err := await()
		into.times = append(into.times, ended.Sub(began))
		return errors.Join(err, c.awaitQuiet(ctx))
	}, c.process)
	into.cpu += cpu
	return c.explain(err)
}

// awaitQuiet returns once the server has all but stopped working, or after half a second if it never does.
func (c *controlPlane) awaitQuiet(ctx context.Context) error {
	const step, steps = 5 * time.Millisecond, 100
	for range steps {
		if spent, err := cpuOf(func() error { return pause(ctx, step) }, c.process); err != nil || spent < step/50 {
			return err
		}
	}
	return nil
}
