package mux

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = Describe("The pace of the global's senders", func() {
	var p *pacer
	write := func(change func(store.Tx)) {
		Expect(p.store.Update(context.Background(), func(tx store.Tx) error { change(tx); return nil })).Error().NotTo(HaveOccurred())
	}
	putting := func(r api.Resource) func(store.Tx) {
		return func(tx store.Tx) { Expect(tx.Put(&r)).Error().NotTo(HaveOccurred()) }
	}
	service := func(name, peer string) func(store.Tx) {
		return putting(api.Resource{Key: api.Key{Type: api.MeshServiceType, Name: name}, Spec: &api.MeshService{}, Source: api.Source{Peer: peer}})
	}
	zone := func(name string, labels map[string]string) func(store.Tx) {
		return putting(api.Resource{Key: api.Key{Type: api.ZoneType, Name: name}, Labels: labels, Spec: &systempb.Zone{}})
	}
	// rest begins one, and returns the signal of the next wake-up.
	rest := func(length time.Duration) <-chan struct{} {
		p = &pacer{store: memory.New(api.NewTypes()), rest: func() time.Duration { return length }}
		ctx, cancel := context.WithCancel(context.Background())
		DeferCleanup(cancel)
		first := p.due.Next()
		go p.run(ctx, p.store.Snapshot())
		write(service("first", "east"))
		Eventually(first).Should(BeClosed())
		return p.due.Next()
	}

	DescribeTable("wakes none during a rest for what zones send, and all at once for", func(own func(store.Tx)) {
		woken := rest(time.Hour)
		for i := range 20 {
			write(zone(fmt.Sprint("z", i), nil))
			write(service(fmt.Sprint("s", i), "east"))
		}
		Consistently(woken, 50*time.Millisecond).ShouldNot(BeClosed())
		write(own)
		write(service("last", "east"))
		Eventually(woken).Should(BeClosed())
	},
		Entry("a write to the global", service("own", "")),
		Entry("a change of a Zone", zone("z1", map[string]string{"tier": "prod"})),
		Entry("a step of a rollout", func(tx store.Tx) { tx.SetRecord("step", []byte{1}); tx.Advance() }),
	)

	It("wakes them for what zones have sent once the rest is over", func() {
		woken := rest(50 * time.Millisecond)
		write(service("second", "east"))
		Eventually(woken).Should(BeClosed())
	})
})
