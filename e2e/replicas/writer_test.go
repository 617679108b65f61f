//go:build postgres

package replicas_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// writer creates policies through each replica of a group in turn, and remembers those that were acknowledged.
type writer struct {
	stop func()

	mu           sync.Mutex
	acknowledged []string
}

func startWriter(through group, prefix string) *writer {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	var running sync.WaitGroup
	w := &writer{stop: func() { cancel(); running.Wait() }}
	DeferCleanup(w.stop)
	running.Go(func() {
		defer GinkgoRecover()
		pace := time.Tick(200 * time.Millisecond)
		for n := 0; ctx.Err() == nil; n++ {
			name := fmt.Sprint(prefix, "-", n)
			policy := testbed.Parse(fmt.Sprintf(`{type: MeshTimeout, mesh: shop, name: %s, spec: {to: [{targetRef: {kind: Mesh}, default: {http: {requestTimeout: %ds}}}]}}`, name, 100+n))
			if _, err := through[n%len(through)].Client.Apply(ctx, policy, client.ApplyOptions{}); err == nil {
				w.mu.Lock()
				w.acknowledged = append(w.acknowledged, name)
				w.mu.Unlock()
			}
			<-pace
		}
	})
	return w
}

func (w *writer) names() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.acknowledged)
}

func (w *writer) awaitMore() {
	GinkgoHelper()
	before := len(w.names())
	Eventually(func() int { return len(w.names()) }).Should(BeNumerically(">", before))
}

// awaitAllIn waits until a replica has all that has been acknowledged so far.
func (w *writer) awaitAllIn(r replica) {
	GinkgoHelper()
	missing := w.names()
	Eventually(func() []string {
		held := r.Names(api.MeshTimeoutType)()
		return slices.DeleteFunc(slices.Clone(missing), func(name string) bool { return slices.Contains(held, name) })
	}).WithPolling(100 * time.Millisecond).Should(BeEmpty())
}
