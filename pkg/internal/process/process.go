// Package process is what a global and a zone have in common: the store, the
// keys, the audit log, the API port, and the order of starting and stopping.
package process

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/network"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/ca"
	"github.com/kds-mesh/kds/pkg/internal/replicas"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/bolt"
	"github.com/kds-mesh/kds/store/postgres"
)

const ownerRecord = "owner"

// OwnerOf says whose a store is, such as "zone east".
func OwnerOf(state store.Reader) string { return string(state.Record(ownerRecord)) }

// Config holds the settings that a global and a zone share.
type Config struct {
	// DataDir holds the store and the audit log.
	DataDir string
	// Database is a postgres:// URL. If it is set, the store is there, and replicas can share it.
	Database string
	// Store, if set, is used instead of one in DataDir, and is not closed.
	Store store.Store
	// APIAddress is the HOST:PORT of the REST API.
	APIAddress string
	// Insecure means plaintext and no tokens on the KDS and xDS ports. It changes nothing of the API.
	Insecure bool
	// TLSCertFile and TLSKeyFile replace the certificates of the process's own CA.
	TLSCertFile, TLSKeyFile string
	// AdvertiseHost is a name or address under which others reach this machine.
	AdvertiseHost string
	// RequireToken asks for a token on loopback too.
	RequireToken bool
	// AuditLog is a path, or "-" for stderr. Empty means audit.log in DataDir, or stderr without one.
	AuditLog string
	// AllowUnenforced takes, from every client, security settings that only Kuma zones enforce.
	AllowUnenforced bool
	// Profiles serves CPU, heap and goroutine profiles to admins, under /debug/pprof/.
	Profiles bool
	// Kubernetes is a further source of resources, if its Connect is set.
	Kubernetes KubernetesConfig

	// Features are announced to peers. Nil means features.Supported.
	Features features.Features
	// Filter and Mapper replace those of package reconcile, if set.
	Filter reconcile.ResourceFilter
	Mapper reconcile.ResourceMapper
	Limits mux.Limits
	// Logger may be nil.
	Logger *slog.Logger
}

// Process holds what has been opened. Close releases it.
type Process struct {
	Config
	InstanceID string
	Metrics    *prometheus.Registry
	Authority  *ca.Authority
	Keyring    *auth.Keyring
	Audit      *auth.Audit
	// TLS is the server's side, for every port that has it.
	TLS         *tls.Config
	APIListener net.Listener
	// Replicas is nil unless the store can be shared.
	Replicas *replicas.Group

	closers []func() error
}

// Open prepares a process. Owner says whose data it is, such as "zone east".
func Open(ctx context.Context, config Config, owner string) (*Process, error) {
	host, _ := os.Hostname() // empty if unknown
	p := &Process{Config: config, InstanceID: host + "-" + strings.ToLower(rand.Text()[:4]), Metrics: prometheus.NewRegistry()}
	if p.Logger == nil {
		p.Logger = slog.New(slog.DiscardHandler)
	}
	if err := p.open(ctx, owner); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	p.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "kds_store_revision", Help: "The newest revision of the store."},
			func() float64 { return float64(p.Store.Snapshot().Cursor().Revision) }))
	p.exportCertificates()
	p.exportFailedWrites()
	return p, nil
}

func (p *Process) open(ctx context.Context, owner string) (err error) {
	if (p.TLSCertFile == "") != (p.TLSKeyFile == "") {
		return errors.New("--tls-cert-file and --tls-key-file go together")
	}
	if err := p.openStore(ctx, owner); err != nil {
		return err
	}
	if p.Authority, err = ca.Open(ctx, p.Store); err != nil {
		return err
	}
	if p.TLS = p.Authority.ServerConfig(p.AdvertiseHost); p.TLSCertFile != "" {
		if p.TLS, err = ca.FileConfig(p.TLSCertFile, p.TLSKeyFile, p.Logger); err != nil {
			return fmt.Errorf("read the certificate: %w", err)
		}
	}
	if p.Keyring, err = auth.OpenKeyring(ctx, p.Store); err != nil {
		return err
	}
	if p.AuditLog == "" && p.DataDir != "" {
		p.AuditLog = filepath.Join(p.DataDir, "audit.log")
		if err := os.MkdirAll(p.DataDir, 0o700); err != nil {
			return fmt.Errorf("create the data directory: %w", err)
		}
	}
	if p.Audit, err = auth.OpenAudit(cmp.Or(p.AuditLog, "-"), p.Logger); err != nil {
		return fmt.Errorf("open the audit log: %w", err)
	}
	p.closers = append(p.closers, p.Audit.Close)
	p.APIListener, err = p.Listen(ctx, "--api-addr", p.APIAddress)
	return err
}

// openStore refuses the data of another zone, or of the other kind of process.
func (p *Process) openStore(ctx context.Context, owner string) (err error) {
	if p.Store == nil && p.Database != "" {
		shared, err := postgres.Open(ctx, p.Database, api.NewTypes(), p.Logger)
		if err != nil {
			return err
		}
		p.Store, p.closers = shared, append(p.closers, shared.Close)
	}
	if p.Store == nil {
		if p.DataDir == "" {
			return errors.New("a data directory is needed")
		}
		progress := func(loaded, total int) { p.Logger.Info("loading the store", "resources", loaded, "of", total) }
		if p.Store, err = bolt.OpenWithProgress(p.DataDir, api.NewTypes(), progress); err != nil {
			return err
		}
		p.closers = append(p.closers, p.Store.Close)
	}
	p.Replicas = replicas.Of(p.Store, p.Logger, p.Metrics)
	_, err = p.Store.Update(ctx, func(tx store.Tx) error {
		if found := OwnerOf(tx); found != "" && found != owner {
			if p.Replicas != nil {
				return fmt.Errorf("the database %s belongs to %s, and this is %s; give each its own", p.Store, found, owner)
			}
			return fmt.Errorf("the data directory %s belongs to %s, and this is %s; give each its own --data-dir", p.DataDir, found, owner)
		}
		tx.SetRecord(ownerRecord, []byte(owner))
		return nil
	})
	return err
}

// Listen opens a port that Close will close. Flag names the setting, for errors.
func (p *Process) Listen(ctx context.Context, flag, address string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("%s must be HOST:PORT, not %q", flag, address)
	}
	listener, err := network.Listen(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	p.closers = append(p.closers, func() error {
		_ = listener.Close() // its server may have done so
		return nil
	})
	return listener, nil
}

// LinkConfig returns the settings of this process's KDS links. The filter and the mapper are the defaults.
func (p *Process) LinkConfig(filter reconcile.ResourceFilter, mapper reconcile.ResourceMapper, callback reconcile.SyncCallback) mux.Config {
	if p.Filter != nil {
		filter = p.Filter
	}
	if p.Mapper != nil {
		mapper = p.Mapper
	}
	return mux.Config{
		Store: p.Store, Generator: reconcile.NewSnapshotGenerator(p.Store, filter, mapper), Callback: callback,
		Features: p.Features, Limits: p.Limits, InstanceID: p.InstanceID, Logger: p.Logger, Registerer: p.Metrics,
	}
}

// Close releases everything, the store last.
func (p *Process) Close() error {
	var failures []error
	for _, release := range slices.Backward(p.closers) {
		failures = append(failures, release())
	}
	return errors.Join(failures...)
}
