// Package scripted is the floor of a change of route: a server that writes the edit durably
// twice, as a global and a zone must, and then pushes to one Envoy what it has encoded beforehand.
// Like kds, it sends the route only when Envoy has acknowledged the cluster and its endpoints.
package scripted

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
)

// Config sets up the server. POST /N on APIAddress moves the route to the cluster N, whose backend is Backends[N%2].
type Config struct {
	APIAddress, XDSAddress string
	// File takes the writes.
	File     string
	Backends [2]int
	Edits    int
}

type server struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	file   *os.File
	script []push
	due    chan push
}

// Run serves until the process is killed.
func Run(ctx context.Context, config Config) error {
	s := &server{due: make(chan push, 1)}
	for i := range config.Edits + 1 {
		next, err := encode(i, config.Backends[i%2])
		if err != nil {
			return err
		}
		s.script = append(s.script, next)
	}
	listener, listenErr := new(net.ListenConfig).Listen(ctx, "tcp", config.XDSAddress)
	file, err := os.Create(config.File)
	if err := errors.Join(listenErr, err); err != nil {
		return err
	}
	s.file = file
	xds := grpc.NewServer()
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(xds, s)
	var group errgroup.Group
	group.Go(func() error { return xds.Serve(listener) })
	group.Go(func() error { return http.ListenAndServe(config.APIAddress, s) })
	return group.Wait()
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	number, err := strconv.Atoi(r.URL.Path[1:])
	if err != nil || number < 1 || number >= len(s.script) {
		return // a probe
	}
	edit, err := io.ReadAll(r.Body)
	for range 2 {
		_, writeErr := s.file.WriteAt(edit, 0)
		err = errors.Join(err, writeErr, s.file.Sync())
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	s.due <- s.script[number]
}

type stream = discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer

func (s *server) DeltaAggregatedResources(envoy stream) error {
	for next := s.script[0]; ; {
		if err := next.play(envoy); err != nil {
			return err
		}
		select {
		case next = <-s.due:
		case <-envoy.Context().Done():
			return nil
		}
	}
}

func (p push) play(envoy stream) error {
	await := func(holds func(*discoveryv3.DeltaDiscoveryRequest) bool) error {
		for {
			request, err := envoy.Recv()
			if request.GetErrorDetail() != nil {
				return fmt.Errorf("a NACK: %s", request.GetErrorDetail().GetMessage())
			}
			if err != nil || holds(request) {
				return err
			}
		}
	}
	subscribed := func(to *discoveryv3.DeltaDiscoveryResponse) error {
		return await(func(r *discoveryv3.DeltaDiscoveryRequest) bool {
			return r.GetTypeUrl() == to.GetTypeUrl() && r.GetResponseNonce() == ""
		})
	}
	acknowledged := func(response *discoveryv3.DeltaDiscoveryResponse) error {
		return await(func(r *discoveryv3.DeltaDiscoveryRequest) bool { return r.GetResponseNonce() == response.GetNonce() })
	}
	if p.isFirst {
		return errors.Join(subscribed(p.cluster), envoy.Send(p.cluster), subscribed(p.endpoints), envoy.Send(p.endpoints), subscribed(p.route), envoy.Send(p.route))
	}
	return errors.Join(envoy.Send(p.cluster), subscribed(p.endpoints), envoy.Send(p.endpoints), acknowledged(p.endpoints), envoy.Send(p.route))
}
