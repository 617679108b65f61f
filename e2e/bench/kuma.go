package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/kds-mesh/kds/api"
)

// startKuma runs kuma-cp as a global or a zone, with its defaults but for its store, TLS and ports.
// It has no setting for the address of most of those.
func (s *system) startKuma(mode api.Origin, settings ...string) (*controlPlane, error) {
	home, err := filepath.Abs(s.dir)
	ports := map[string]uint16{}
	command := exec.Command(filepath.Join(s.kumaBin, "kuma-cp"), "run")
	command.Env = append([]string{
		"HOME=" + home, "KUMA_GENERAL_WORK_DIR=" + home, "KUMA_MODE=" + string(mode), "KUMA_STORE_TYPE=memory", "KUMA_MULTIZONE_GLOBAL_KDS_TLS_ENABLED=false",
		"KUMA_REPORTS_ENABLED=false", "KUMA_METRICS_OPENTELEMETRY_ENABLED=false", "KUMA_MONITORING_ASSIGNMENT_SERVER_ENABLED=false",
		"KUMA_API_SERVER_HTTP_INTERFACE=127.0.0.1", "KUMA_API_SERVER_HTTPS_ENABLED=false", "KUMA_INTER_CP_CATALOG_INSTANCE_ADDRESS=127.0.0.1",
	}, settings...)
	for _, server := range []string{"API_SERVER_HTTP", "MULTIZONE_GLOBAL_KDS_GRPC", "DP_SERVER", "DIAGNOSTICS_SERVER", "INTER_CP_SERVER"} {
		address, pickErr := s.ports.Pick()
		ports[server], err = address.Port(), errors.Join(err, pickErr)
		command.Env = append(command.Env, fmt.Sprintf("KUMA_%s_PORT=%d", server, address.Port()))
	}
	if err != nil {
		return nil, err
	}
	plane := &controlPlane{url: fmt.Sprint("http://127.0.0.1:", ports["API_SERVER_HTTP"]), address: fmt.Sprint("127.0.0.1:", ports["MULTIZONE_GLOBAL_KDS_GRPC"])}
	if mode == api.OriginZone {
		plane.address = fmt.Sprint("127.0.0.1:", ports["DP_SERVER"])
	}
	plane.process, err = s.start(command)
	return plane, err
}

// putInKuma writes a resource of a mesh, and returns when the call began.
func (c *controlPlane) putInKuma(ctx context.Context, r *api.Resource) (time.Time, error) {
	descriptor := api.NewTypes().Get(r.Type)
	form, err := descriptor.Marshal(r)
	if err != nil {
		return time.Time{}, err
	}
	return put(ctx, fmt.Sprintf("%s/meshes/%s/%s/%s", c.url, r.Mesh, descriptor.Plural, r.Name), form)
}
