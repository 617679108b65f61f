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
)

const drainTime = time.Second

// startEnvoy runs that of a Dataplane, on delta ADS, and waits until a URL answers.
func (s *system) startEnvoy(ctx context.Context, zone *controlPlane, name, url string) error {
	bootstrap, err := exec.CommandContext(ctx, filepath.Join(s.bin, "kdsctl"), "--api", zone.url, "proxy", "bootstrap", name).Output()
	if err != nil {
		return err
	}
	return s.runEnvoy(ctx, name+".json", bootstrap, url)
}

func (s *system) runEnvoy(ctx context.Context, file string, bootstrap []byte, url string) error {
	path := filepath.Join(s.dir, file)
	if err := os.WriteFile(path, bootstrap, 0o600); err != nil {
		return err
	}
	envoy, err := s.start(exec.Command(s.envoy, "-c", path, "--concurrency", "1", "--disable-hot-restart", "--drain-time-s", fmt.Sprint(drainTime.Seconds())))
	if err != nil {
		return err
	}
	return envoy.explain(until(ctx, func() error { _, err := get(ctx, url); return err }))
}

// startBackends returns the ports of two servers, each of which answers with its index.
func (s *system) startBackends() (ports [2]int) {
	for i := range ports {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, fmt.Sprint(i)) }))
		server.Config.Protocols = new(http.Protocols)
		server.Config.Protocols.SetHTTP1(true)
		server.Config.Protocols.SetUnencryptedHTTP2(true) // which Kuma's proxies speak
		server.Start()
		s.stops = append(s.stops, server.Close)
		ports[i] = server.Listener.Addr().(*net.TCPAddr).Port
	}
	return ports
}
