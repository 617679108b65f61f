// Package floor is the least that a global can do: a bare gRPC server that syncs
// an edit to the disk once, and sends the same encoded bytes to every zone. It
// filters, validates, stores and tracks nothing, and drops the ACKs unread.
package floor

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/e2e/bench/internal/rawgrpc"
	"github.com/kds-mesh/kds/mux"
)

// Item is an encoded element of a response's resources. Zone is where it came from, if from one.
type Item struct {
	Type    api.Type
	Zone    string
	Encoded []byte
}

// Save writes what the floor is to serve. Items of one type must stand together.
func Save(path string, items []Item) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(items), file.Close())
}

type server struct {
	kdspb.UnimplementedKDSSyncServiceServer
	kdspb.UnimplementedGlobalKDSServiceServer
	*content
	subscriptions []*request
	journal       *os.File

	mu       sync.Mutex
	streams  []grpc.ServerStream
	revision int
}

// Run takes the file that Save wrote, and the addresses of its API and of KDS. The
// API takes the encoded item of an edit as the body of PUT /TYPE.
func Run(ctx context.Context, args []string) (err error) {
	if len(args) != 3 {
		return errors.New("the floor takes a file and two addresses")
	}
	s := &server{subscriptions: subscriptions()}
	if s.content, err = load(args[0]); err != nil {
		return err
	}
	if s.journal, err = os.Create(args[0] + ".journal"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.journal.Close()) }()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", args[2])
	if err != nil {
		return err
	}
	limits := mux.DefaultLimits()
	kds := grpc.NewServer(grpc.ForceServerCodecV2(rawgrpc.NewCodec()), grpc.StaticStreamWindowSize(rawgrpc.Window), grpc.StaticConnWindowSize(rawgrpc.Window),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: limits.Keepalive, Timeout: limits.Keepalive}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}))
	defer kds.Stop()
	kdspb.RegisterKDSSyncServiceServer(kds, s)
	kdspb.RegisterGlobalKDSServiceServer(kds, s)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("PUT /{type}", func(w http.ResponseWriter, r *http.Request) {
		if err := s.edit(r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	failed := make(chan error, 2)
	go func() { failed <- kds.Serve(listener) }()
	go func() { failed <- http.ListenAndServe(args[1], routes) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return err
}

func (s *server) edit(r *http.Request) error {
	item, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err = s.journal.WriteAt(item, 0)
	if err := errors.Join(err, s.journal.Sync()); err != nil {
		return err
	}
	s.revision++
	message := rawgrpc.Append(ending(r.PathValue("type"), fmt.Sprintf(`{"cursor":{"revision":%d}}`, s.revision)), rawgrpc.ResponseResource, item)
	var encoded any = mem.BufferSlice{mem.SliceBuffer(message)}
	for _, stream := range s.streams {
		if err := stream.SendMsg(encoded); err != nil {
			return err
		}
	}
	return nil
}
