package xds

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

// Between two polls, only the end of its connections shows that an Envoy has died.

type closedKey struct{}

// announceClosing gives each request of a server a channel that is closed with its connection.
func announceClosing(server *http.Server) {
	var open sync.Map
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		closed := make(chan struct{})
		open.Store(conn, closed)
		return context.WithValue(ctx, closedKey{}, closed)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state != http.StateClosed && state != http.StateHijacked {
			return
		}
		if closed, found := open.LoadAndDelete(conn); found {
			close(closed.(chan struct{}))
		}
	}
}

// followConnection ends the session when all that carried its polls have closed, and no other has come.
// A client that asks for the close says nothing by it.
func (s *session) followConnection(poll *http.Request) {
	closed := poll.Context().Value(closedKey{}).(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	if poll.Close || s.connections[closed] {
		return
	}
	s.connections[closed] = true
	go func() {
		select {
		case <-s.ctx.Done():
			return
		case <-closed:
		}
		time.AfterFunc(cancelledGrace, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if delete(s.connections, closed); len(s.connections) == 0 {
				s.end(errSessionOver)
			}
		})
	}()
}
