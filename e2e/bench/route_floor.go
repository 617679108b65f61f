package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/kds-mesh/kds/e2e/bench/internal/scripted"
)

func runRouteFloor(ctx context.Context, args []string) error {
	var config scripted.Config
	if err := json.Unmarshal([]byte(args[0]), &config); err != nil {
		return err
	}
	return scripted.Run(ctx, config)
}

func (s *system) startFloorSite(ctx context.Context) (*site, error) {
	apiAddress, apiErr := s.ports.Pick()
	xds, xdsErr := s.ports.Pick()
	outbound, outboundErr := s.ports.Pick()
	config, err := json.Marshal(scripted.Config{APIAddress: apiAddress.String(), XDSAddress: xds.String(),
		File: filepath.Join(s.dir, "edits"), Backends: s.startBackends(), Edits: s.edits})
	if err := errors.Join(apiErr, xdsErr, outboundErr, err); err != nil {
		return nil, err
	}
	floor, err := s.startRole("route-floor", string(config))
	if err != nil {
		return nil, err
	}
	url := "http://" + apiAddress.String()
	if err := until(ctx, func() error { _, err := get(ctx, url); return err }); err != nil {
		return nil, floor.explain(err)
	}
	site := &site{frontend: "http://" + outbound.String(), servers: []*process{floor}, prepare: func(version int) (write, error) {
		body := routeTo(version)
		return func(ctx context.Context) error {
			_, err := call(ctx, http.MethodPost, fmt.Sprint(url, "/", version), strings.NewReader(body))
			return err
		}, nil
	}}
	return site, s.runEnvoy(ctx, "floor.yaml", []byte(scripted.Bootstrap(xds, outbound)), site.frontend)
}
