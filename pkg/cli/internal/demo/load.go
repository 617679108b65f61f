package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"
)

// failure stands for the answer to a request that got no good one.
const failure = "failure"

// load is one loop of requests, which counts the answers.
type load struct {
	cancel context.CancelFunc
	done   chan struct{}

	mu     sync.Mutex
	counts map[string]int
	first  map[string]time.Time
	// caller is who the last backend that answered took the caller for.
	caller string
}

func startLoad(ctx context.Context, frontend netip.AddrPort) *load {
	l := &load{done: make(chan struct{}), counts: map[string]int{}, first: map[string]time.Time{}}
	running, cancel := context.WithCancel(ctx)
	l.cancel = cancel
	go func() {
		defer close(l.done)
		transport := &http.Transport{}
		defer transport.CloseIdleConnections()
		for running.Err() == nil {
			l.count(call(ctx, transport, frontend)) // a stop lets the last request finish
		}
	}()
	return l
}

// call uses POST, which Go's client does not repeat on its own.
func call(ctx context.Context, transport *http.Transport, frontend netip.AddrPort) (answer, caller string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+frontend.String(), nil)
	if err != nil {
		return failure, ""
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return failure, ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return failure, ""
	}
	return strings.TrimSpace(string(body)), response.Header.Get(callerHeader)
}

func (l *load) count(answer, caller string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.caller = cmp.Or(caller, l.caller)
	if l.counts[answer]++; l.counts[answer] == 1 {
		l.first[answer] = time.Now()
	}
}

func (l *load) answers(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[text]
}

// await waits for some answers with a text, and returns the time of the first.
func (l *load) await(ctx context.Context, answer string, answers int) (time.Time, error) {
	for {
		l.mu.Lock()
		counts, first := maps.Clone(l.counts), l.first[answer]
		l.mu.Unlock()
		if counts[answer] >= answers {
			return first, nil
		}
		select {
		case <-ctx.Done():
			return first, fmt.Errorf("waiting for %s with the answers %v: %w", answer, counts, ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (l *load) stop() map[string]int {
	l.cancel()
	<-l.done
	return l.counts
}
