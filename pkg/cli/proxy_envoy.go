package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/pkg/cli/internal/sidecar"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// envoyFlags are those that shape a bootstrap.
type envoyFlags struct {
	transport    *choice
	adminAddress string
	adminPort    uint16
	xdsAddresses []string
	validFor     *time.Duration
}

func addEnvoyFlags(cmd *cobra.Command, adminDefault string) *envoyFlags {
	f := &envoyFlags{transport: addChoice(cmd, "transport", "", "how Envoy gets its configuration: ADS in two forms, a gRPC stream per subscription in two, polls, or files",
		string(envoy.Delta), string(envoy.StateOfTheWorld), string(envoy.Separate), string(envoy.SeparateDelta), string(envoy.REST), string(envoy.Files))}
	cmd.Flags().Uint16Var(&f.adminPort, "admin-port", 0, "`port` of Envoy's admin interface (default networking.admin.port, or "+adminDefault+")")
	cmd.Flags().StringVar(&f.adminAddress, "admin-address", "127.0.0.1", "`IP` of the admin interface, which has no credentials")
	cmd.Flags().StringSliceVar(&f.xdsAddresses, "xds-server", nil, "`HOST:PORT` at which Envoy reaches the zone, or one for each replica (default what the zone reports)")
	f.validFor = addValidForFlag(cmd, sidecar.DefaultTokenLifetime)
	return f
}

func (f *envoyFlags) options() (sidecar.Options, error) {
	ip, err := netip.ParseAddr(f.adminAddress)
	if err != nil {
		return sidecar.Options{}, fmt.Errorf("--admin-address must be an IP address, not %q", f.adminAddress)
	}
	xdsAddress, transport := strings.Join(f.xdsAddresses, ","), envoy.Transport(f.transport.value)
	if _, ok := sidecar.SplitAddresses(xdsAddress); !ok && xdsAddress != "" {
		return sidecar.Options{}, fmt.Errorf("--xds-server must be HOST:PORT, not %q", xdsAddress)
	}
	if len(f.xdsAddresses) > 1 && !(sidecar.Options{Transport: transport}).TakesReplicas() {
		return sidecar.Options{}, fmt.Errorf("--transport %s takes one --xds-server, since all its subscriptions must reach the same replica; use delta or sotw", transport)
	}
	if *f.validFor < time.Second {
		return sidecar.Options{}, errors.New("--valid-for must be at least 1s")
	}
	return sidecar.Options{
		Transport: transport, AdminIP: ip, AdminPort: f.adminPort, XDSAddress: xdsAddress, TokenLifetime: *f.validFor,
	}, nil
}

func (c *ctl) proxyBootstrapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "bootstrap NAME", Short: "Print the bootstrap with which an Envoy joins the zone as a Dataplane, ZoneIngress or ZoneEgress",
		Long: "Print the bootstrap with which an Envoy joins the zone as a Dataplane, ZoneIngress or ZoneEgress.\n\n" +
			"It holds a new token of that proxy, so keep it as a secret, or name the file of one with --proxy-token-file.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeName(api.DataplaneType),
	}
	flags, out := addEnvoyFlags(cmd, "none"), addChoice(cmd, "output", "o", "form of the bootstrap; Envoy reads JSON from a file of any name", "json", "yaml")
	pick := addProxyFlags(cmd)
	tokenFile := cmd.Flags().String("proxy-token-file", "", "`path` at which Envoy will find the output of token create proxy (default a new token, in the bootstrap)")
	dir := cmd.Flags().String("dir", "", "`folder` that gets the files of --transport file (default a new temporary one)")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		options, err := flags.options()
		if err != nil {
			return err
		}
		if *dir != "" && options.Transport != envoy.Files {
			return errors.New("--dir is only for --transport file")
		}
		if options, err = options.Locate(ctx, server); err != nil {
			return err
		}
		proxy, err := pick.get(ctx, server, args[0])
		if err != nil {
			return err
		}
		if options.Transport != envoy.Files {
			err = addToken(ctx, cmd, server, options, proxy.Key, *tokenFile)
		} else if options.Folder, err = sidecar.MakeFolder(*dir); err == nil {
			err = options.CopyFiles(ctx, server, proxy, *tokenFile)
		}
		if err != nil {
			return err
		}
		if options.Folder != "" {
			note(cmd, "%s holds the configuration as it is now; only `proxy run --transport file` keeps files current", options.Folder)
		}
		bootstrap, err := options.Bootstrap(proxy)
		if err != nil {
			return err
		}
		text, err := bootstrap.JSON()
		if err != nil {
			return err
		}
		return writeAs(cmd.OutOrStdout(), out.value, text)
	})
	return cmd
}

// addToken completes the credentials of a bootstrap, if the zone takes any.
func addToken(ctx context.Context, cmd *cobra.Command, server *client.Client, options sidecar.Options, proxy api.Key, file string) (err error) {
	switch {
	case options.Credentials == nil:
		return nil
	case file != "":
		options.Credentials.TokenFile, err = filepath.Abs(file)
		return err
	}
	issued, err := options.CreateToken(ctx, server, proxy)
	if err != nil {
		return err
	}
	options.Credentials.Token = issued.Secret
	note(cmd, "keep the bootstrap secret: it holds token %s for %s, which is valid until %s", issued.ID, proxy, issued.Expires.Format(time.RFC3339))
	return nil
}

func addEnvoyPathFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("envoy", "", "`path` of Envoy (default envoy on PATH)")
}

func (c *ctl) proxyRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run -f PROXY", Short: "Register a Dataplane, ZoneIngress or ZoneEgress and run its Envoy", Args: cobra.NoArgs,
		Long: "Register a Dataplane, ZoneIngress or ZoneEgress and run its Envoy.\n\nThe proxy gets traffic once its listeners are up. On SIGTERM or Ctrl-C it first leaves\n" +
			"its callers' endpoints, then drains, then stops Envoy, deletes the resource and revokes its token.",
	}
	input, flags, envoyPath, newLogger := addFileFlags(cmd), addEnvoyFlags(cmd, "a free one"), addEnvoyPathFlag(cmd), addLogFlags(cmd)
	drainTime := cmd.Flags().Duration("drain-time", 30*time.Second, "how long open requests and connections may go on, at a stop or when a listener changes")
	concurrency := cmd.Flags().Uint("concurrency", 2, "Envoy's worker `threads`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		reader, err := input.readValid(cmd, c.types, nothingApplied)
		if err != nil {
			return err
		}
		documents, isProxy := reader.Documents(), false
		if len(documents) == 1 {
			_, isProxy = api.ProxyKindOf(documents[0].Resource.Type)
		}
		if !isProxy {
			return rejectionf("the input must be one Dataplane, ZoneIngress or ZoneEgress, and nothing else")
		}
		options, optionsErr := flags.options()
		program, envoyErr := sidecar.FindEnvoy(*envoyPath)
		server, serverErr := c.connect(cmd)
		if err := errors.Join(optionsErr, envoyErr, serverErr); err != nil {
			return err
		}
		defer server.Close()
		return sidecar.Run(cmd.Context(), sidecar.Config{
			Options: options, Zone: server, Proxy: documents[0].Resource, Envoy: program, EnvoyLog: cmd.ErrOrStderr(),
			Concurrency: *concurrency, DrainTime: *drainTime, Timeout: c.timeout, Logger: newLogger(),
		})
	}
	return cmd
}
