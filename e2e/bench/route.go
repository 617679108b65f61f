package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/kds-mesh/kds/api/rest"
)

func routeTo(version string) string {
	return `{type: MeshHTTPRoute, name: shift, spec: {to: [{targetRef: {kind: MeshService, name: backend}, rules: [{matches: [{path: {type: PathPrefix, value: /}}],
		default: {backendRefs: [{kind: MeshServiceSubset, name: backend, tags: {version: ` + version + `}}]}}]}]}}`
}

// measureRoute times from the call of apply on the global to the first answer of
// the new backend through real Envoy. Each route needs a cluster that Envoy does not have.
func (s *system) measureRoute(ctx context.Context) error {
	global, _, frontend, err := s.startSite(ctx)
	if err != nil {
		return err
	}
	var times samples
	for i := 1; i <= s.edits; i++ {
		applied := make(chan error, 1)
		began := time.Now()
		go func() { _, err := global.apply(ctx, routeTo(fmt.Sprint("v", i))); applied <- err }()
		for answer := ""; answer != fmt.Sprint(i%2); {
			if answer, err = get(ctx, frontend); err != nil {
				return fmt.Errorf("a request failed: %w", err)
			}
		}
		times = append(times, time.Since(began))
		if err := <-applied; err != nil {
			return err
		}
	}
	s.report.add(row{work: "apply to the first request on the new route", server: "kds", times: times})
	return nil
}

// startSite returns a global, its one zone, and the URL of an outbound there.
func (s *system) startSite(ctx context.Context) (global, zone *controlPlane, frontend string, err error) {
	global, err = s.startControlPlane(ctx, "kds-global", "--kds-addr")
	if err != nil {
		return nil, nil, "", err
	}
	if _, err := global.apply(ctx, routeTo("v0")); err != nil {
		return nil, nil, "", err
	}
	token, err := global.CreateToken(ctx, rest.TokenRequest{Grant: rest.Grant{Name: "east", Role: rest.RoleZone}, ValidFor: "1h"})
	if err != nil {
		return nil, nil, "", err
	}
	zone, err = s.startControlPlane(ctx, "kds-zone", "--xds-addr", "--join", token.Secret)
	if err != nil {
		return nil, nil, "", err
	}
	outbound, err := s.ports.Pick()
	if err != nil {
		return nil, nil, "", err
	}
	dataplanes := []string{fmt.Sprintf("{type: Dataplane, name: web, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: backend}}]}}", outbound.Port())}
	ports := []int{s.startBackend("0"), s.startBackend("1")}
	for i := range s.edits + 1 {
		dataplanes = append(dataplanes, fmt.Sprintf(`{type: Dataplane, name: v%d, networking: {address: 127.0.0.1, inbound: [
			{port: %d, tags: {kuma.io/service: backend, kuma.io/protocol: http, version: v%[1]d}}]}}`, i, ports[i%2]))
	}
	if _, err := zone.apply(ctx, dataplanes...); err != nil {
		return nil, nil, "", err
	}
	frontend = "http://" + outbound.String()
	return global, zone, frontend, s.startEnvoy(ctx, zone, "web", frontend)
}

const drainTime = time.Second

// startEnvoy runs that of a Dataplane, on delta ADS, and waits until a URL answers.
func (s *system) startEnvoy(ctx context.Context, zone *controlPlane, name, url string) error {
	bootstrap, err := exec.CommandContext(ctx, filepath.Join(s.bin, "kdsctl"), "--api", zone.url, "proxy", "bootstrap", name).Output()
	if err != nil {
		return err
	}
	path := filepath.Join(s.dir, name+".json")
	if err := os.WriteFile(path, bootstrap, 0o600); err != nil {
		return err
	}
	if _, err := s.start(exec.Command(s.envoy, "-c", path, "--concurrency", "1", "--disable-hot-restart", "--drain-time-s", fmt.Sprint(drainTime.Seconds()))); err != nil {
		return err
	}
	return until(ctx, func() error { _, err := get(ctx, url); return err })
}

func (s *system) startBackend(answer string) int {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) }))
	s.stops = append(s.stops, server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}
