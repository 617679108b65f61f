// Package sidecar runs one Envoy as a Dataplane of a zone, so that neither its
// start nor its stop fails a caller's request.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/freeport"
)

const (
	pollInterval = 25 * time.Millisecond
	// leaveTimeout bounds each step of a stop that needs the zone, which may be down.
	leaveTimeout = 5 * time.Second
)

// Config sets up a sidecar.
type Config struct {
	Options
	Zone      *client.Client
	Dataplane *api.Resource
	// Envoy is the path of the program, and EnvoyLog gets its output.
	Envoy       string
	EnvoyLog    io.Writer
	Concurrency uint
	DrainTime   time.Duration
	// Timeout bounds the start.
	Timeout time.Duration
	Logger  *slog.Logger
	// OnReady, if set, is called once callers can reach the proxy.
	OnReady func()
}

type sidecar struct {
	Config
	// earlier is the Dataplane that the start replaced, until the proxy is ready.
	earlier *api.Resource
	// registered is the revision that holds the proxy's own Dataplane.
	registered api.Revision
}

// Run serves until ctx ends or Envoy exits. It leaves neither Envoy nor the Dataplane
// behind, but a start that fails puts back the Dataplane that it found.
func Run(ctx context.Context, config Config) error {
	s := &sidecar{Config: config}
	s.Logger = s.Logger.With("proxy", s.Dataplane.Name)
	var ports freeport.Picker
	defer ports.Close()
	if s.AdminPort = s.adminPortOf(s.Dataplane); s.AdminPort == 0 {
		picked, err := ports.Pick()
		if err != nil {
			return err
		}
		s.AdminPort = picked.Port()
	}
	starting, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	if err := s.register(starting); err != nil {
		return err
	}
	// A stop has to go on after ctx has ended.
	stopping := context.WithoutCancel(ctx)
	defer s.deregister(stopping)
	envoy, err := s.startEnvoy()
	if err != nil {
		return err
	}
	defer envoy.stop()
	if err := s.join(starting, envoy); err != nil && ctx.Err() == nil {
		return err
	}
	select {
	case <-envoy.exited:
		return envoy.exitError()
	case <-ctx.Done():
		s.leave(stopping)
		s.Logger.Info("draining")
		return envoy.drain(stopping, s.DrainTime, s.Logger)
	}
}

// poll calls try until it is done or fails for good. The error of an expired ctx includes try's last.
func poll(ctx context.Context, try func() (final bool, err error)) error {
	var last error
	for {
		final, err := try()
		if final && (err == nil || ctx.Err() == nil) {
			return err
		}
		if ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return errors.Join(last, ctx.Err())
		case <-time.After(pollInterval):
		}
	}
}

// isFinal is false while the zone is starting, down, or still without its mesh.
func isFinal(err error) bool {
	refusal, refused := errors.AsType[*rest.Error](err)
	return err == nil || errors.Is(err, errNotAZone) || refused && refusal.Status != http.StatusNotFound && refusal.Status < http.StatusInternalServerError
}

func (s *sidecar) isOwn(p rest.Proxy) bool {
	return p.Mesh == s.Dataplane.Mesh && p.Name == s.Dataplane.Name
}

// register makes the Dataplane known, but not yet an endpoint.
func (s *sidecar) register(ctx context.Context) error {
	waiting := false
	return poll(ctx, func() (bool, error) {
		err := s.tryToRegister(ctx)
		if !isFinal(err) && !waiting {
			waiting = true
			s.Logger.Warn("waiting to register", "reason", err)
		}
		return isFinal(err), err
	})
}

func (s *sidecar) tryToRegister(ctx context.Context) (err error) {
	if s.Options, err = s.Locate(ctx, s.Zone); err != nil {
		return err
	}
	proxies, err := s.Zone.Proxies(ctx, s.Dataplane.Mesh)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(proxies, func(p rest.Proxy) bool { return s.isOwn(p) && p.State != rest.Offline }) {
		return fmt.Errorf("another Envoy is connected as %s", s.Dataplane.Key)
	}
	if s.earlier, err = s.Zone.Get(ctx, s.Dataplane.Key); err != nil && !client.HasStatus(err, http.StatusNotFound) {
		return err
	}
	applied, err := s.Zone.Apply(ctx, []*api.Resource{notReady(s.Dataplane)}, client.ApplyOptions{})
	s.registered = applied.Revision
	for _, result := range applied.Results {
		for _, warning := range result.Warnings {
			s.Logger.Warn("the zone warns of the Dataplane", "field", warning.Field, "reason", warning.Reason)
		}
	}
	return err
}

func (s *sidecar) write(ctx context.Context, dataplane *api.Resource) (api.Revision, error) {
	applied, err := s.Zone.Apply(ctx, []*api.Resource{dataplane}, client.ApplyOptions{})
	return applied.Revision, err
}

func notReady(dataplane *api.Resource) *api.Resource {
	spec := proto.CloneOf(dataplane.Spec.(*meshpb.Dataplane))
	for _, inbound := range spec.GetNetworking().GetInbound() {
		if inbound.GetState() == meshpb.Inbound_Ready {
			inbound.State = meshpb.Inbound_NotReady
		}
	}
	dataplane = dataplane.Clone()
	dataplane.Spec = spec
	return dataplane
}

// join makes the proxy an endpoint, once Envoy has its listeners and has rejected none.
func (s *sidecar) join(ctx context.Context, envoy *envoyProcess) error {
	var problems []string
	err := poll(ctx, func() (bool, error) {
		if err := envoy.exitError(); err != nil {
			return true, err
		}
		isLive := envoy.isLive(ctx)
		if _, err := s.Zone.ProxiesBehind(ctx, s.registered, 0); err != nil {
			return false, err // the zone has not yet built from that revision
		}
		// A proxy that has lost its stream is not behind either, so it must be seen as synced.
		proxies, err := s.Zone.Proxies(ctx, s.Dataplane.Mesh)
		switch i := slices.IndexFunc(proxies, s.isOwn); {
		case i >= 0 && proxies[i].Rejection != "":
			return true, fmt.Errorf("the proxy rejected %s", proxies[i].Rejection)
		case err == nil && (i < 0 || proxies[i].State != rest.Synced || !isLive):
			return false, fmt.Errorf("the proxy has not got its configuration from %s", s.XDSAddress)
		case err == nil:
			problems = proxies[i].Problems
			_, err = s.write(ctx, s.Dataplane)
		}
		return err == nil, err
	})
	if err != nil {
		return err
	}
	s.earlier = nil
	for _, problem := range problems {
		s.Logger.Warn("part of the configuration has no effect", "reason", problem)
	}
	s.Logger.Info("the proxy is ready", "admin", envoy.admin)
	if s.OnReady != nil {
		s.OnReady()
	}
	return nil
}

// leave returns when the callers have acknowledged that the proxy is no endpoint any more.
func (s *sidecar) leave(ctx context.Context) {
	s.Logger.Info("leaving the endpoints")
	ctx, cancel := context.WithTimeout(ctx, 2*leaveTimeout)
	defer cancel()
	var behind []rest.Proxy
	err := poll(ctx, func() (bool, error) {
		// Someone may have edited the Dataplane since; that must not be undone under open requests.
		current, err := s.Zone.Get(ctx, s.Dataplane.Key)
		if err != nil {
			return client.HasStatus(err, http.StatusNotFound) || isFinal(err), err
		}
		revision, err := s.write(ctx, notReady(current))
		if err == nil {
			behind, err = s.Zone.ProxiesBehind(ctx, revision, leaveTimeout)
		}
		return isFinal(err), err
	})
	if err != nil && !client.HasStatus(err, http.StatusNotFound) {
		s.Logger.Warn("could not leave the endpoints, so callers may still send requests here", "error", err)
	}
	for _, caller := range behind {
		s.Logger.Warn("a proxy has not acknowledged the change, and may still send requests here", "caller", caller.Name, "state", caller.State)
	}
}

func (s *sidecar) deregister(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if s.earlier != nil {
		if _, err := s.write(ctx, s.earlier); err != nil {
			s.Logger.Warn("could not put back the Dataplane that was there before", "error", err)
		}
		return
	}
	if _, err := s.Zone.Delete(ctx, s.Dataplane.Key); err != nil && !client.HasStatus(err, http.StatusNotFound) {
		s.Logger.Warn("could not delete the Dataplane; delete it once the zone is back", "error", err)
	}
}
