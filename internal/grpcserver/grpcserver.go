// Package grpcserver holds what the KDS and xDS ports both need of gRPC that is not its default.
package grpcserver

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
)

const (
	handshakeTimeout = time.Minute
	maxHeaderSize    = 64 << 10
)

// New returns a server for [Serve].
func New(options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options,
		// gRPC clients ping at most every 10 s, and by default a server cuts off one that pings within 5 minutes.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ConnectionTimeout(handshakeTimeout), grpc.MaxHeaderListSize(maxHeaderSize), grpc.WaitForHandlers(true),
	)...)
}

// Serve serves until that fails or ctx ends, and returns once every handler has.
// It cuts the streams: they never end by themselves, so a graceful stop would wait for ever.
func Serve(ctx context.Context, server *grpc.Server, listener net.Listener) error {
	serving, stop := context.WithCancel(ctx)
	context.AfterFunc(serving, server.Stop)
	err := server.Serve(abandoning{listener, serving})
	stop()
	server.Stop()
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// abandoning closes the connections that may still be in their handshake when serving ends. Stop
// waits for those before it closes any other, so one silent client would keep the process from stopping.
type abandoning struct {
	net.Listener
	serving context.Context //nolint:containedctx // Accept takes none
}

// Accept wraps nothing: gRPC sets TCP_USER_TIMEOUT, and shares read buffers, only for a *net.TCPConn.
func (l abandoning) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		forget := context.AfterFunc(l.serving, func() { _ = conn.Close() })
		time.AfterFunc(handshakeTimeout, func() { forget() })
	}
	return conn, err
}
