package process

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kds-mesh/kds/pkg/internal/httpapi"
	"github.com/kds-mesh/kds/pkg/internal/sniff"
	"github.com/kds-mesh/kds/pkg/internal/writes"
)

const (
	headerTimeout   = 10 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 5 * time.Second
)

// Serve runs the API and the given tasks until ctx ends or one of them fails, and waits for all to stop.
func (p *Process) Serve(ctx context.Context, role httpapi.Role, writer *writes.Writer, tasks ...func(context.Context) error) error {
	handler, err := httpapi.New(httpapi.Config{
		Role: role, Store: p.Store, Writer: writer, Keyring: p.Keyring, Audit: p.Audit, CA: p.Authority.PEM(), IsStale: p.Replicas.IsStale,
		TrustLoopback: !p.RequireToken, Profiles: p.Profiles, InstanceID: p.InstanceID, Metrics: p.Metrics, Logger: p.Logger,
	})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, task := range append(tasks, p.Replicas.AfterCommits(p.Keyring.Refresh), p.Replicas.HandingOver(p.InstanceID, p.APIListener.Addr(), p.AdvertiseHost)) {
		group.Go(func() error { return task(ctx) })
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx }, // so that a request that waits ends with the process
		ErrorLog:    slog.NewLogLogger(p.Logger.Handler(), slog.LevelDebug),
	}
	group.Go(func() error {
		<-ctx.Done()
		p.Logger.Info("stopping")
		return nil
	})
	group.Go(func() error {
		return ServeHTTP(ctx, server, sniff.Split(p.APIListener, 1, headerTimeout, p.withOrWithoutTLS)[0])
	})
	return group.Wait()
}

// ServeHTTP serves until that fails or ctx ends, and then gives open requests some seconds.
func ServeHTTP(ctx context.Context, server *http.Server, listener net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		if server.Shutdown(grace) != nil {
			return server.Close()
		}
		return nil
	})
	return group.Wait()
}

// withOrWithoutTLS serves both on one port. A caller on this machine then needs
// no certificate, and the API can tell any other to use https.
func (p *Process) withOrWithoutTLS(conn net.Conn) (net.Conn, int, error) {
	conn, isTLS, err := sniff.HasPrefix(conn, sniff.TLS)
	if isTLS {
		conn = tls.Server(conn, p.TLS)
	}
	return conn, 0, err
}
