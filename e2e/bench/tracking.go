package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// changesPerEdit multiplies the samples, because the difference that is looked for is small.
const changesPerEdit = 10

// change returns once a request shows it, which needs no tracking.
func (s *kdsSite) change(ctx context.Context, version int) error {
	_, err := s.global.apply(ctx, routeTo(version))
	for answer := ""; err == nil && answer != fmt.Sprint(version); time.Sleep(500 * time.Microsecond) {
		answer, err = get(ctx, s.frontend)
	}
	return err
}

// measureTracking gives the same changes, in turn, to the build that ships and to one with the tag untracked.
func (s *system) measureTracking(ctx context.Context) (err error) {
	var sites [2]*kdsSite
	for i, bin := range []string{s.bin, s.untrackedBin} {
		part := s.part(fmt.Sprint(i))
		part.bin, part.edits = bin, 1
		if sites[i], err = part.startSite(ctx); err != nil {
			return err
		}
	}
	changes := s.edits * changesPerEdit
	busy, err := spentOn(sites, func() (err error) {
		for i := 1; i <= changes && err == nil; i++ {
			err = errors.Join(sites[0].change(ctx, i%2), sites[1].change(ctx, i%2))
		}
		return err
	})
	if err != nil {
		return err
	}
	for i, site := range sites {
		if reports, err := site.global.metric(ctx, "kds_watermarks_total"); err != nil || (reports > 0) != (i == 0) {
			return errors.Join(err, errors.New("-bin must hold a build with tracking, and -untracked-bin one without"))
		}
	}
	time.Sleep(2 * time.Second) // what follows the last change is not idling
	idle, err := spentOn(sites, func() error { return pause(ctx, s.idle) })
	const perChange, whenIdle = "tracking: a change, in a global and a zone", "tracking: the two idle"
	s.report.add(
		row{work: perChange, server: "kds", cpu: busy[0] / time.Duration(changes), result: ratio(busy[0], busy[1], "untracked"), target: "1.1x"},
		row{work: perChange, server: "kds, untracked", cpu: busy[1] / time.Duration(changes)},
		row{work: whenIdle, server: "kds", cores: idle[0].Seconds() / s.idle.Seconds(), target: "no more"},
		row{work: whenIdle, server: "kds, untracked", cores: idle[1].Seconds() / s.idle.Seconds()})
	return err
}

func spentOn(sites [2]*kdsSite, work func() error) (spent [2]time.Duration, err error) {
	spent[0], err = cpuOf(func() (err error) {
		spent[1], err = cpuOf(work, sites[1].servers...)
		return err
	}, sites[0].servers...)
	return spent, err
}
