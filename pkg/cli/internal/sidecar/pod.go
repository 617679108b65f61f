package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/kds-mesh/kds/internal/textfile"
)

// podTokenCheck is far shorter than the time by which the kubelet renews a token ahead of its expiry.
const podTokenCheck = 10 * time.Second

// PodConfig sets up the proxy of a Kubernetes Pod. Its Proxy has only a key, and it has no Zone.
type PodConfig struct {
	Config
	TokenFile string
	// Ready is where probes ask whether Envoy has its configuration.
	Ready netip.AddrPort
}

// RunInPod serves until ctx ends or Envoy exits. By then the zone has seen the Pod end, and taken it from its callers.
func RunInPod(ctx context.Context, config PodConfig) (err error) {
	s := &sidecar{Config: config.Config}
	if s.Folder, err = MakeFolder(""); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(string(s.Folder))) }()
	var renewals <-chan time.Time
	if s.Credentials != nil {
		s.Credentials.RenewedFile, s.Credentials.RenewedCheck, renewals = s.tokenFile(), podTokenCheck, time.Tick(podTokenCheck)
		if err := s.passOnToken(config.TokenFile); err != nil {
			return err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Ready.String())
	if err != nil {
		return fmt.Errorf("--ready-port: %w", err)
	}
	process, err := s.startEnvoy()
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer process.stop()
	probes := serveProbes(listener, process)
	defer func() { err = errors.Join(err, probes.Close()) }()
	for {
		select {
		case <-process.exited:
			return process.exitError()
		case <-ctx.Done():
			s.Logger.Info("draining")
			return process.drain(context.WithoutCancel(ctx), s.DrainTime, s.Logger)
		case <-renewals:
			if err := s.passOnToken(config.TokenFile); err != nil {
				s.Logger.Warn("could not renew the proxy's token; once it expires, the proxy gets no more changes", "error", err)
			}
		}
	}
}

func (s *sidecar) passOnToken(file string) error {
	content, err := textfile.Read(file)
	if err != nil {
		return fmt.Errorf("--proxy-token-file: %w", err)
	}
	token := strings.TrimSpace(string(content))
	if last := s.token.Load(); last != nil && *last == token {
		return nil
	}
	return s.giveToken(token)
}

// serveProbes keeps the rest of the admin interface, which can stop Envoy, from the Pod's address.
func serveProbes(listener net.Listener, process *envoyProcess) *http.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /ready", func(w http.ResponseWriter, r *http.Request) {
		if !process.isLive(r.Context()) {
			http.Error(w, "Envoy has no configuration yet, or is stopping", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: routes, ReadTimeout: stopTimeout}
	go func() { _ = server.Serve(listener) }() // ends with Close, and the probes show any other end
	return server
}
