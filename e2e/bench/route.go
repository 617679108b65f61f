package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

// settleTime lies between two samples, so that what follows one change does not delay the next.
const settleTime = 10 * time.Millisecond

func routeTo(version int) string {
	return fmt.Sprintf(`{type: MeshHTTPRoute, name: shift, spec: {targetRef: {kind: Mesh}, to: [{targetRef: {kind: MeshService, name: backend},
		rules: [{matches: [{path: {type: PathPrefix, value: /}}], default: {backendRefs: [{kind: MeshServiceSubset, name: backend, tags: {version: v%d}}]}}]}]}}`, version)
}

type write func(context.Context) error

// site is a real Envoy and whatever configures it. Each version of its route needs a cluster that Envoy does
// not have yet. The backend of a version answers with that number's parity.
type site struct {
	frontend string
	servers  []*process
	// prepare does what belongs before the clock starts.
	prepare func(version int) (write, error)
	// A failed request ends the run, unless mayFail is set.
	mayFail bool
	failed  int
	times   samples
	cpu     time.Duration
}

// shift times from the call that writes a route to the first answer of its backend.
func (s *site) shift(ctx context.Context, version int) error {
	apply, err := s.prepare(version)
	if err != nil {
		return err
	}
	spent, err := cpuOf(func() (err error) {
		applied := make(chan error, 1)
		began := time.Now()
		go func() { applied <- apply(ctx) }()
		for answer := ""; answer != fmt.Sprint(version%2); {
			if answer, err = get(ctx, s.frontend); err != nil {
				if s.failed++; !s.mayFail || ctx.Err() != nil {
					return fmt.Errorf("a request failed: %w", err)
				}
			}
		}
		s.times = append(s.times, time.Since(began))
		return errors.Join(<-applied, pause(ctx, settleTime))
	}, s.servers...)
	s.cpu += spent
	return err
}

// shiftInTurn gives each site the same edits, so that a busy moment of the machine hits them alike.
func shiftInTurn(ctx context.Context, edits int, sites ...*site) error {
	for version := 1; version <= edits; version++ {
		for _, site := range sites {
			if err := site.shift(ctx, version); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *site) row(work, server, result, target string) row {
	r := row{work: work, server: server, times: s.times, cpu: s.cpu / time.Duration(len(s.times)), result: result, target: target}
	for _, p := range s.servers {
		peak, _ := p.peak() // its CPU time has just been read
		r.peak += peak
	}
	return r
}

func (s *system) measureRoute(ctx context.Context) error {
	floor, err := s.part("floor").startFloorSite(ctx)
	if err != nil {
		return err
	}
	own, err := s.part("kds").startSite(ctx)
	if err != nil {
		return err
	}
	s.profile(ctx, own.global, "route-global", 5*time.Second)
	s.profile(ctx, own.zone, "route-zone", 5*time.Second)
	if err := shiftInTurn(ctx, s.edits, floor, &own.site); err != nil {
		return err
	}
	const work = "apply, to the first request on the new route"
	s.report.add(own.row(work, "kds", ratio(own.times.median(), floor.times.median(), "the floor"), "2x"), floor.row(work, "floor", "", ""))
	if s.kumaBin == "" {
		return nil
	}
	kuma, err := s.part("kuma").startKumaSite(ctx)
	if err == nil {
		err = shiftInTurn(ctx, min(s.edits, kumaEdits), kuma)
	}
	if err == nil {
		s.report.add(kuma.row(work, "Kuma", fmt.Sprintf("%s; %d requests failed", ratio(kuma.times.median(), own.times.median(), "kds"), kuma.failed), "100x"))
	}
	return err
}

// kdsSite has a global, and a zone that has joined it over TLS.
type kdsSite struct {
	site
	global, zone *controlPlane
}

func (s *system) startSite(ctx context.Context) (*kdsSite, error) {
	global, err := s.startControlPlane(ctx, "kds-global", "--kds-addr")
	if err != nil {
		return nil, err
	}
	token, tokenErr := global.CreateToken(ctx, rest.TokenRequest{Grant: rest.Grant{Name: "east", Role: rest.RoleZone}, ValidFor: "1h"})
	outbound, portErr := s.ports.Pick()
	_, err = global.apply(ctx, routeTo(0))
	if err := errors.Join(tokenErr, portErr, err); err != nil {
		return nil, err
	}
	zone, err := s.startControlPlane(ctx, "kds-zone", "--xds-addr", "--join", token.Secret)
	if err != nil {
		return nil, err
	}
	if _, err := zone.apply(ctx, append(s.versionedBackends(), caller(outbound.Port(), ""))...); err != nil {
		return nil, err
	}
	own := &kdsSite{global: global, zone: zone, site: site{frontend: "http://" + outbound.String(), servers: []*process{global.process, zone.process}}}
	own.prepare = func(version int) (write, error) {
		route, err := parse(routeTo(version))
		return func(ctx context.Context) error { _, err := global.Apply(ctx, route, client.ApplyOptions{}); return err }, err
	}
	return own, s.startEnvoy(ctx, zone, "web", own.frontend)
}

func caller(port uint16, more string) string {
	return fmt.Sprintf("{type: Dataplane, name: web, mesh: default, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: backend}}]%s}}", port, more)
}

// versionedBackends returns a Dataplane for each version of the route.
func (s *system) versionedBackends() (dataplanes []string) {
	ports := s.startBackends()
	for i := range s.edits + 1 {
		dataplanes = append(dataplanes, fmt.Sprintf(`{type: Dataplane, name: v%d, networking: {address: 127.0.0.1, inbound: [
			{port: %d, tags: {kuma.io/service: backend, kuma.io/protocol: http, version: v%[1]d}}]}}`, i, ports[i%2]))
	}
	return dataplanes
}
