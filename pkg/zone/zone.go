// Package zone runs a zone control plane, in kds-zone or in a program of your own.
package zone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/kds-mesh/kds/internal/network"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/hostnames"
	"github.com/kds-mesh/kds/pkg/internal/offers"
	"github.com/kds-mesh/kds/pkg/internal/pin"
	"github.com/kds-mesh/kds/pkg/internal/presence"
	"github.com/kds-mesh/kds/pkg/internal/process"
	"github.com/kds-mesh/kds/pkg/internal/replicas"
	"github.com/kds-mesh/kds/pkg/internal/services"
	"github.com/kds-mesh/kds/pkg/internal/watermark"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/reconcile"
)

// The defaults of Config.
const (
	DefaultClusterLinger = 15 * time.Second
	DefaultProxyGrace    = 30 * time.Second
	DefaultServiceGrace  = time.Hour
)

// Common holds the settings that a global has too.
type Common = process.Config

// Config sets up a zone. Without Global, Join and JoinFile it runs alone.
type Config struct {
	Common
	// Name may be empty if a join string gives it.
	Name string
	// Global is grpc://HOST:PORT or grpcs://HOST:PORT, or one for each replica with commas. It overrides the address in a join string.
	Global string
	// Join is a join string. JoinFile holds one, and is read again for each connection.
	Join, JoinFile string
	// GlobalCAFile verifies a global for which there is no join string, such as Kuma's.
	GlobalCAFile string
	// XDSAddress is the HOST:PORT that proxies dial.
	XDSAddress string
	// ClusterLinger is how long a proxy keeps a cluster after its last route has left it.
	ClusterLinger time.Duration
	// ProxyGrace is how long a proxy whose stream is gone stays an endpoint.
	ProxyGrace time.Duration
	// ServiceGrace is how long a port of a generated MeshService outlives its last Dataplane.
	ServiceGrace time.Duration
	// MutualTLSSoak is how long a phase of a change of mTLS lasts after the last proxy has acknowledged it.
	MutualTLSSoak time.Duration
	// OnReady, if set, gets the addresses once they take connections.
	OnReady func(Addresses)
}

// Addresses are the HOST:PORT pairs that a zone listens on.
type Addresses struct {
	API, XDS string
}

// base has a name of its own, because Process is a method of the role.
type base = process.Process

type zone struct {
	*base
	name      string
	listener  net.Listener
	proxies   *replicas.Proxies
	watermark *watermark.Zone
	cluster   process.Cluster
	// link is nil for a zone that runs alone.
	link *replicas.Link
}

// Run serves until ctx ends, and returns nil after a clean stop.
func Run(ctx context.Context, config Config) (err error) {
	route, err := config.routeToGlobal()
	if err != nil {
		return err
	}
	z := &zone{name: route.zone}
	if z.base, err = process.Open(ctx, config.Common, "zone "+z.name); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, z.Close()) }()
	z.Logger = z.Logger.With("zone", z.name)
	if z.listener, err = z.Listen(ctx, "--xds-addr", config.XDSAddress); err != nil {
		return err
	}
	z.Replicas.Advertise(z.listener.Addr(), z.AdvertiseHost)
	writer := &writes.Writer{Store: z.Store, Zone: z.name, Alone: route.isAlone(), AllowUnenforced: z.AllowUnenforced, OnDeleted: z.forgetProxy}
	writer.IsStranded = z.isStranded
	if err := z.prepareStore(ctx, writer); err != nil {
		return err
	}
	if z.cluster, err = z.ConnectCluster(ctx, process.Host{Role: z, Writer: writer, AwaitRevision: z.awaitRevision}); err != nil {
		return err
	}
	tasks := z.assemble(ctx, config, route, writer)
	z.exportPins()
	z.exportGauges(config, route, writer.Phases)
	addresses := Addresses{API: z.APIListener.Addr().String(), XDS: z.listener.Addr().String()}
	z.Logger.Info("the zone is ready", "api", addresses.API, "xds", addresses.XDS, "global", cmp.Or(strings.Join(route.addresses, ","), "none"))
	if config.OnReady != nil {
		config.OnReady(addresses)
	}
	return z.Serve(ctx, relaying{z}, writer, tasks...)
}

func (z *zone) prepareStore(ctx context.Context, writer *writes.Writer) error {
	if writer.Alone {
		if err := z.Replicas.First(ctx, writer.Seed); err != nil {
			return fmt.Errorf("create the default mesh: %w", err)
		}
	}
	if z.Replicas != nil {
		return nil // the others' connections are still open
	}
	return z.closeInsights(ctx)
}

// assemble makes the parts of the zone, and returns the tasks that run them.
func (z *zone) assemble(ctx context.Context, config Config, route globalRoute, writer *writes.Writer) []func(context.Context) error {
	newPresence := func() *presence.Controller {
		return presence.NewController(z.Store, cmp.Or(config.ProxyGrace, DefaultProxyGrace), z.Logger)
	}
	present := newPresence()
	host := z.newHost(writer)
	z.proxies = replicas.NewProxies(z.Replicas, z.InstanceID, xds.Config{
		Store: z.Store, Zone: z.name, ClusterLinger: cmp.Or(config.ClusterLinger, DefaultClusterLinger),
		TLS: z.portTLS(), Authenticate: z.cluster.Authenticating(host.Authenticate), OnRefusal: z.auditRefusal, Routes: map[string]http.Handler{"POST /bootstrap": host},
		OnConnection: func(status xds.ProxyStatus) { z.recordConnection(context.Background(), z.InstanceID, status) }, Presence: present, Logger: z.Logger, Registerer: z.Metrics,
	})
	generator := services.NewController(z.Store, z.name, cmp.Or(config.ServiceGrace, DefaultServiceGrace), z.Logger)
	offering := offers.NewController(z.Store, z.proxies, cmp.Or(config.ClusterLinger, DefaultClusterLinger), z.Logger)
	writer.Phases = z.assemblePhases(config, &generator.Progress, &offering.Progress)
	postProgress, followProgress := z.Replicas.ShareProgress(z.watermark.Controllers)
	tasks := []replicas.Task{func(ctx context.Context) error { return z.proxies.Serve(ctx, z.listener) }, host.Run, followProgress, z.cluster.Serve}
	once := []replicas.Task{generator.Run, offering.Run, writer.Phases.Run, z.attending(present, newPresence), postProgress, z.cluster.Lead}
	if route.isAlone() {
		return append(tasks, z.Replicas.Answering(z.AdminOutput, nil), z.Replicas.Once(once...))
	}
	synced := pin.Synced(z.Store)
	linkConfig := z.LinkConfig(reconcile.ZoneProvidedFilter, reconcile.ZoneResourceMapper(z.name), z.forgettingPhases(z.warningOfUnenforced(reconcile.ZoneSyncCallback(synced))))
	linkConfig.Store = synced
	z.link = replicas.NewLink(z.Replicas, mux.ClientConfig{
		Config: linkConfig, Zone: z.name, Dial: config.dialer(route, network.Of(ctx), z.Logger), Addresses: len(route.addresses),
		Admin: relaying{z}.AdminOutput, Advise: route.advise, Track: z.watermark.Track,
	})
	writer.BeforeApply = z.awaitFirstSync
	resolver := &hostnames.Resolver{Store: z.Store, LookUp: net.DefaultResolver.LookupNetIP, Refresh: hostnames.Refresh, Logger: z.Logger}
	return append(tasks, z.link.Follow, z.Replicas.Answering(z.AdminOutput, z.link), z.Replicas.Once(append(once, resolver.Run, z.link.Run)...))
}

// awaitFirstSync lets a script start a new zone and write to it at once: the
// write needs its mesh, which is on its way from the global.
func (z *zone) awaitFirstSync(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for state := z.Store.Snapshot(); state.Cursor().Revision == 0 && ctx.Err() == nil; state = z.Store.Snapshot() {
		select {
		case <-state.Next():
		case <-ctx.Done():
		}
	}
}
