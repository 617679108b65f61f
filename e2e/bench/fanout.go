package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/bench/internal/simzone"
)

const (
	firstSyncWork = ": first sync"
	editWork      = ": an edit reaches the last"
	idleWork      = ": idle"

	// An edit takes Kuma seconds.
	kumaEdits = 10
	restarts  = 3
)

// fanOut is kds and the floor under one load.
type fanOut struct {
	*system
	load       fanOutLoad
	kds, floor *contender
	// What Kuma is compared with.
	firstSync, edited timing
}

func (s *system) measureFanOut(ctx context.Context) error {
	own := s.part("kds")
	f, err := own.startFanOut(ctx, s.zones, max(s.services/s.zones, 1), "under 1 s")
	if err != nil {
		return err
	}
	if err := f.measureEdits(ctx, "2x; 100 MiB"); err != nil {
		return err
	}
	if err := f.measureIdle(ctx, "0.01 cores"); err != nil {
		return err
	}
	if err := f.measureStall(ctx); err != nil || s.kumaBin == "" {
		return err
	}
	own.stop()
	const watchdog = "KUMA_EXPERIMENTAL_KDS_EVENT_BASED_WATCHDOG_"
	return errors.Join(f.measureKuma(ctx, s.part("kuma"), "Kuma"),
		f.measureKuma(ctx, s.part("kuma-events"), "Kuma, events", watchdog+"ENABLED=true", watchdog+"FLUSH_INTERVAL=10ms"))
}

func (s *system) measureManyZones(ctx context.Context) error {
	f, err := s.startFanOut(ctx, s.manyZones, 1, "3x")
	if err != nil {
		return err
	}
	if err := f.measureEdits(ctx, "1.5x; 400 MiB"); err != nil {
		return err
	}
	if err := f.measureIdle(ctx, "0.02 cores"); err != nil {
		return err
	}
	return f.measureRestarts(ctx)
}

func (f *fanOut) profileAs(ctx context.Context, name string, length time.Duration) {
	f.profile(ctx, f.kds.controlPlane, fmt.Sprintf("%d-zones-%s", len(f.load.services), name), length)
}

// startFanOut measures the first sync.
func (s *system) startFanOut(ctx context.Context, zones, servicesEach int, target string) (f *fanOut, err error) {
	f = &fanOut{system: s}
	if f.load, err = s.newFanOutLoad(zones, servicesEach); err != nil {
		return nil, err
	}
	if f.kds, err = s.startGlobal(ctx, f.load); err != nil {
		return nil, err
	}
	f.profileAs(ctx, "first-sync", time.Second*time.Duration(1+zones/100))
	if err := errors.Join(f.kds.connect(ctx, &f.firstSync, f.load.everything()), f.checkLive(ctx)); err != nil {
		return nil, err
	}
	if f.floor, err = s.startFloor(ctx, f.load, f.kds); err != nil {
		return nil, err
	}
	var least timing
	if err := f.floor.connect(ctx, &least, f.load.everything()); err != nil {
		return nil, err
	}
	work := f.load.String() + firstSyncWork
	own := f.firstSync.row(work, f.kds.name)
	own.result = fmt.Sprintf("%s; %s in %d responses", ratio(f.firstSync.timePerByte(), least.timePerByte(), "the floor per byte"), bytesize(f.firstSync.Bytes), f.firstSync.Responses)
	own.target = target
	s.report.add(own, least.row(work, f.floor.name))
	return f, nil
}

// checkLive asks the global itself, which shows that it has tracked all that the zones said.
func (f *fanOut) checkLive(ctx context.Context) error {
	return until(ctx, func() error {
		links, err := f.kds.Links(ctx)
		if err != nil || len(links) != len(f.load.services) {
			return errors.Join(err, fmt.Errorf("the global knows %d zones", len(links)))
		}
		for _, link := range links {
			if link.State != rest.Synced {
				return fmt.Errorf("the global shows %s as %s", link.Zone, link.State)
			}
		}
		if watermarks, err := f.kds.metric(ctx, "kds_watermarks_total"); err != nil || int(watermarks) < len(links) {
			return errors.Join(err, errors.New("the global lacks watermarks"))
		}
		return nil
	})
}

func (f *fanOut) measureEdits(ctx context.Context, target string) error {
	f.profileAs(ctx, "edits", time.Second*time.Duration(3+len(f.load.services)/150))
	timings, err := f.load.edit(ctx, f.edits, f.kds, f.floor)
	if err != nil {
		return err
	}
	f.edited = timings[0]
	work := f.load.String() + editWork
	own, least := f.edited.row(work, f.kds.name), timings[1].row(work, f.floor.name)
	own.result, own.target = fmt.Sprintf("%s; %d responses each", ratio(own.times.median(), least.times.median(), "the floor"), f.edited.Responses/int64(f.edits)), target
	var ownErr, leastErr error
	own.peak, ownErr = f.kds.peak()
	least.peak, leastErr = f.floor.peak()
	f.report.add(own, least)
	return errors.Join(ownErr, leastErr, f.checkLive(ctx))
}

func (f *fanOut) measureIdle(ctx context.Context, target string) error {
	var own float64
	began := time.Now()
	least, err := cpuOf(func() (err error) {
		own, err = f.idleCores(ctx, f.kds.process)
		return err
	}, f.floor.process)
	work := f.load.String() + idleWork
	f.report.add(row{work: work, server: f.kds.name, cores: own, target: target}, row{work: work, server: f.floor.name, cores: least.Seconds() / time.Since(began).Seconds()})
	return errors.Join(err, f.kds.zones.Err(), f.floor.zones.Err())
}

// measureRestarts kills each server, and has all zones dial once its successor is up.
func (f *fanOut) measureRestarts(ctx context.Context) error {
	var timings [2]timing
	for round := range restarts {
		for i, c := range []*contender{f.kds, f.floor} {
			c.kill()
			c.zones.Disconnect()
			var err error
			if c.process, err = f.start(exec.Command(c.command.Args[0], c.command.Args[1:]...)); err != nil {
				return err
			}
			if err := c.awaitAPI(ctx, "/ready"); err != nil {
				return err
			}
			if c == f.kds && round == restarts-1 {
				f.profileAs(ctx, "restart", 4*time.Second)
			}
			if err := c.connect(ctx, &timings[i], simzone.Goal{}); err != nil {
				return err
			}
		}
	}
	work := f.load.String() + ": all reconnect after a restart"
	own := timings[0].row(work, f.kds.name)
	// The time per byte would favour kds, whose zones also send watermarks.
	own.result = fmt.Sprintf("%s; %d resent, %d listed", ratio(own.times.median(), timings[1].times.median(), "the floor"), timings[0].Items, timings[0].Listed)
	own.target = "3x; 0, 0"
	f.report.add(own, timings[1].row(work, f.floor.name))
	return f.checkLive(ctx)
}

func (f *fanOut) measureKuma(ctx context.Context, s *system, name string, settings ...string) error {
	defer s.stop()
	kuma, err := s.startKumaGlobal(ctx, name, f.load, settings...)
	if err != nil {
		return err
	}
	var firstSync timing
	if err := kuma.connect(ctx, &firstSync, f.load.everything()); err != nil {
		return err
	}
	synced := firstSync.row(f.load.String()+firstSyncWork, kuma.name)
	synced.result = ratio(firstSync.times.median(), f.firstSync.times.median(), "kds")
	s.report.add(synced)
	timings, err := f.load.edit(ctx, min(s.edits, kumaEdits), kuma)
	if err != nil {
		return err
	}
	edited := timings[0].row(f.load.String()+editWork, kuma.name)
	edited.result = ratio(edited.times.median(), f.edited.times.median(), "kds")
	cores, idleErr := s.idleCores(ctx, kuma.process)
	edited.peak, err = kuma.peak()
	s.report.add(edited, row{work: f.load.String() + idleWork, server: name, cores: cores})
	return errors.Join(idleErr, err, kuma.zones.Err())
}
