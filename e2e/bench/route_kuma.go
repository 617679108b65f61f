package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/kds-mesh/kds/api"
)

// startKumaSite runs a global, a zone and a kuma-dp, with Kuma's default timers.
func (s *system) startKumaSite(ctx context.Context) (*site, error) {
	global, err := s.part("global").startKuma(api.OriginGlobal)
	if err == nil {
		err = global.awaitAPI(ctx, "/meshes/default")
	}
	if err != nil {
		return nil, err
	}
	zone, err := s.startKuma(api.OriginZone, "KUMA_MULTIZONE_ZONE_NAME=east", "KUMA_MULTIZONE_ZONE_GLOBAL_ADDRESS=grpc://"+global.address,
		"KUMA_DP_SERVER_AUTHN_DP_PROXY_TYPE=none")
	if err != nil {
		return nil, err
	}
	resources, err := parse(append(s.versionedBackends(), routeTo(0))...)
	err = errors.Join(err, zone.awaitAPI(ctx, "/meshes/default"))
	for i := 0; i < len(resources) && err == nil; i++ {
		if r := resources[i]; r.Type == api.DataplaneType {
			r.Labels = map[string]string{api.OriginLabel: string(api.OriginZone)}
			_, err = zone.putInKuma(ctx, r)
		} else {
			_, err = global.putInKuma(ctx, r)
		}
	}
	if err != nil {
		return nil, err
	}
	kuma := &site{mayFail: true, servers: []*process{global.process, zone.process}, prepare: func(version int) (write, error) {
		// Spreads the edits over the period of Kuma's timers.
		time.Sleep(time.Duration(version) * time.Second / kumaEdits)
		route, err := parse(routeTo(version))
		return func(ctx context.Context) error { _, err := global.putInKuma(ctx, route[0]); return err }, err
	}}
	kuma.frontend, err = s.startKumaDP(ctx, zone)
	return kuma, err
}

// startKumaDP returns the URL of its outbound, once that leads to the first version.
func (s *system) startKumaDP(ctx context.Context, zone *controlPlane) (string, error) {
	// The system's own folder is too long for the path of a Unix socket.
	dir, err := os.MkdirTemp("", "dp")
	var ports [4]uint16
	for i := range ports {
		address, pickErr := s.ports.Pick()
		ports[i], err = address.Port(), errors.Join(err, pickErr)
	}
	if err != nil {
		return "", err
	}
	s.stops = append(s.stops, func() { _ = os.RemoveAll(dir) })
	file := filepath.Join(dir, "web.yaml")
	dataplane := caller(ports[0], fmt.Sprintf(", admin: {port: %d}, inbound: [{port: %d, servicePort: 1, tags: {kuma.io/service: web}}]", ports[1], ports[2]))
	if err := os.WriteFile(file, []byte("# YAML\n"+dataplane), 0o600); err != nil {
		return "", err
	}
	command := exec.Command(filepath.Join(s.kumaBin, "kuma-dp"), "run", "--cp-address", "https://"+zone.address, "--ca-cert-file", filepath.Join(s.dir, "kuma-cp.crt"),
		"--dataplane-file", file, "--work-dir", dir, "--binary-path", s.envoy, "--concurrency", "1", "--dns-enabled=false")
	command.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, fmt.Sprint("KUMA_READINESS_PORT=", ports[3])}
	proxy, err := s.start(command)
	if err != nil {
		return "", err
	}
	frontend := fmt.Sprint("http://127.0.0.1:", ports[0])
	return frontend, proxy.explain(until(ctx, func() error {
		for range 20 {
			if answer, err := get(ctx, frontend); answer != "0" {
				return errors.Join(err, errors.New("the first route is not in force"))
			}
		}
		return nil
	}))
}
