package simulation_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// conn is one end of a connection on the wires.
type conn struct {
	net.Conn
	host    *host
	address net.Addr
	forget  func() bool

	mu           sync.Mutex
	readDeadline time.Time
}

// Read outlasts a deadline that has been lifted. The timer of bufconn may still fire then, and net/http would cancel the next request.
func (c *conn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); !os.IsTimeout(err) || !c.restoreDeadline() {
			return n, err
		}
	}
}

// restoreDeadline reports whether there is time left to read.
func (c *conn) restoreDeadline() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return (c.readDeadline.IsZero() || time.Now().Before(c.readDeadline)) && c.Conn.SetReadDeadline(c.readDeadline) == nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readDeadline = t
	return c.Conn.SetReadDeadline(t)
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// Write lets a killed process say no last word while it winds down.
func (c *conn) Write(p []byte) (int, error) {
	if c.host.isDead() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.forget()
	return c.Conn.Close()
}

func (c *conn) LocalAddr() net.Addr  { return c.address }
func (c *conn) RemoteAddr() net.Addr { return c.address }

// readPastLiftedDeadlines returns how long a read waits that has a second, after deadlines that were over at once.
func readPastLiftedDeadlines() (waited time.Duration, err error) {
	h := (&wires{listeners: map[string]*listener{}}).newHost()
	defer h.die()
	l, err := h.Listen("127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	go l.Accept() //nolint:errcheck // the dial would fail
	c, err := h.Dial(context.Background(), l.Addr().String())
	if err != nil {
		return 0, err
	}
	began := time.Now()
	for range 100 {
		err = errors.Join(err, c.SetReadDeadline(began), c.SetReadDeadline(began.Add(time.Second)))
	}
	if _, failure := io.ReadAll(c); !os.IsTimeout(failure) {
		err = errors.Join(err, failure)
	}
	return time.Since(began), err
}
