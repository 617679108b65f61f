package mux_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"

	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/mux"
)

// This needs the clock of synctest, which Ginkgo cannot give a spec.
func TestAZonePingsNoMoreOftenThanItsGlobalAllows(t *testing.T) {
	for interval, breaks := range map[time.Duration]bool{10 * time.Second: true, mux.DefaultLimits().Keepalive: false} {
		synctest.Test(t, func(t *testing.T) {
			const kumas = 15 * time.Second
			listener := bufconn.Listen(1 << 20)
			kuma := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: kumas, PermitWithoutStream: true}))
			kdspb.RegisterKDSSyncServiceServer(kuma, &scriptedGlobal{
				up: subscribeAndIdle, down: func(stream grpc.BidiStreamingServer[request, response]) error { return answerAll(stream) },
			})
			go func() { _ = kuma.Serve(listener) }()
			defer kuma.Stop()

			config, dials := newZone("east").Config, 0
			config.Limits.Keepalive, config.Logger = interval, nil
			client := mux.NewClient(mux.ClientConfig{Config: config, Zone: "east", Dial: func(options ...grpc.DialOption) (*grpc.ClientConn, error) {
				dials++
				return dial("kuma", append(options, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))...)
			}})
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			g := NewWithT(t)
			g.Expect(client.Run(ctx)).To(Succeed())
			g.Expect(dials).To(Equal(map[bool]int{true: 2, false: 1}[breaks]), "in an idle hour with a ping every %s", interval)
		})
	}
}
