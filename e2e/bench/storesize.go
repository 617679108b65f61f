package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// resourcesPerFile is the size of the largest apply.
const resourcesPerFile = 10_000

// bulk returns resources that concern no running proxy. Of ten, eight are policies for the global, and a service and its Dataplane are for the zone.
func bulk(from, to int) (forGlobal, forZone []string) {
	for i := from; i < to; i++ {
		switch i % 10 {
		case 0:
			forZone = append(forZone, fmt.Sprintf("{type: MeshService, name: app-%d, spec: {selector: {dataplaneTags: {kuma.io/service: app-%[1]d}}, ports: [{port: 80}]}}", i/10))
		case 1:
			forZone = append(forZone, fmt.Sprintf(
				"{type: Dataplane, name: app-%d, labels: {app: app-%[1]d}, networking: {address: 127.0.0.1, inbound: [{port: 80, tags: {kuma.io/service: app-%[1]d}}]}}", i/10))
		default:
			forGlobal = append(forGlobal, bulkPolicy(i))
		}
	}
	return forGlobal, forZone
}

func bulkPolicy(i int) string {
	return fmt.Sprintf(`type: MeshTimeout
name: policy-%d
spec:
  targetRef: {kind: Dataplane, labels: {app: app-%d}}
  to:
    - targetRef: {kind: Mesh}
      default:
        http: {requestTimeout: 1s}`, i, i/10)
}

// fill returns once the global and the zone both hold that many more resources.
func (s *kdsSite) fill(ctx context.Context, resources int) error {
	for from := 0; from < resources; from += resourcesPerFile {
		forGlobal, forZone := bulk(from, min(from+resourcesPerFile, resources))
		_, zoneErr := s.zone.apply(ctx, forZone...)
		_, err := s.global.apply(ctx, forGlobal...)
		if err := errors.Join(zoneErr, err); err != nil {
			return err
		}
	}
	return until(ctx, func() error {
		spent, err := cpuOf(func() error { return pause(ctx, time.Second) }, s.servers...)
		if spent > 10*time.Millisecond {
			return errors.New("they are still at work")
		}
		return errors.Join(err, s.checkHeld(ctx, resources))
	})
}

// checkHeld looks for the last policy in the zone, and for the last Dataplane on the global.
func (s *kdsSite) checkHeld(ctx context.Context, resources int) error {
	holds := func(c *controlPlane, path, name string) error {
		list, err := get(ctx, c.url+"/meshes/default/"+path+"?filter[labels.kuma.io/display-name]="+name)
		if !strings.Contains(list, name) {
			return errors.Join(err, fmt.Errorf("%s has not been synced", name))
		}
		return nil
	}
	return errors.Join(holds(s.zone, "meshtimeouts", fmt.Sprint("policy-", resources-1)), holds(s.global, "dataplanes", fmt.Sprint("app-", resources/10-1)))
}

// measureStoreSize gives the same edits to a small and a large store, and restarts three sizes.
func (s *system) measureStoreSize(ctx context.Context) error {
	sizes := []int{s.resources / 100, s.resources / 10, s.resources}
	var sites []*kdsSite
	for _, size := range sizes {
		site, err := s.part(fmt.Sprint(size)).startSite(ctx)
		if err == nil {
			err = site.fill(ctx, size)
		}
		if err != nil {
			return err
		}
		sites = append(sites, site)
	}
	small, middle, large := sites[0], sites[1], sites[2]
	s.profile(ctx, large.global, "size-global", 5*time.Second)
	s.profile(ctx, large.zone, "size-zone", 5*time.Second)
	if err := shiftInTurn(ctx, s.edits, &small.site, &large.site); err != nil {
		return err
	}
	const work = "that change, by the resources stored"
	s.report.add(large.row(work, fmt.Sprint("kds, ", sizes[2]), ratio(large.times.median(), small.times.median(), fmt.Sprint("that with ", sizes[0])), "1.5x"),
		small.row(work, fmt.Sprint("kds, ", sizes[0]), "", ""))
	if s.profiles != "" {
		return nil // a restart would cut them off
	}
	return errors.Join(s.compareStarts(ctx, "a global starts, by the resources stored", sizes[1:], middle.global, large.global),
		s.compareStarts(ctx, "a zone starts, by the resources stored", sizes[1:], middle.zone, large.zone))
}

func (s *system) compareStarts(ctx context.Context, work string, sizes []int, planes ...*controlPlane) error {
	return s.compareSizes(work, sizes, func(i int) (*process, time.Duration, error) {
		planes[i].kill()
		began := time.Now()
		err := s.restart(ctx, planes[i])
		return planes[i].process, time.Since(began), err
	})
}

// compareSizes does some work three times at each of two sizes, each time in a new process.
func (s *system) compareSizes(work string, sizes []int, do func(i int) (*process, time.Duration, error)) error {
	rows := make([]row, len(sizes))
	for round := range 3 * len(sizes) {
		i := round % len(sizes)
		server, took, err := do(i)
		if err != nil {
			return err
		}
		rows[i].work, rows[i].server, rows[i].times = work, fmt.Sprint("kds, ", sizes[i]), append(rows[i].times, took)
		if rows[i].peak, err = server.peak(); err != nil {
			return err
		}
		if err := awaitQuiet(server); err != nil {
			return err
		}
	}
	each := func(i int) float64 { return rows[i].times.median().Seconds() / float64(sizes[i]) }
	rows[1].result, rows[1].target = ratio(each(1), each(0), "the time per resource"), "1x"
	s.report.add(rows[1], rows[0])
	return nil
}

// awaitQuiet lets a process finish what it does in the background.
func awaitQuiet(p *process) error {
	for {
		spent, err := cpuOf(func() error { time.Sleep(200 * time.Millisecond); return nil }, p)
		if err != nil || spent < 20*time.Millisecond {
			return err
		}
	}
}

// measureLargeApply times kdsctl with a file of policies, on an empty global.
func (s *system) measureLargeApply(ctx context.Context) error {
	sizes, round := []int{resourcesPerFile / 10, resourcesPerFile}, 0
	return s.compareSizes("kdsctl apply, by the resources in the file", sizes, func(i int) (*process, time.Duration, error) {
		round++
		part := s.part(fmt.Sprint(round))
		global, err := part.startControlPlane(ctx, "kds-global", "--kds-addr")
		if err != nil {
			return nil, 0, err
		}
		var file strings.Builder
		for n := range sizes[i] {
			file.WriteString(bulkPolicy(n) + "\n---\n")
		}
		path := filepath.Join(part.dir, "policies.yaml")
		if err := os.WriteFile(path, []byte(file.String()), 0o600); err != nil {
			return nil, 0, err
		}
		s.profile(ctx, global, fmt.Sprint("apply-", sizes[i]), 5*time.Second)
		began := time.Now()
		output, err := exec.CommandContext(ctx, filepath.Join(s.bin, "kdsctl"), "--api", global.url, "apply", "-f", path).Output()
		took := time.Since(began)
		if created := strings.Count(string(output), " created\n"); err == nil && created != sizes[i] {
			err = fmt.Errorf("%d of %d resources were created", created, sizes[i])
		}
		return global.process, took, err
	})
}
