// Package faultproxy is a TCP proxy on loopback with which tests break a link.
// A fault that needs no healing strikes the connections that are open; new ones work unless refused.
package faultproxy

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/kds-mesh/kds/internal/network"
)

// Proxy is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	tasks    sync.WaitGroup
	weather  weather

	mu sync.Mutex
	// target is empty while connections are refused.
	target string
	pairs  map[*pair]bool
}

type pair struct {
	client, server net.Conn
	// frozen drops all bytes, and hides from each side that the other has closed.
	frozen  atomic.Bool
	closed  chan struct{}
	closing sync.Once
}

// Start forwards a free port to the HOST:PORT target.
func Start(target string) (*Proxy, error) { return StartIn(context.Background(), target) }

// StartIn is Start on the [network] of a context.
func StartIn(ctx context.Context, target string) (*Proxy, error) {
	listener, err := network.Listen(ctx, "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, pairs: map[*pair]bool{}}
	p.tasks.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.forward(ctx, client)
		}
	})
	return p, nil
}

// Address is the HOST:PORT to dial.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

func (p *Proxy) forward(ctx context.Context, client net.Conn) {
	// Dialling under the lock leaves no connection that a fault could miss.
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.target == "" {
		_ = client.Close()
		return
	}
	server, err := network.Dial(ctx, "tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	c := &pair{client: client, server: server, closed: make(chan struct{})}
	p.pairs[c] = true
	p.tasks.Go(func() { p.copy(c, ToClient, client, server) })
	p.tasks.Go(func() { p.copy(c, ToServer, server, client) })
}

func (p *Proxy) copy(c *pair, direction Direction, to, from net.Conn) {
	buffer := make([]byte, 16<<10)
	for err := error(nil); err == nil; {
		var n int
		n, err = from.Read(buffer)
		if p.weather.await(direction, c.closed); n > 0 && !c.frozen.Load() {
			_, err = to.Write(buffer[:n])
		}
	}
	if !c.frozen.Load() {
		c.close()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.pairs, c)
	}
}

func (c *pair) close() {
	c.closing.Do(func() { close(c.closed) })
	_ = c.client.Close()
	_ = c.server.Close()
}

// Cut closes both sides of each connection.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pairs {
		c.close()
	}
	clear(p.pairs)
}

// Freeze keeps each connection open, and lets nothing more through it.
func (p *Proxy) Freeze() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pairs {
		c.frozen.Store(true)
	}
}

// Strand closes each connection for its client, and keeps it open for the server.
func (p *Proxy) Strand() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pairs {
		c.frozen.Store(true)
		_ = c.client.Close()
	}
}

// Redirect cuts the connections and sends new ones to target. An empty target refuses them.
func (p *Proxy) Redirect(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pairs {
		c.close()
	}
	p.target, p.pairs = target, map[*pair]bool{}
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Redirect("")
	p.tasks.Wait()
}
