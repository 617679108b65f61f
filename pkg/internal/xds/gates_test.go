package xds

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/child"
	"github.com/kds-mesh/kds/internal/freeport"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/store/memory"
)

// advanceUngated sends the same resources in the same order as advance, but waits for no acknowledgement.
func (m *machine) advanceUngated(from source, _ time.Time) (pushes []*push) {
	m.aimAt(from.config())
	m.staged = m.aim
	for t := range typeCount {
		var p *push
		if t.IsWildcard() {
			p = m.wildcardPush(t, maps.Clone(m.aim[t]))
		} else {
			p = m.namedPush(t, func(name string) *envoy.Resource { return m.wanted(from, envoy.Reference{Type: t, Name: name}) })
		}
		if p != nil {
			pushes = append(pushes, m.start(p))
		}
	}
	return pushes
}

// steppedBy serves one proxy from a server's catalog, with a way to advance of the test's choice.
type steppedBy struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	server  *Server
	advance func(*machine, source, time.Time) []*push
}

func (by steppedBy) DeltaAggregatedResources(ads discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	s := &stream{
		server: by.server, transport: &delta{stream: ads}, key: api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"},
		log: by.server.config.Logger, wake: make(chan struct{}, 1), machine: newMachine(false, time.Minute, history{}), addresses: map[string]subscription{},
	}
	by.server.attach(s)
	ctx, fail := context.WithCancelCause(ads.Context())
	defer fail(nil)
	requests := make(chan message)
	go readRequests(ctx, s.transport, requests, fail)
	for ctx.Err() == nil {
		select {
		case request := <-requests:
			s.machine.receive(request.input, time.Now())
		case <-s.wake:
		case <-ctx.Done():
		}
		by.server.mu.Lock()
		s.resubscribed = true // which makes it take all endpoints
		err := s.refresh()
		if by.server.mu.Unlock(); err != nil {
			return err
		}
		for _, p := range by.advance(s.machine, s, time.Now()) {
			if err := s.transport.send(p); err != nil {
				return err
			}
		}
	}
	return nil
}

// shiftsUntilFailure moves a real Envoy's route to a new service again and again under
// steady requests, and returns how many were answered with 503.
func shiftsUntilFailure(most int, advance func(*machine, source, time.Time) []*push) int64 {
	GinkgoHelper()
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	DeferCleanup(backend.Close)
	var ports freeport.Picker
	DeferCleanup(func() { ports.Close() })
	outbound, err := ports.Pick()
	Expect(err).NotTo(HaveOccurred())

	s := memory.New(api.NewTypes())
	server := NewServer(Config{Store: s, Logger: slog.New(slog.DiscardHandler)})
	shift := func(n int) {
		fixture.Put(s, fmt.Sprintf("{type: Dataplane, name: web, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: api}}]}}", outbound.Port()),
			fmt.Sprintf("{type: Dataplane, name: s%d, networking: {address: 127.0.0.1, inbound: [{port: %d, tags: {kuma.io/service: s%[1]d, kuma.io/protocol: http}}]}}",
				n, backend.Listener.Addr().(*net.TCPAddr).Port),
			fmt.Sprintf(`{type: MeshHTTPRoute, name: shift, spec: {to: [{targetRef: {kind: MeshService, name: api}, rules: [{matches: [{}], default: {
				backendRefs: [{kind: MeshService, name: s%d}], filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: shift, value: s%[1]d}]}}]}}]}]}}`, n))
		server.update(s.Snapshot())
	}
	shift(0)
	startEnvoy(steppedBy{server: server, advance: advance})
	url := "http://" + outbound.String()
	current := func() (string, error) {
		response, err := http.Get(url)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		return fmt.Sprint(response.StatusCode, response.Header.Get("shift")), nil
	}
	Eventually(current).WithTimeout(time.Minute).Should(Equal("200s0"))

	var unavailable atomic.Int64
	var loops sync.WaitGroup
	running, stop := context.WithTimeout(context.Background(), 2*time.Minute)
	defer loops.Wait()
	defer stop()
	for range 2 {
		loops.Go(func() {
			for running.Err() == nil {
				if answer, _ := current(); strings.HasPrefix(answer, "503") {
					unavailable.Add(1)
				}
			}
		})
	}
	for n := 1; n <= most && unavailable.Load() == 0; n++ {
		shift(n)
		Eventually(current).WithTimeout(time.Minute).WithPolling(time.Millisecond).Should(Equal(fmt.Sprint("200s", n)))
	}
	return unavailable.Load()
}

func startEnvoy(ads discoveryv3.AggregatedDiscoveryServiceServer) {
	GinkgoHelper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	server := grpc.NewServer()
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, ads)
	go func() { _ = server.Serve(listener) }()
	DeferCleanup(server.Stop)

	address := netip.MustParseAddrPort(listener.Addr().String())
	bootstrap := fmt.Sprintf(`{node: {id: default.web, cluster: default},
		dynamic_resources: {cds_config: {ads: {}}, lds_config: {ads: {}}, ads_config: {api_type: DELTA_GRPC, grpc_services: [{envoy_grpc: {cluster_name: zone}}]}},
		static_resources: {clusters: [{name: zone, http2_protocol_options: {}, load_assignment: {cluster_name: zone,
			endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: %s, port_value: %d}}}}]}]}}]}}`, address.Addr(), address.Port())
	program, err := exec.Command("../../../tools/find-envoy.sh").Output()
	Expect(err).NotTo(HaveOccurred())
	command := exec.Command(strings.TrimSpace(string(program)), "--config-yaml", strings.ReplaceAll(bootstrap, "\t", " "), "--concurrency", "2", "--disable-hot-restart", "-l", "error")
	command.Stderr = GinkgoWriter
	exited, err := child.Start(command)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { _ = command.Process.Kill(); <-exited })
}

var _ = Describe("shifting a real Envoy to new services", func() {
	It("fails no request with the gates", func() {
		Expect(shiftsUntilFailure(50, (*machine).advance)).To(BeZero())
	})

	It("gives 503s without them", func() {
		Expect(shiftsUntilFailure(1000, (*machine).advanceUngated)).To(BeNumerically(">", 0))
	})
})
