package policies_test

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// application answers HTTP/1.1 and HTTP/2 with a testbed.Echo, unless it is told to fail.
//
// The header x-script lists what the tries of one request get: a status, or "hang".
// A scripted status comes with the header that x-script-header gives.
type application struct {
	name   string
	port   int
	server *http.Server
	// status, if set, answers every request, and healthStatus those for /healthz.
	status, healthStatus atomic.Int32
	held                 atomic.Int32
	lastProbe            atomic.Pointer[testbed.Echo]
	tries                tries
}

// tries counts by the ID that Envoy gives a request.
type tries struct {
	mu   sync.Mutex
	byID map[string]int
}

// next returns the step of a script that this try of a request gets, or "" after its end.
func (t *tries) next(id, script string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID = map[string]int{}
	}
	steps := strings.Fields(script)
	if t.byID[id] == len(steps) {
		return ""
	}
	t.byID[id]++
	return steps[t.byID[id]-1]
}

func startApplication(name string) *application {
	listener, port := testbed.Listen()
	a := &application{name: name, port: port}
	a.server = &http.Server{Protocols: new(http.Protocols), Handler: a}
	a.server.Protocols.SetHTTP1(true)
	a.server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = a.server.Serve(listener) }()
	DeferCleanup(a.stop)
	return a
}

func (a *application) stop() { _ = a.server.Close() }

func (a *application) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	echo := testbed.Echo{Backend: a.name, Proto: r.Proto, Host: r.Host, URI: r.RequestURI, Header: r.Header}
	switch step := a.tries.next(r.Header.Get("x-request-id"), r.Header.Get("x-script")); {
	case r.URL.Path == "/healthz":
		a.lastProbe.Store(&echo)
		w.WriteHeader(cmp.Or(int(a.healthStatus.Load()), http.StatusOK))
	case step == "hang":
		a.held.Add(1)
		defer a.held.Add(-1)
		<-r.Context().Done()
	case step != "":
		if name, value, ok := strings.Cut(r.Header.Get("x-script-header"), "="); ok {
			w.Header().Set(name, value)
		}
		code, _ := strconv.Atoi(step)
		w.WriteHeader(code)
	default:
		w.WriteHeader(cmp.Or(int(a.status.Load()), http.StatusOK))
		_ = json.NewEncoder(w).Encode(echo) //nolint:errchkjson // the caller has gone
	}
}

// hang starts a request that its application holds until the spec ends, after the steps of a script.
func hang(port int, script ...string) {
	GinkgoHelper()
	ctx, cancel := context.WithCancel(context.Background())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+testbed.Loopback(port), nil)
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set("x-script", strings.Join(append(script, "hang"), " "))
	go func() {
		if response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request); err == nil {
			_ = response.Body.Close()
		}
	}()
	DeferCleanup(cancel)
}

// grpcApplication serves gRPC's health service. Its x-script lists gRPC codes.
type grpcApplication struct {
	*health.Server
	port  int
	tries tries
}

func startGRPCApplication(name string) *grpcApplication {
	listener, port := testbed.Listen()
	a := &grpcApplication{Server: health.NewServer(), port: port}
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		header := func(key string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, key), "") }
		if code, err := strconv.ParseUint(a.tries.next(header("x-request-id"), header("x-script")), 10, 32); err == nil {
			return nil, status.Error(codes.Code(code), "as scripted")
		}
		if err := grpc.SetHeader(ctx, metadata.Pairs("x-backend", name)); err != nil {
			return nil, err
		}
		return handler(ctx, request)
	}))
	healthv1.RegisterHealthServer(server, a.Server)
	go func() { _ = server.Serve(listener) }()
	DeferCleanup(server.Stop)
	return a
}

// callGRPC returns who answered, or else the name of the code.
func callGRPC(port int, script ...codes.Code) string {
	GinkgoHelper()
	conn, err := grpc.NewClient("passthrough:///"+testbed.Loopback(port), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry())
	Expect(err).NotTo(HaveOccurred())
	defer func() { _ = conn.Close() }()
	steps := ""
	for _, code := range script {
		steps = strings.TrimSpace(steps + " " + strconv.Itoa(int(code)))
	}
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(context.Background(), "x-script", steps), 20*time.Second)
	defer cancel()
	var header metadata.MD
	if _, err := healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{}, grpc.Header(&header)); err != nil {
		return status.Code(err).String()
	}
	return strings.Join(header.Get("x-backend"), "")
}
