// Package mirror keeps a proxy's configuration in the files that its Envoy watches.
//
// Towards the zone it is that proxy, on delta ADS, so the zone's order holds. It
// writes what a resource names before the resource, because Envoy rejects a
// reference to a missing file, and gives the zone the verdict that Envoy's
// statistics show. One goroutine does all of it.
package mirror

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strconv"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"github.com/kds-mesh/kds/pkg/internal/ca"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// Config sets up a Mirror.
type Config struct {
	// Bootstrap says who the proxy is, where its zone is, and names the folder.
	Bootstrap envoy.Bootstrap
	// Token returns the proxy's current one. It is not called for a zone that takes none.
	Token  func() string
	Logger *slog.Logger
}

// Mirror is not safe for concurrent use.
type Mirror struct {
	Config
	files *files
}

// New writes the files that Envoy needs to start, which hold nothing yet.
func New(config Config) (*Mirror, error) {
	m := &Mirror{Config: config, files: newFiles(config.Bootstrap.Folder)}
	return m, errors.Join(m.files.writeAll(cds), m.files.writeAll(lds))
}

// Follow keeps the files current until ctx ends. While the zone is away they stay as they are.
func (m *Mirror) Follow(ctx context.Context, reader *Envoy) {
	for reported := ""; ; {
		err := m.serve(ctx, reader)
		if ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			m.Logger.Warn("the files are not kept current; trying again", "reason", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(envoy.RetryInterval):
		}
	}
}

// Copy writes the files once, for an Envoy that does not run yet. The zone gets no verdict on the whole.
func Copy(ctx context.Context, config Config) error {
	m := &Mirror{Config: config, files: newFiles(config.Bootstrap.Folder)}
	if err := m.serve(ctx, nil); !errors.Is(err, errCopied) {
		return fmt.Errorf("get the configuration from the zone's xDS port: %w", err)
	}
	return m.files.removeStrays()
}

// serve runs one stream, and always returns why it ended.
func (m *Mirror) serve(ctx context.Context, reader *Envoy) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	node := m.Bootstrap.Node()
	if reader != nil {
		var err error
		if node.UserAgentVersionType, err = reader.awaitVersion(ctx); err != nil {
			return err
		}
	}
	conn, err := m.dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if m.Bootstrap.Credentials != nil {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+m.Token())
	}
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	if err != nil {
		return err
	}
	return (&exchange{stream: stream, node: node, files: m.files, reader: reader, subscribed: map[envoy.Reference]bool{}}).run(ctx)
}

func (m *Mirror) dial() (*grpc.ClientConn, error) {
	security := insecure.NewCredentials()
	if m.Bootstrap.Credentials != nil {
		roots, err := ca.Pool([]byte(m.Bootstrap.Credentials.CA))
		if err != nil {
			return nil, fmt.Errorf("the zone's CA: %w", err)
		}
		security = credentials.NewTLS(&tls.Config{RootCAs: roots, ServerName: envoy.ZoneServerName, MinVersion: tls.VersionTLS12})
	}
	return grpc.NewClient("passthrough:///"+net.JoinHostPort(m.Bootstrap.ZoneHost, strconv.Itoa(int(m.Bootstrap.ZonePort))),
		grpc.WithTransportCredentials(security), grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: 15 * time.Second}))
}
