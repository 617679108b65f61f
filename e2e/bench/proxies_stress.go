package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kds-mesh/kds/api"
)

// The churn is writes of movesPerWrite endpoints each, from several clients.
const (
	movesPerSecond = 1000
	movesPerWrite  = 10
	churners       = 8
)

// measureStall moves endpoints that the first proxy uses, while it reads and while it does not.
func (c *crowd) measureStall(ctx context.Context) error {
	var times [2]spent
	var heaps [2]bytesize
	called := c.load.calledBy(0)
	for stalled := range 2 {
		if stalled > 0 {
			defer c.kds.proxies.Stall()()
		}
		for i := range c.edits {
			moved, address := c.load.move(called[i%len(called)])
			goal := c.load.hasEndpoint(called[i%len(called)], address)
			goal.Count -= stalled
			if err := c.kds.sample(ctx, &times[stalled], goal, func() (time.Time, error) { return c.kds.write(ctx, moved) }); err != nil {
				return err
			}
		}
		var err error
		if heaps[stalled], err = c.kds.liveHeap(ctx); err != nil {
			return err
		}
	}
	c.report.add(row{
		work: c.load.String() + ": an endpoint moves while one does not read", server: c.kds.name, times: times[1].times, target: "1x; bounded",
		result: fmt.Sprintf("%s; heap %s before, %s after", ratio(times[1].times.median(), times[0].times.median(), "quiet"), heaps[0], heaps[1]),
	})
	return nil
}

// timePolicy does not wait for quiet, since endpoints may keep coming.
func (c *crowd) timePolicy(ctx context.Context, into *samples) error {
	c.load.timeout++
	c.kds.proxies.Expect(c.load.hasPolicy())
	began, err := c.editPolicy(ctx)
	if *into = append(*into, time.Since(began)); err == nil {
		_, err = c.kds.proxies.Await()
	}
	return err
}

func (c *crowd) measureChurn(ctx context.Context) error {
	var quiet, busy samples
	for range meshWideEdits / 2 {
		if err := errors.Join(c.timePolicy(ctx, &quiet), pause(ctx, time.Second)); err != nil {
			return err
		}
	}
	c.profile(ctx, c.kds.controlPlane, "proxies-churn", c.churn/3)
	began, movesBefore := time.Now(), c.load.moves.Load()
	var resident [3]bytesize
	group, running := errgroup.WithContext(ctx)
	third := c.churn / time.Duration(len(resident))
	var edited atomic.Bool
	for i := range churners {
		group.Go(func() error {
			return c.keepMoving(running, i, func() bool { return edited.Load() && time.Since(began) > c.churn })
		})
	}
	group.Go(func() (err error) {
		defer edited.Store(true)
		// One edit in each third, once the zone has used up what it had saved for a burst.
		for i := 0; i < len(resident) && err == nil; i++ {
			err = errors.Join(pause(running, time.Until(began.Add(third*time.Duration(i)+third/4))), c.timePolicy(running, &busy))
		}
		return err
	})
	group.Go(func() (err error) {
		for i := 0; i < len(resident) && err == nil; i++ {
			if err = pause(running, time.Until(began.Add(third*time.Duration(i+1)))); err == nil {
				resident[i], err = c.kds.resident()
			}
		}
		return err
	})
	cpu, err := cpuOf(group.Wait, c.kds.process)
	lasted := time.Since(began).Seconds()
	rate := float64(c.load.moves.Load()-movesBefore) / lasted
	if err := errors.Join(err, c.checkLastMove(ctx)); err != nil {
		return err
	}
	c.report.add(row{
		work: fmt.Sprintf("%s: a mesh-wide policy under %.0f moves a second", c.load, rate), server: c.kds.name, times: busy, cores: cpu.Seconds() / lasted, target: "3x; flat",
		result: fmt.Sprintf("%s; %s, %s and %s after each third", ratio(busy.median(), quiet.median(), "quiet"), resident[0], resident[1], resident[2]),
	})
	return nil
}

// keepMoving makes up for a write that was late.
func (c *crowd) keepMoving(ctx context.Context, churner int, isOver func() bool) error {
	const gap = time.Second * movesPerWrite * churners / movesPerSecond
	service := churner * c.services / churners
	for next := time.Now().Add(gap * time.Duration(churner) / churners); !isOver(); next = next.Add(gap) {
		moved := make([]*api.Resource, min(movesPerWrite, c.services))
		for i := range moved {
			service = (service + 1) % c.services
			moved[i], _ = c.load.move(service)
		}
		if err := pause(ctx, time.Until(next)); err != nil {
			return err
		}
		if _, err := c.kds.write(ctx, moved...); err != nil {
			return err
		}
	}
	return nil
}

// checkLastMove shows that the zone has come out of the churn.
func (c *crowd) checkLastMove(ctx context.Context) error {
	_, err := c.move(ctx, &spent{}, 0)
	return err
}
