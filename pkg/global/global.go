// Package global runs a global control plane, in kds-global or in a program of your own.
package global

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/ca"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/insight"
	"github.com/kds-mesh/kds/pkg/internal/process"
	"github.com/kds-mesh/kds/pkg/internal/replicas"
	"github.com/kds-mesh/kds/pkg/internal/watermark"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// Common holds the settings that a zone has too.
type Common = process.Config

// Config sets up a global.
type Config struct {
	Common
	// KDSAddress is the HOST:PORT that zones dial.
	KDSAddress string
	// TLSCAFile holds the authority of TLSCertFile, to be put into join strings.
	// Without it, zones check that certificate against their system's roots.
	TLSCAFile string
	// ZoneExpiry deletes a zone that has been offline for so long. Zero means never.
	ZoneExpiry time.Duration
	// OnReady, if set, gets the addresses once they take connections.
	OnReady func(Addresses)
}

// Addresses are the HOST:PORT pairs that a global listens on.
type Addresses struct {
	API, KDS string
}

// base has a name of its own, because Process is a method of the role.
type base = process.Process

type global struct {
	*base
	config    Config
	listener  net.Listener
	links     *replicas.Links
	writer    *writes.Writer
	watermark *watermark.Global
	// departures wakes the expiry of zones.
	departures chan struct{}
}

// Run serves until ctx ends, and returns nil after a clean stop.
func Run(ctx context.Context, config Config) (err error) {
	if err := checkCAFile(config); err != nil {
		return err
	}
	g := &global{config: config, departures: make(chan struct{}, 1)}
	if g.base, err = process.Open(ctx, config.Common, "the global"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	if g.listener, err = g.Listen(ctx, "--kds-addr", config.KDSAddress); err != nil {
		return err
	}
	g.Replicas.Advertise(g.listener.Addr(), g.AdvertiseHost)
	serverConfig := g.serverConfig()
	g.links = replicas.NewLinks(g.Replicas, serverConfig)
	g.writer = &writes.Writer{Store: g.Store, AllowUnenforced: g.AllowUnenforced, IsConnected: g.isConnected, OnDeleted: g.forgetZone}
	g.watermark = &watermark.Global{Store: g.Store, Links: g.links, ReconnectedBy: time.Now().Add(g.links.LongestRedial())}
	g.writer.Phases = identity.NewDriver(identity.Config{Store: g.Store, Gate: g.watermark, Logger: g.Logger, Registerer: g.Metrics})
	g.exportPins()
	if err := g.prepareRollouts(serverConfig.Generator); err != nil {
		return err
	}
	if err := g.prepareStore(ctx); err != nil {
		return err
	}
	g.exportGauges()
	cluster, err := g.ConnectCluster(ctx, process.Host{Role: g, Writer: g.writer})
	if err != nil {
		return err
	}
	addresses := Addresses{API: g.APIListener.Addr().String(), KDS: g.listener.Addr().String()}
	if g.Insecure {
		g.Logger.Warn("--insecure: KDS is plaintext, and whoever reaches it is admitted as a zone and gets every mesh's secrets")
	}
	g.Logger.Info("the global is ready", "api", addresses.API, "kds", addresses.KDS, "revision", g.Store.Snapshot().Cursor().Revision)
	if config.OnReady != nil {
		config.OnReady(addresses)
	}
	return g.Serve(ctx, g, g.writer, func(ctx context.Context) error { return g.links.Serve(ctx, g.listener) }, cluster.Serve,
		g.Replicas.Once(g.expireZones, g.mendInsights, g.writer.Phases.Run, g.writer.Rollouts.Run, cluster.Lead))
}

func checkCAFile(config Config) error {
	if config.TLSCAFile == "" {
		return nil
	}
	if config.TLSCertFile == "" {
		return errors.New("--tls-ca-file names the authority of --tls-cert-file, which is not set")
	}
	_, err := ca.ReadPool(config.TLSCAFile)
	return err
}

func (g *global) serverConfig() mux.ServerConfig {
	if g.Mapper == nil {
		g.Mapper = reconcile.GlobalResourceMapper(g.Store.Snapshot().Types())
	}
	g.Mapper = reconcile.CompositeResourceMapper(identity.FormerTLSMapper(g.Store), g.Mapper)
	config := mux.ServerConfig{
		Config:    g.LinkConfig(reconcile.GlobalProvidedFilter, g.Mapper, reconcile.GlobalSyncCallback(g.Store)),
		OnConnect: g.registerZone, OnDisconnect: g.noteDeparture,
	}
	if g.Filter == nil {
		config.Generator.ShareVerdicts(audience.IsAlikeForZones)
	}
	if !g.Insecure {
		config.Credentials, config.Authenticate = credentials.NewTLS(g.TLS), g.authenticate
	}
	return config
}

func (g *global) prepareStore(ctx context.Context) error {
	if err := g.Replicas.First(ctx, g.writer.Seed); err != nil {
		return fmt.Errorf("create the default mesh: %w", err)
	}
	_, err := g.Store.Update(ctx, func(tx store.Tx) error {
		key := api.Key{Type: api.ConfigType, Name: api.ClusterIDName}
		if tx.Get(key) != nil {
			return nil
		}
		_, err := tx.Put(&api.Resource{Key: key, Spec: &systempb.Config{Config: strings.ToLower(rand.Text())}})
		return err
	})
	if g.Replicas != nil {
		return err // the others' links are still open
	}
	return errors.Join(err, insight.CloseAll(ctx, g.Store, api.ZoneInsightType, api.ZoneType))
}

// advertisedURL is where zones are told to dial, unless the token's creator says otherwise.
func (g *global) advertisedURL() (string, error) {
	host, port, err := net.SplitHostPort(g.listener.Addr().String())
	switch {
	case g.AdvertiseHost != "":
		host = g.AdvertiseHost
	case net.ParseIP(host).IsUnspecified():
		host, err = os.Hostname()
	}
	own := net.JoinHostPort(host, port)
	others := slices.DeleteFunc(g.Replicas.Advertised(), func(other string) bool { return other == own })
	return "grpcs://" + strings.Join(append([]string{own}, others...), ",grpcs://"), err
}
