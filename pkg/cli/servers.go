package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/suggest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/global"
	"github.com/kds-mesh/kds/pkg/internal/process"
	"github.com/kds-mesh/kds/pkg/zone"
	"github.com/kds-mesh/kds/store/memory"
	"github.com/kds-mesh/kds/store/postgres"
)

const (
	minMessageSize = 16 << 10
	// gRPC raises a client's shorter interval to this without a word.
	minZoneKeepalive = 10 * time.Second
)

func newGlobalRunCommand(connect process.Connector) *cobra.Command {
	var config global.Config
	cmd := &cobra.Command{Use: "run", Short: "Serve zones and the API until stopped", Args: cobra.NoArgs}
	finish, finishKubernetes := addServerFlags(cmd, &config.Common, "kds-data/global"), addKubernetesFlags(cmd, &config.Kubernetes, connect, false)
	flags := cmd.Flags()
	flags.StringVar(&config.KDSAddress, "kds-addr", "127.0.0.1:5685", "`HOST:PORT` that zones dial")
	flags.StringVar(&config.TLSCAFile, "tls-ca-file", "", "`file` with the CA of --tls-cert-file, which join strings then carry")
	flags.DurationVar(&config.ZoneExpiry, "zone-expiry", 0, "delete a zone, and all that it sent, after it has been offline this long (0 is never)")
	flags.DurationVar(&config.Limits.HealthCheckInterval, "health-check-interval", mux.DefaultLimits().HealthCheckInterval,
		"how often zones are to call; the link of one that misses two calls is ended")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := errors.Join(finish(), finishKubernetes()); err != nil {
			return err
		}
		return global.Run(cmd.Context(), config)
	}
	return cmd
}

func newZoneRunCommand(connect process.Connector) *cobra.Command {
	var config zone.Config
	cmd := &cobra.Command{Use: "run", Short: "Serve proxies and the API until stopped", Args: cobra.NoArgs}
	finish, finishKubernetes := addServerFlags(cmd, &config.Common, "kds-data/zone"), addKubernetesFlags(cmd, &config.Kubernetes, connect, true)
	flags := cmd.Flags()
	flags.StringVar(&config.Name, "name", "", "the zone's `name`; a join string gives it too")
	flags.StringVar(&config.JoinFile, "join-file", "", "`file` with the join string from kdsctl token create zone")
	flags.StringVar(&config.Join, "join", "", "the join `string` itself; other users of this machine can see a flag, but not KDS_JOIN")
	globals := flags.StringSlice("global", nil, "the global's `URL`, grpc://HOST:PORT or grpcs://HOST:PORT, or one for each replica; without it or a join string the zone runs alone")
	flags.StringVar(&config.GlobalCAFile, "global-ca-file", "", "`file` with the CA of a global that gave no join string, such as Kuma's")
	flags.StringVar(&config.XDSAddress, "xds-addr", "127.0.0.1:5678", "`HOST:PORT` that proxies dial")
	flags.DurationVar(&config.ClusterLinger, "cluster-linger", zone.DefaultClusterLinger, "how long a proxy keeps a cluster after its last route has left it, and an ingress or egress a withdrawn service")
	flags.DurationVar(&config.MutualTLSSoak, "mtls-soak", zone.DefaultMutualTLSSoak, "how long a phase of a change of mTLS lasts after the last proxy has acknowledged it")
	flags.DurationVar(&config.ProxyGrace, "proxy-grace", zone.DefaultProxyGrace, "how long a proxy whose stream is gone stays an endpoint")
	flags.DurationVar(&config.ServiceGrace, "service-grace", zone.DefaultServiceGrace, "how long a port of a generated MeshService outlives its last Dataplane")
	flags.DurationVar(&config.Limits.ReconnectBackoff, "reconnect-backoff", mux.DefaultLimits().ReconnectBackoff,
		"wait before the second retry of a failed link; the first is at once")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// An unset shell variable must not cut a zone off from its global.
		config.Global = strings.Join(*globals, ",")
		for name, value := range map[string]string{"global": config.Global, "join": config.Join, "join-file": config.JoinFile} {
			if flags.Changed(name) && strings.TrimSpace(value) == "" {
				return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
			}
		}
		if config.Limits.Keepalive < minZoneKeepalive {
			return fmt.Errorf("--keepalive must be at least %s in a zone, which is gRPC's limit", minZoneKeepalive)
		}
		if err := errors.Join(finish(), finishKubernetes()); err != nil {
			return err
		}
		return zone.Run(cmd.Context(), config)
	}
	return cmd
}

// addServerFlags declares the flags of both servers. The function that it returns completes config once they are parsed.
func addServerFlags(cmd *cobra.Command, config *global.Common, dataDir string) func() error {
	flags := cmd.Flags()
	flags.StringVar(&config.DataDir, "data-dir", dataDir, "`directory` of the store and the audit log")
	// It is checked later, since the error of a flag quotes its value.
	backend := flags.String("store", "bolt", "`where` resources are kept: bolt, memory, which keeps nothing past the process, or a postgres:// URL, which replicas share")
	_ = cmd.RegisterFlagCompletionFunc("store", cobra.FixedCompletions([]string{"bolt", "memory", "postgres://"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	flags.StringVar(&config.APIAddress, "api-addr", "127.0.0.1:5681", "`HOST:PORT` of the REST API, /ready, /healthy and /metrics")
	flags.BoolVar(&config.Insecure, "insecure", false, "plaintext and no tokens on the KDS and xDS ports; admits every zone")
	flags.StringVar(&config.TLSCertFile, "tls-cert-file", "", "`file` with a certificate to serve instead of those of the own CA; reloaded when it changes")
	flags.StringVar(&config.TLSKeyFile, "tls-key-file", "", "`file` with the key of --tls-cert-file")
	flags.StringVar(&config.AdvertiseHost, "advertise-host", "", "`name` or address under which others reach this machine")
	flags.BoolVar(&config.RequireToken, "require-token", false, "ask API callers on loopback for a token too")
	flags.StringVar(&config.AuditLog, "audit-log", "", "`file` of the audit log, or - for stderr (default audit.log in the data directory)")
	flags.BoolVar(&config.AllowUnenforced, "allow-unenforced", false, "take from every client, kumactl too, security settings that only Kuma zones enforce")
	flags.BoolVar(&config.Profiles, "pprof", false, "serve CPU, heap and goroutine profiles to admins, under /debug/pprof/ on the API port")
	disabled := flags.StringSlice("disable-feature", nil, "KDS `feature` not to announce")
	addLimitFlags(flags, &config.Limits)
	newLogger := addLogFlags(cmd)
	return func() (err error) {
		config.Logger = newLogger()
		if *backend != "bolt" && !flags.Changed("data-dir") {
			config.DataDir = ""
		}
		switch {
		case postgres.IsURL(*backend):
			config.Database = *backend
		case *backend == "memory":
			if config.DataDir != "" {
				config.Logger.Warn("--store memory keeps no resources in --data-dir, only the audit log")
			}
			config.Store = memory.New(api.NewTypes())
		case *backend != "bolt":
			return errors.New("--store must be bolt, memory or a postgres:// URL")
		}
		config.Features, err = featuresWithout(*disabled)
		return errors.Join(err, checkLimits(flags, config.Limits))
	}
}

func addLimitFlags(flags *pflag.FlagSet, limits *mux.Limits) {
	defaults := mux.DefaultLimits()
	flags.DurationVar(&limits.Keepalive, "keepalive", defaults.Keepalive, "silence on a KDS connection before a ping, and the time for its answer")
	flags.DurationVar(&limits.ResponseTimeout, "response-timeout", defaults.ResponseTimeout, "end a link on which a send or an answer makes no progress this long")
	flags.DurationVar(&limits.NackBackoff, "nack-backoff", defaults.NackBackoff, "wait before a rejected item is sent again")
	flags.DurationVar(&limits.MaxBackoff, "max-backoff", defaults.MaxBackoff, "limit of the doubling waits before retries, and of a new Kuma zone's wait for the other zones")
	flags.DurationVar(&limits.RefreshInterval, "refresh-interval", 0, "also compare all that was sent at this interval, and repair drift (0 is never)")
	flags.IntVar(&limits.MaxMessageSize, "max-message-size", defaults.MaxMessageSize, "limit of one KDS message in `bytes`; set it alike at both ends")
	flags.IntVar(&limits.ConflictRetries, "conflict-retries", defaults.ConflictRetries, "how often a batch is tried again after a conflict in the store")
}

// checkLimits refuses a zero that would silently stand for the default.
func checkLimits(flags *pflag.FlagSet, limits mux.Limits) error {
	var failures []error
	flags.VisitAll(func(flag *pflag.Flag) {
		value := flag.Value.String()
		isNumber := flag.Value.Type() == "duration" || flag.Value.Type() == "int"
		if isNumber && value != flag.DefValue && (strings.HasPrefix(value, "-") || value == "0s" || value == "0") {
			failures = append(failures, fmt.Errorf("--%s must be greater than zero", flag.Name))
		}
	})
	if limits.MaxMessageSize < minMessageSize {
		failures = append(failures, fmt.Errorf("--max-message-size must be at least %d", minMessageSize))
	}
	if limits.Keepalive < time.Second {
		failures = append(failures, errors.New("--keepalive must be at least 1s, which is gRPC's limit"))
	}
	return errors.Join(failures...)
}

func featuresWithout(disabled []string) (features.Features, error) {
	supported, announced := features.Supported(), features.Supported()
	for _, name := range disabled {
		if !supported.HasFeature(name) {
			return nil, fmt.Errorf("--disable-feature: unknown feature %q%s", name, suggest.Hint(name, supported.Names()))
		}
		delete(announced, name)
	}
	return announced, nil
}

func addLogFlags(cmd *cobra.Command) func() *slog.Logger {
	format := addChoice(cmd, "log-format", "", "form of the log on stderr", "text", "json")
	level := addChoice(cmd, "log-level", "", "least severity to log", "info", "debug", "warn", "error")
	return func() *slog.Logger {
		var least slog.Level
		_ = least.UnmarshalText([]byte(level.value)) // each choice is a level
		options := &slog.HandlerOptions{Level: least}
		if format.value == "json" {
			return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
		}
		return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	}
}
