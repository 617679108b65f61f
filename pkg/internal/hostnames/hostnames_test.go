package hostnames_test

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/hostnames"
	"github.com/kds-mesh/kds/store/memory"
)

func TestHostnames(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "hostnames")
}

var _ = Describe("Resolver", func() {
	It("follows a name's addresses, keeps them while there is no answer, and forgets a name that is no longer advertised", func(ctx context.Context) {
		s, answers := memory.New(api.NewTypes()), make(chan []netip.Addr)
		advertise := func(host string) {
			fixture.Put(s, `{type: ZoneIngress, name: west, labels: {kuma.io/origin: global}, zone: west,
				networking: {address: 10.0.0.1, port: 1, advertisedAddress: `+host+`, advertisedPort: 1}}`)
		}
		advertise("west.test")
		resolver := hostnames.Resolver{Store: s, Refresh: time.Millisecond, Logger: slog.New(slog.DiscardHandler),
			LookUp: func(context.Context, string, string) ([]netip.Addr, error) {
				if addresses := <-answers; addresses != nil {
					return addresses, nil
				}
				return nil, errors.New("no answer")
			}}
		go func() { _ = resolver.Run(ctx) }()
		known := func() []netip.Addr { return hostnames.Addresses(s.Snapshot().Get(hostnames.Key("west.test"))) }
		first, second := netip.MustParseAddr("10.0.0.7"), netip.MustParseAddr("10.0.0.8")

		answers <- []netip.Addr{netip.IPv6Loopback(), first}
		answers <- nil
		answers <- nil
		Expect(known()).To(ConsistOf(first))
		answers <- []netip.Addr{second}
		answers <- nil
		Expect(known()).To(ConsistOf(second))

		advertise("10.0.0.9")
		close(answers)
		Eventually(ctx, known).Should(BeEmpty())
	}, SpecTimeout(time.Minute))
})
