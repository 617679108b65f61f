// Package sniff lets one port serve several protocols, which it tells apart by
// the first bytes of each connection. A silent client delays no other.
package sniff

import (
	"bufio"
	"context"
	"net"
	"time"
)

// Classifier returns a connection as it is to be served, and the index of the listener that gets it.
type Classifier func(net.Conn) (served net.Conn, listener int, err error)

// Split shares the connections of inner among count listeners. Closing one of them closes all, and inner.
// Timeout is how long a client may take to show what it speaks.
func Split(inner net.Listener, count int, timeout time.Duration, classify Classifier) []net.Listener {
	s := &splitter{inner: inner, timeout: timeout, classify: classify}
	s.closed, s.close = context.WithCancel(context.Background())
	var listeners []net.Listener
	for range count {
		accepted := make(chan acceptance)
		s.accepted, listeners = append(s.accepted, accepted), append(listeners, &branch{s, accepted})
	}
	go func() {
		for s.closed.Err() == nil {
			if conn, err := inner.Accept(); err != nil {
				s.deliver(0, acceptance{err: err}) // the server decides whether to go on
			} else {
				go s.route(conn)
			}
		}
	}()
	return listeners
}

type splitter struct {
	inner    net.Listener
	timeout  time.Duration
	classify Classifier
	accepted []chan acceptance
	closed   context.Context //nolint:containedctx // only a signal that Close was called
	close    context.CancelFunc
}

type acceptance struct {
	conn net.Conn
	err  error
}

func (s *splitter) route(conn net.Conn) {
	stop := context.AfterFunc(s.closed, func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(s.timeout)) // a closed connection fails the read too
	served, listener, err := s.classify(conn)
	_ = conn.SetDeadline(time.Time{})
	if !stop() || err != nil || !s.deliver(listener, acceptance{conn: served}) {
		_ = conn.Close()
	}
}

func (s *splitter) deliver(listener int, a acceptance) bool {
	select {
	case s.accepted[listener] <- a:
		return true
	case <-s.closed.Done():
		return false
	}
}

type branch struct {
	splitter *splitter
	accepted <-chan acceptance
}

func (b *branch) Accept() (net.Conn, error) {
	select {
	case a := <-b.accepted:
		return a.conn, a.err
	case <-b.splitter.closed.Done():
		return nil, net.ErrClosed
	}
}

func (b *branch) Addr() net.Addr { return b.splitter.inner.Addr() }

func (b *branch) Close() error {
	b.splitter.close()
	_ = b.splitter.inner.Close() // another branch may have done so
	return nil
}

// HasPrefix reports whether a connection starts with prefix, and returns one from which that can still be read.
func HasPrefix(conn net.Conn, prefix string) (net.Conn, bool, error) {
	peeked := &peekedConn{Conn: conn, reader: bufio.NewReaderSize(conn, len(prefix))}
	first, err := peeked.reader.Peek(len(prefix))
	return peeked, string(first) == prefix, err
}

// The first bytes of two protocols. No HTTP/1 request starts with either.
const (
	TLS   = "\x16"
	HTTP2 = "PRI "
)

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// CloseWrite lets the server answer a request whose body it refuses, before the connection is reset.
func (c *peekedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
