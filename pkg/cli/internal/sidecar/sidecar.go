// Package sidecar runs one Envoy as a Dataplane, ZoneIngress or ZoneEgress of a
// zone, so that neither its start nor its stop fails a caller's request.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/freeport"
	"github.com/kds-mesh/kds/pkg/cli/internal/mirror"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

const (
	pollInterval = 25 * time.Millisecond
	// exitCheck is how long a start waits on the zone before it looks whether Envoy still runs.
	exitCheck = 500 * time.Millisecond
	// leaveTimeout bounds each step of a stop that needs the zone, which may be down.
	leaveTimeout = 5 * time.Second
)

// Config sets up a sidecar.
type Config struct {
	Options
	Zone  *client.Client
	Proxy *api.Resource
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
	// earlier is the resource that the start replaced, until the proxy is ready.
	earlier *api.Resource
	// registered is the revision that holds the proxy's own resource.
	registered api.Revision
	// token is the newest.
	token atomic.Pointer[string]
	// tokens are those issued for this run that may still be valid.
	tokens []rest.Token
}

// Run serves until ctx ends or Envoy exits. It leaves no Envoy, resource, token
// or file behind, but a start that fails puts back the resource that it found.
func Run(ctx context.Context, config Config) (err error) {
	s := &sidecar{Config: config}
	s.Logger = s.Logger.With("proxy", s.Proxy.Name)
	var ports freeport.Picker
	defer ports.Close()
	if s.AdminPort = s.adminPortOf(s.Proxy); s.AdminPort == 0 {
		picked, err := ports.Pick()
		if err != nil {
			return err
		}
		s.AdminPort = picked.Port()
	}
	if s.Folder, err = MakeFolder(""); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(string(s.Folder))) }()
	// A stop has to go on after ctx has ended.
	stopping := context.WithoutCancel(ctx)
	defer s.revokeTokens(stopping)
	starting, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	if err := s.register(starting); err != nil {
		return err
	}
	defer s.deregister(stopping)
	return s.serve(ctx, starting)
}

// serve runs Envoy, and what it depends on, for a proxy that is registered.
func (s *sidecar) serve(ctx, starting context.Context) (err error) {
	var follow func(context.Context, *envoyProcess)
	if s.Transport == envoy.Files {
		log := &mirror.Log{}
		s.EnvoyLog = io.MultiWriter(log, s.EnvoyLog)
		if follow, err = s.prepareFiles(log); err != nil {
			return err
		}
	}
	process, err := s.startEnvoy()
	if err != nil {
		return err
	}
	defer process.stop()
	var background sync.WaitGroup
	defer background.Wait()
	running, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	if s.Credentials != nil {
		background.Go(func() { s.keepToken(running) })
	}
	if follow != nil {
		background.Go(func() { follow(running, process) })
	}
	if err := s.join(starting, process); err != nil && ctx.Err() == nil {
		return err
	}
	select {
	case <-process.exited:
		return process.exitError()
	case <-ctx.Done():
		s.leave(running)
		s.Logger.Info("draining")
		return process.drain(running, s.DrainTime, s.Logger)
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

// register makes the proxy known, but not yet an endpoint.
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
	known, err := s.Zone.AwaitProxy(ctx, s.Proxy.Key, 0, 0)
	if err != nil && !client.HasStatus(err, http.StatusNotFound) {
		return err
	}
	if err == nil && known.State != rest.Offline {
		return fmt.Errorf("another Envoy is connected as %s", s.Proxy.Key)
	}
	if s.earlier, err = s.Zone.Get(ctx, s.Proxy.Key); err != nil && !client.HasStatus(err, http.StatusNotFound) {
		return err
	}
	if s.Credentials != nil {
		s.Credentials.RenewedFile, s.Credentials.RenewedCheck = s.tokenFile(), s.tokenCheck()
		if len(s.tokens) == 0 {
			if err := s.renewToken(ctx); err != nil {
				return err
			}
		}
	}
	applied, err := s.Zone.Apply(ctx, []*api.Resource{notReady(s.Proxy)}, client.ApplyOptions{})
	s.registered = applied.Revision
	for _, result := range applied.Results {
		for _, warning := range result.Warnings {
			s.Logger.Warn("the zone warns of the "+string(s.Proxy.Type), "field", warning.Field, "reason", warning.Reason)
		}
	}
	return err
}

func (s *sidecar) write(ctx context.Context, proxy *api.Resource) (api.Revision, error) {
	applied, err := s.Zone.Apply(ctx, []*api.Resource{proxy}, client.ApplyOptions{})
	return applied.Revision, err
}

// notReady returns a proxy that nobody is sent to. An egress has no such form.
func notReady(proxy *api.Resource) *api.Resource {
	proxy = proxy.Clone()
	switch spec := proxy.Spec.(type) {
	case *meshpb.Dataplane:
		spec = proto.CloneOf(spec)
		for _, inbound := range spec.GetNetworking().GetInbound() {
			if inbound.GetState() == meshpb.Inbound_Ready {
				inbound.State = meshpb.Inbound_NotReady
			}
		}
		proxy.Spec = spec
	case *meshpb.ZoneIngress:
		if spec = proto.CloneOf(spec); spec.GetNetworking() != nil {
			spec.Networking.AdvertisedAddress, spec.Networking.AdvertisedPort = "", 0
		}
		proxy.Spec = spec
	}
	return proxy
}

// join makes the proxy an endpoint, once Envoy has its listeners.
func (s *sidecar) join(ctx context.Context, process *envoyProcess) error {
	var problems []string
	err := poll(ctx, func() (bool, error) {
		if err := process.exitError(); err != nil {
			return true, err
		}
		status, err := s.Zone.AwaitProxy(ctx, s.Proxy.Key, s.registered, exitCheck)
		switch {
		case err != nil:
		case status.Rejection != "" && s.runsLastGood(ctx, process):
			s.Logger.Warn("the proxy starts on its last good configuration", "rejected", status.Rejection)
			_, err = s.write(ctx, s.Proxy)
		case status.Rejection != "":
			return true, fmt.Errorf("the proxy rejected %s", status.Rejection)
		case status.State != rest.Synced || !process.isLive(ctx):
			return false, fmt.Errorf("the proxy has not got its configuration from %s", s.XDSAddress)
		default:
			problems = status.Problems
			_, err = s.write(ctx, s.Proxy)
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
	s.Logger.Info("the proxy is ready", "admin", process.admin)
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
		// Someone may have edited the resource since; that must not be undone under open requests.
		current, err := s.Zone.Get(ctx, s.Proxy.Key)
		if err != nil {
			return client.HasStatus(err, http.StatusNotFound) || isFinal(err), err
		}
		revision, err := s.withdraw(ctx, current)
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

// withdraw deletes an egress, whose Envoy keeps its configuration, and makes any other proxy not ready.
func (s *sidecar) withdraw(ctx context.Context, proxy *api.Resource) (api.Revision, error) {
	if proxy.Type != api.ZoneEgressType {
		return s.write(ctx, notReady(proxy))
	}
	deleted, err := s.Zone.Delete(ctx, proxy.Key)
	return deleted.Revision, err
}

func (s *sidecar) deregister(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if s.earlier != nil {
		if _, err := s.write(ctx, s.earlier); err != nil {
			s.Logger.Warn("could not put back the "+string(s.Proxy.Type)+" that was there before", "error", err)
		}
		return
	}
	if _, err := s.Zone.Delete(ctx, s.Proxy.Key); err != nil && !client.HasStatus(err, http.StatusNotFound) {
		s.Logger.Warn("could not delete the "+string(s.Proxy.Type)+"; delete it once the zone is back", "error", err)
	}
}
