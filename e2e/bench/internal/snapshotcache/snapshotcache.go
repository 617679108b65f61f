// Package snapshotcache serves Envoy resources that kds has built from go-control-plane's
// snapshot cache. It merges no policies and stores nothing. Proxies share equal resources,
// and a change gives a new snapshot only to those that it concerns.
package snapshotcache

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/e2e/bench/internal/rawgrpc"
)

// Content is what the server starts with, or a change of it. A change has no Nodes.
type Content struct {
	// Resources are encoded discoveryv3.Resources, and Nodes has the indexes of those of each node.
	Resources [][]byte
	Nodes     map[string][]int
}

// Encode returns the content as a file for Run, or as the body of a PUT.
func (c Content) Encode() ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(c)
	return encoded.Bytes(), err
}

type name struct {
	typeURL, name string
}

// slot holds the current version of a resource.
type slot struct {
	name
	message proto.Message
	users   []string
}

type rival struct {
	cache cache.SnapshotCache

	mu      sync.Mutex
	slots   map[name]*slot
	nodes   map[string][]*slot
	version int
}

// Run takes the path of the content, and the addresses of the API and of ADS.
func Run(ctx context.Context, args []string) error {
	r := &rival{cache: cache.NewSnapshotCache(true, cache.IDHash{}, nil), slots: map[name]*slot{}, nodes: map[string][]*slot{}}
	file, err := os.Open(args[0])
	if err != nil {
		return err
	}
	if err := errors.Join(r.write(ctx, file), file.Close()); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", args[2])
	if err != nil {
		return err
	}
	streams := grpc.NewServer(grpc.StaticStreamWindowSize(rawgrpc.Window), grpc.StaticConnWindowSize(rawgrpc.Window))
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(streams, server.NewServer(ctx, r.cache, nil))
	routes := http.NewServeMux()
	routes.HandleFunc("GET /ready", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("PUT /", func(w http.ResponseWriter, request *http.Request) {
		if err := r.write(ctx, request.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	var group errgroup.Group
	group.Go(func() error { return streams.Serve(listener) })
	group.Go(func() error { return http.ListenAndServe(args[1], routes) })
	return group.Wait()
}

func (r *rival) write(ctx context.Context, encoded io.Reader) error {
	var content Content
	if err := gob.NewDecoder(encoded).Decode(&content); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	written := make([]*slot, len(content.Resources))
	for i, resource := range content.Resources {
		var err error
		if written[i], err = r.put(resource); err != nil {
			return err
		}
	}
	for node, indexes := range content.Nodes {
		for _, i := range indexes {
			r.nodes[node], written[i].users = append(r.nodes[node], written[i]), append(written[i].users, node)
		}
	}
	r.version++
	done := map[string]bool{}
	for _, s := range written {
		for _, node := range s.users {
			if done[node] {
				continue
			}
			done[node] = true
			if err := r.publish(ctx, node); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *rival) put(encoded []byte) (s *slot, err error) {
	var resource discoveryv3.Resource
	if err := proto.Unmarshal(encoded, &resource); err != nil {
		return nil, err
	}
	key := name{resource.GetResource().GetTypeUrl(), resource.GetName()}
	if r.slots[key] == nil {
		r.slots[key] = &slot{name: key}
	}
	r.slots[key].message, err = resource.GetResource().UnmarshalNew()
	return r.slots[key], err
}

func (r *rival) publish(ctx context.Context, node string) error {
	resources := map[string][]types.Resource{}
	for _, s := range r.nodes[node] {
		resources[s.typeURL] = append(resources[s.typeURL], s.message)
	}
	snapshot, err := cache.NewSnapshot(strconv.Itoa(r.version), resources)
	if err != nil {
		return err
	}
	return r.cache.SetSnapshot(ctx, node, snapshot)
}
