// Package network opens the TCP ports and connections of a process, unless its context carries
// another network. That is how a simulation runs whole processes without a socket.
package network

import (
	"context"
	"net"
)

// Network stands in for TCP.
type Network interface {
	Listen(address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

type key struct{}

// With returns a context under which Listen and Dial use n.
func With(ctx context.Context, n Network) context.Context { return context.WithValue(ctx, key{}, n) }

// Of returns the network of a context, or nil for TCP.
func Of(ctx context.Context) Network {
	n, _ := ctx.Value(key{}).(Network)
	return n
}

// Listen opens a port.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	if n := Of(ctx); n != nil {
		return n.Listen(address)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

// Dial has the form of [net.Dialer.DialContext].
func Dial(ctx context.Context, kind, address string) (net.Conn, error) {
	if n := Of(ctx); n != nil {
		return n.Dial(ctx, address)
	}
	return new(net.Dialer).DialContext(ctx, kind, address)
}
