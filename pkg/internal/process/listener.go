package process

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"time"
)

// tlsHandshake is the first byte of a TLS connection, and of no HTTP request.
const tlsHandshake = 0x16

// dualListener serves TLS and plaintext on one port. A caller on this machine
// then needs no certificate, and the API can tell any other to use https.
type dualListener struct {
	net.Listener
	tls      *tls.Config
	accepted chan acceptance
	closed   context.Context //nolint:containedctx // only a signal that Close was called
	close    context.CancelFunc
}

type acceptance struct {
	conn net.Conn
	err  error
}

func newDualListener(inner net.Listener, config *tls.Config) net.Listener {
	l := &dualListener{Listener: inner, tls: config, accepted: make(chan acceptance)}
	l.closed, l.close = context.WithCancel(context.Background())
	go func() {
		for l.closed.Err() == nil {
			if conn, err := inner.Accept(); err != nil {
				l.deliver(acceptance{err: err}) // the server decides whether to go on
			} else {
				go l.classify(conn)
			}
		}
	}()
	return l
}

func (l *dualListener) classify(conn net.Conn) {
	stop := context.AfterFunc(l.closed, func() { _ = conn.Close() })
	peeked := &peekedConn{Conn: conn, reader: bufio.NewReaderSize(conn, 16)}
	_ = conn.SetReadDeadline(time.Now().Add(headerTimeout)) // a closed connection fails the read too
	first, err := peeked.reader.Peek(1)
	_ = conn.SetReadDeadline(time.Time{})
	var served net.Conn = peeked
	if err == nil && first[0] == tlsHandshake {
		served = tls.Server(peeked, l.tls)
	}
	if !stop() || err != nil || !l.deliver(acceptance{conn: served}) {
		_ = conn.Close()
	}
}

func (l *dualListener) deliver(a acceptance) bool {
	select {
	case l.accepted <- a:
		return true
	case <-l.closed.Done():
		return false
	}
}

func (l *dualListener) Accept() (net.Conn, error) {
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l *dualListener) Close() error {
	l.close()
	return l.Listener.Close()
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// CloseWrite lets the server answer a request whose body it refuses, before the connection is reset.
func (c *peekedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
