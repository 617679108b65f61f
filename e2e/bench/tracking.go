package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"
)

// roundsPerEdit multiplies the samples, because a process counts its CPU time in steps of 10 ms.
const roundsPerEdit = 10

// cpuCost is in seconds of the global and the zone together.
type cpuCost struct {
	perChange, idle float64
}

// trackedSite is a global, a zone and an Envoy of one build.
type trackedSite struct {
	global, zone *controlPlane
	frontend     string
}

func (t trackedSite) cpu(ctx context.Context) (float64, error) {
	global, globalErr := t.global.metric(ctx, "process_cpu_seconds_total")
	zone, zoneErr := t.zone.metric(ctx, "process_cpu_seconds_total")
	return global + zone, errors.Join(globalErr, zoneErr)
}

// change returns once a request shows it, which needs no tracking.
func (t trackedSite) change(ctx context.Context, version int) error {
	_, err := t.global.apply(ctx, routeTo(fmt.Sprint("v", version)))
	for answer := ""; err == nil && answer != fmt.Sprint(version); time.Sleep(500 * time.Microsecond) {
		answer, err = get(ctx, t.frontend)
	}
	return err
}

// measureTracking gives the same changes, in turn, to the build that ships and to one with the tag untracked.
func measureTracking(ctx context.Context, settings settings, dir string) (costs [2]cpuCost, err error) {
	var sites [2]trackedSite
	for i, bin := range []string{settings.bin, settings.untrackedBin} {
		s := &system{settings: settings, dir: filepath.Join(dir, fmt.Sprint(i))}
		defer s.stop()
		s.bin, s.edits = bin, 1
		if sites[i].global, sites[i].zone, sites[i].frontend, err = s.startSite(ctx); err != nil {
			return costs, err
		}
	}
	changes := settings.edits * roundsPerEdit
	busy, err := spentOn(ctx, sites, func() (err error) {
		for i := 1; i <= changes && err == nil; i++ {
			err = errors.Join(sites[0].change(ctx, i%2), sites[1].change(ctx, i%2))
		}
		return err
	})
	if err != nil {
		return costs, err
	}
	for i, site := range sites {
		if reports, err := site.global.metric(ctx, "kds_watermarks_total"); err != nil || (reports > 0) != (i == 0) {
			return costs, errors.Join(err, errors.New("-bin must hold a build with tracking, and -untracked-bin one without"))
		}
	}
	time.Sleep(2 * time.Second) // what follows the last change is not idling
	idle, err := spentOn(ctx, sites, func() error {
		select {
		case <-time.After(settings.idle):
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	for i := range costs {
		costs[i] = cpuCost{perChange: busy[i] / float64(changes), idle: idle[i]}
	}
	return costs, err
}

func spentOn(ctx context.Context, sites [2]trackedSite, work func() error) (spent [2]float64, err error) {
	for i, site := range sites {
		if spent[i], err = site.cpu(ctx); err != nil {
			return spent, err
		}
	}
	if err := work(); err != nil {
		return spent, err
	}
	for i, site := range sites {
		after, err := site.cpu(ctx)
		if err != nil {
			return spent, err
		}
		spent[i] = after - spent[i]
	}
	return spent, nil
}

func printTracking(table io.Writer, s settings, costs [2]cpuCost) {
	with, without := costs[0], costs[1]
	fmt.Fprintln(table, "\nCPU OF A GLOBAL AND A ZONE\tTRACKED\tUNTRACKED\tADDED\tAIM")
	fmt.Fprintf(table, "one change, mean of %d\t%.2f ms\t%.2f ms\t%+.1f%%\t10%%\n", s.edits*roundsPerEdit, with.perChange*1000, without.perChange*1000, (with.perChange/without.perChange-1)*100)
	fmt.Fprintf(table, "idle for %s, in steps of 10 ms\t%.0f ms\t%.0f ms\t%+.0f ms\t0 ms\n", s.idle, with.idle*1000, without.idle*1000, (with.idle-without.idle)*1000)
}
