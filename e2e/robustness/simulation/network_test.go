package simulation_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"google.golang.org/grpc/test/bufconn"
)

// bufferSize is small, so that a partition soon blocks the sender too.
const bufferSize = 8 << 10

// wires is a network in memory.
type wires struct {
	mu        sync.Mutex
	listeners map[string]*listener
	lastPort  uint16
}

func (w *wires) freeAddress() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastPort++
	return fmt.Sprintf("127.0.0.1:%d", w.lastPort)
}

// host is one run of a process on the wires. It implements network.Network.
type host struct {
	wires *wires
	// life ends with the process, and closes at once all that it has open.
	life context.Context //nolint:containedctx // only a signal
	die  context.CancelFunc
}

func (w *wires) newHost() *host {
	h := &host{wires: w}
	h.life, h.die = context.WithCancel(context.Background())
	return h
}

func (h *host) isDead() bool { return h.life.Err() != nil }

func (h *host) Listen(address string) (net.Listener, error) {
	if address == "127.0.0.1:0" {
		address = h.wires.freeAddress()
	}
	l := &listener{bufconn.Listen(bufferSize), h, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))}
	h.wires.mu.Lock()
	defer h.wires.mu.Unlock()
	h.wires.listeners[address] = l
	return l, nil
}

func (h *host) Dial(ctx context.Context, address string) (net.Conn, error) {
	h.wires.mu.Lock()
	l := h.wires.listeners[address]
	h.wires.mu.Unlock()
	if l == nil || l.host.isDead() || h.isDead() {
		return nil, syscall.ECONNREFUSED
	}
	pipe, err := l.DialContext(ctx)
	if err != nil {
		return nil, err
	}
	return h.own(pipe, l.address), nil
}

func (h *host) own(pipe net.Conn, address net.Addr) net.Conn {
	return &conn{Conn: pipe, host: h, address: address, forget: context.AfterFunc(h.life, func() { _ = pipe.Close() })}
}

type listener struct {
	*bufconn.Listener
	host    *host
	address net.Addr
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	pipe, err := l.Listener.Accept()
	if err != nil {
		return nil, net.ErrClosed
	}
	return l.host.own(pipe, l.address), nil
}
