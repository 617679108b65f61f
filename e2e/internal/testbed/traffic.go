package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// A load stops by itself after this long, whatever becomes of its spec.
const maxLoadTime = 5 * time.Minute

// Echo is what a Backend saw of a request.
type Echo struct {
	Backend, Proto, Host, URI string
	Header                    http.Header
}

// Backend answers HTTP/1.1 and HTTP/2 with an Echo, after the time in the header x-delay.
type Backend struct {
	Port     int
	requests atomic.Int64
}

// Requests counts those that have arrived.
func (b *Backend) Requests() int64 { return b.requests.Load() }

// Listen opens a loopback port for as long as the spec runs.
func Listen() (net.Listener, int) {
	GinkgoHelper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

// StartBackend starts a Backend that calls itself name.
func StartBackend(name string) *Backend {
	GinkgoHelper()
	listener, port := Listen()
	backend := &Backend{Port: port}
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		backend.requests.Add(1)
		delay, _ := time.ParseDuration(r.Header.Get("x-delay"))
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
		}
		w.Header().Set("x-backend", name)
		_ = json.NewEncoder(w).Encode(Echo{name, r.Proto, r.Host, r.RequestURI, r.Header}) //nolint:errchkjson // the caller has gone
	})}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	DeferCleanup(func() { _ = server.Close() })
	return backend
}

// Answer is a response, with the Echo in it if it has one.
type Answer struct {
	Echo
	Status   int
	Response http.Header
}

// Call makes one request on a new connection. Target is like "GET /path", and headers like "name: value".
func Call(port int, target string, headers ...string) (Answer, error) {
	return CallOn(&http.Transport{DisableKeepAlives: true}, port, target, headers...)
}

// CallOn is Call on the connections of a transport.
func CallOn(transport *http.Transport, port int, target string, headers ...string) (Answer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	method, path, _ := strings.Cut(target, " ")
	request, err := http.NewRequestWithContext(ctx, method, "http://"+Loopback(port)+path, nil)
	if err != nil {
		return Answer{}, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	answer := Answer{Status: response.StatusCode, Response: response.Header}
	body, err := io.ReadAll(response.Body)
	if err == nil && answer.Status == http.StatusOK {
		err = json.Unmarshal(body, &answer.Echo)
	}
	return answer, err
}

// Load is steady requests on kept connections, with no retries: it uses POST, which Go does not repeat.
type Load struct {
	stop func()

	mu       sync.Mutex
	answers  map[string]int
	failures []error
}

// StartLoad starts four loops of requests to a port.
func StartLoad(port int, headers ...string) *Load {
	ctx, cancel := context.WithTimeout(context.Background(), maxLoadTime)
	var loops sync.WaitGroup
	l := &Load{answers: map[string]int{}, stop: func() { cancel(); loops.Wait() }}
	for range 4 {
		loops.Go(func() {
			transport := &http.Transport{}
			defer transport.CloseIdleConnections()
			for ctx.Err() == nil && l.record(CallOn(transport, port, "POST /", headers...)) {
			}
		})
	}
	DeferCleanup(l.stop)
	return l
}

// record reports whether the loop is to go on.
func (l *Load) record(answer Answer, err error) bool {
	const enoughFailures = 100
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && answer.Status != http.StatusOK {
		err = fmt.Errorf("status %d", answer.Status)
	}
	if err != nil {
		l.failures = append(l.failures, fmt.Errorf("at %s: %w", time.Now().Format(time.StampMilli), err))
	} else {
		l.answers[answer.Backend]++
	}
	return len(l.failures) < enoughFailures
}

// AwaitAnswers waits until a backend has given some more answers.
func (l *Load) AwaitAnswers(backend string, more int) {
	GinkgoHelper()
	answers := func() (map[string]int, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.failures) > 0 {
			return nil, StopTrying("a request failed").Wrap(l.failures[0])
		}
		return maps.Clone(l.answers), nil
	}
	before, err := answers()
	Expect(err).NotTo(HaveOccurred())
	Eventually(answers).WithPolling(time.Millisecond).Should(HaveKeyWithValue(backend, BeNumerically(">=", before[backend]+more)))
}

// Stop ends the load, and returns the failures of its requests.
func (l *Load) Stop() error {
	l.stop()
	GinkgoWriter.Printf("load: answers %v, %d failed\n", l.answers, len(l.failures))
	return errors.Join(l.failures...)
}
