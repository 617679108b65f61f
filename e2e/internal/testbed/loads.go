package testbed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
)

const (
	// pace lets several loads run beside the processes under test.
	pace        = 3 * time.Millisecond
	callTimeout = 20 * time.Second
)

// startPaced runs one loop for each caller, which returns who answered.
func startPaced(release func(), callers ...func() (backend string, err error)) *Load {
	ctx, cancel := context.WithTimeout(context.Background(), maxLoadTime)
	var loops sync.WaitGroup
	l := &Load{answers: map[string]int{}, stop: sync.OnceFunc(func() { cancel(); loops.Wait(); release() })}
	for _, call := range callers {
		loops.Go(func() {
			for ticks := time.Tick(pace); ctx.Err() == nil; <-ticks {
				if backend, err := call(); !l.record(Answer{Echo: Echo{Backend: backend}, Status: http.StatusOK}, err) {
					return
				}
			}
		})
	}
	DeferCleanup(l.stop)
	return l
}

// StartHTTPLoad is a lighter StartLoad, over HTTP/1.1 or HTTP/2.
func StartHTTPLoad(port int, http2 bool) *Load {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	caller := func() (string, error) {
		answer, err := CallOn(transport, port, "POST /")
		if err == nil && answer.Status != http.StatusOK {
			err = fmt.Errorf("status %d", answer.Status)
		}
		return answer.Backend, err
	}
	return startPaced(transport.CloseIdleConnections, caller, caller)
}

// StartGRPCBackend serves gRPC's health service, says its name in the header x-backend, and returns its port.
func StartGRPCBackend(name string) int {
	listener, port := Listen()
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if err := grpc.SetHeader(ctx, metadata.Pairs("x-backend", name)); err != nil {
			return nil, err
		}
		return handler(ctx, request)
	}))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	DeferCleanup(server.Stop)
	return port
}

// StartGRPCLoad makes steady calls to a gRPC backend on one connection, with no retries.
func StartGRPCLoad(port int) *Load {
	GinkgoHelper()
	conn, err := grpc.NewClient("passthrough:///"+Loopback(port), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry())
	Expect(err).NotTo(HaveOccurred())
	caller := func() (string, error) {
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		var header metadata.MD
		_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.Header(&header))
		return strings.Join(header.Get("x-backend"), ""), err
	}
	return startPaced(func() { _ = conn.Close() }, caller, caller)
}

// StartTCPBackend answers each line with its name, and returns its port.
func StartTCPBackend(name string) int {
	listener, port := Listen()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					fmt.Fprintln(conn, name)
				}
			}()
		}
	}()
	return port
}

// Session is one connection to a TCP backend.
type Session struct {
	net.Conn
	answers *bufio.Reader
}

// Connect opens a Session.
func Connect(port int) (*Session, error) {
	conn, err := net.DialTimeout("tcp", Loopback(port), callTimeout)
	return &Session{conn, bufio.NewReader(conn)}, err
}

// Ask sends a line and returns the answer.
func (s *Session) Ask() (string, error) {
	_ = s.SetDeadline(time.Now().Add(callTimeout)) // a closed connection fails the write too
	if _, err := fmt.Fprintln(s, "who"); err != nil {
		return "", err
	}
	line, err := s.answers.ReadString('\n')
	return strings.TrimSpace(line), err
}

// AskTCP asks once, on a new connection.
func AskTCP(port int) (string, error) {
	session, err := Connect(port)
	if err != nil {
		return "", err
	}
	answer, err := session.Ask()
	return answer, errors.Join(err, session.Close())
}

// StartTCPLoad keeps opening connections to a TCP backend. It keeps some open until
// it stops, the first and a few later ones, and keeps asking on those too. Their
// answers count under the name "kept".
func StartTCPLoad(port int) *Load {
	const most, apart = 24, 700 * time.Millisecond
	var kept []*Session
	var next time.Time
	askKept := func() (string, error) {
		if len(kept) < most && !time.Now().Before(next) {
			session, err := Connect(port)
			if err != nil {
				return "", err
			}
			kept, next = append(kept, session), time.Now().Add(apart)
		}
		for i, session := range kept {
			if _, err := session.Ask(); err != nil {
				return "", fmt.Errorf("kept connection %d was cut: %w", i, err)
			}
		}
		return "kept", nil
	}
	return startPaced(func() {
		for _, session := range kept {
			_ = session.Close()
		}
	}, askKept, func() (string, error) { return AskTCP(port) })
}
