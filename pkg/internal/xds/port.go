package xds

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	healthv3 "github.com/envoyproxy/go-control-plane/envoy/service/health/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"

	"github.com/kds-mesh/kds/internal/grpcserver"
	"github.com/kds-mesh/kds/internal/routes"
	"github.com/kds-mesh/kds/pkg/internal/sniff"
)

const (
	maxRequestSize = 16 << 20
	requestWindow  = 1 << 20
	// readBufferSize is held for each connection, and nearly every request is an ACK. A larger frame is read past it.
	readBufferSize = 2 << 10
	// patience is long, because the thread on which Envoy talks to its zone also works through its configuration.
	patience = time.Minute
	// idleTimeout closes a connection that has no stream and no request.
	idleTimeout = 2 * time.Minute
)

// The servers that share the port.
const (
	grpcBranch = iota
	httpBranch
	branchCount
)

// servePort serves gRPC on the connections that speak HTTP/2, and plain HTTP on the others, until ctx ends.
func (s *Server) servePort(ctx context.Context, listener net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	streams := grpcserver.New(
		grpc.MaxRecvMsgSize(maxRequestSize),
		// Past the limit Envoy would open a second connection, and outside ADS that is another session.
		grpc.MaxConcurrentStreams(math.MaxInt32),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 15 * time.Second, MaxConnectionIdle: idleTimeout}),
		grpc.ForceServerCodecV2(nackCodec{encoding.GetCodecV2(protocodec.Name)}),
		// A window that adapts costs a ping and its answer for every ACK.
		grpc.StaticStreamWindowSize(requestWindow), grpc.StaticConnWindowSize(requestWindow),
		grpc.ReadBufferSize(readBufferSize),
	)
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(streams, &service{server: s})
	healthv3.RegisterHealthDiscoveryServiceServer(streams, &drainReports{server: s})
	handlers, separate := routes.NewMux(s.config.Logger, "xds"), newSessions(ctx, s)
	defer separate.wait()
	for _, service := range typeServices() {
		service.register(streams, separate)
		handlers.Handle("POST "+service.path, separate.restHandler(service.typ))
	}
	for pattern, handler := range s.config.Routes {
		handlers.Handle(pattern, handler)
	}
	routes.LogMethods(s.config.Logger, "xds", streams)
	requests := &http.Server{
		Handler: http.MaxBytesHandler(handlers, maxRequestSize), ReadHeaderTimeout: patience, IdleTimeout: idleTimeout, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug),
	}
	announceClosing(requests)
	branches := sniff.Split(listener, branchCount, patience, s.classifier())
	context.AfterFunc(ctx, func() { _ = requests.Close() }) // it fails only if the listener has
	group.Go(func() error { return grpcserver.Serve(ctx, streams, branches[grpcBranch]) })
	group.Go(func() error {
		if err := requests.Serve(branches[httpBranch]); ctx.Err() == nil {
			return err
		}
		return nil
	})
	return group.Wait()
}

func (s *Server) classifier() sniff.Classifier {
	config := s.config.TLS.Clone()
	if config != nil {
		// A client that offers both is not gRPC's.
		config.NextProtos = []string{"http/1.1", "h2"}
	}
	return func(conn net.Conn) (net.Conn, int, error) {
		if config != nil {
			peeked, isTLS, err := sniff.HasPrefix(conn, sniff.TLS)
			if err != nil {
				return nil, 0, err // a probe of the port
			}
			secured := tls.Server(peeked, config)
			if err = errPlaintext; isTLS {
				err = secured.Handshake() //nolint:noctx // Split bounds it
			}
			if err != nil {
				if !isBreak(err) {
					s.refuse(Caller{Address: conn.RemoteAddr().String()}, err)
				}
				return nil, 0, err
			}
			conn = secured
		}
		conn, isGRPC, err := sniff.HasPrefix(conn, sniff.HTTP2)
		if isGRPC {
			return conn, grpcBranch, err
		}
		return conn, httpBranch, err
	}
}

// isBreak is true for a handshake that was cut off, which refuses nobody.
func isBreak(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || ok && (failed.Op == "read" || failed.Op == "write")
}

var errPlaintext = errors.New("it speaks plaintext, and the port takes only TLS; `kdsctl proxy bootstrap` prints a bootstrap for it")
