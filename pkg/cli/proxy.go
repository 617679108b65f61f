package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/cli/internal/sidecar"
)

func (c *ctl) proxyCommand() *cobra.Command {
	return group("proxy", "Show and run proxies", c.proxyListCommand(), c.proxyBootstrapCommand(), c.proxyRunCommand(),
		c.proxyOutputCommand("config", "xds", "configuration"), c.proxyOutputCommand("stats", "stats", "statistics"),
		c.proxyOutputCommand("clusters", "clusters", "clusters and endpoints"))
}

func (c *ctl) proxyListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the proxies; a zone also shows what each has acknowledged or rejected", Args: cobra.NoArgs}
	out := addOutput(cmd)
	mesh := cmd.Flags().StringP("mesh", "m", "", "`mesh` of the proxies (default all)")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
		proxies, err := server.Proxies(ctx, *mesh)
		if err != nil {
			return err
		}
		return show(cmd, out, rest.Items[rest.Proxy]{Items: proxies}, func(t *table) {
			t.stateColumn = 4
			t.add("MESH", "NAME", "ZONE", "STATE", "SINCE", "SERVICES", "ENVOY")
			for _, p := range proxies {
				t.add(p.Mesh, p.Name, p.Zone, string(p.State), age(p.Since), strings.Join(p.Services, ","), strings.TrimSpace(p.Envoy+" "+p.Transport))
				if p.Rejection != "" {
					t.add("  rejected " + p.Rejection)
				}
				for _, problem := range p.Problems {
					t.add("  " + problem)
				}
			}
		})
	})
	return cmd
}

// envoyFlags are those that shape a bootstrap.
type envoyFlags struct {
	transport    *choice
	adminAddress string
	adminPort    uint16
	xdsAddress   string
}

func addEnvoyFlags(cmd *cobra.Command, adminDefault string) *envoyFlags {
	f := &envoyFlags{transport: addChoice(cmd, "transport", "", "form of ADS: incremental, or state of the world", "delta", "sotw")}
	cmd.Flags().Uint16Var(&f.adminPort, "admin-port", 0, "`port` of Envoy's admin interface (default networking.admin.port, or "+adminDefault+")")
	cmd.Flags().StringVar(&f.adminAddress, "admin-address", "127.0.0.1", "`IP` of the admin interface, which has no credentials")
	cmd.Flags().StringVar(&f.xdsAddress, "xds-server", "", "`HOST:PORT` at which Envoy reaches the zone (default what the zone reports)")
	return f
}

func (f *envoyFlags) options() (sidecar.Options, error) {
	ip, err := netip.ParseAddr(f.adminAddress)
	if err != nil {
		return sidecar.Options{}, fmt.Errorf("--admin-address must be an IP address, not %q", f.adminAddress)
	}
	return sidecar.Options{Delta: f.transport.value == "delta", AdminIP: ip, AdminPort: f.adminPort, XDSAddress: f.xdsAddress}, nil
}

func (c *ctl) proxyBootstrapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "bootstrap NAME", Short: "Print the bootstrap with which an Envoy joins the zone as a Dataplane",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeName(api.DataplaneType),
	}
	flags, out := addEnvoyFlags(cmd, "none"), addChoice(cmd, "output", "o", "form of the bootstrap; Envoy reads JSON from a file of any name", "json", "yaml")
	mesh := cmd.Flags().StringP("mesh", "m", api.DefaultMesh, "`mesh` of the Dataplane")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		options, err := flags.options()
		if err != nil {
			return err
		}
		if options, err = options.Locate(ctx, server); err != nil {
			return err
		}
		dataplane, err := server.Get(ctx, api.Key{Type: api.DataplaneType, Mesh: *mesh, Name: args[0]})
		if err != nil {
			return err
		}
		bootstrap, err := options.Bootstrap(dataplane)
		if err != nil {
			return err
		}
		return writeAs(cmd.OutOrStdout(), out.value, bootstrap)
	})
	return cmd
}

func addEnvoyPathFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("envoy", "", "`path` of Envoy (default envoy on PATH)")
}

func (c *ctl) proxyRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run -f DATAPLANE", Short: "Register a Dataplane and run its Envoy", Args: cobra.NoArgs,
		Long: "Register a Dataplane and run its Envoy.\n\nThe proxy gets traffic once its listeners are up. On SIGTERM or Ctrl-C it first leaves\n" +
			"its callers' endpoints, then drains, then stops Envoy and deletes the Dataplane.",
	}
	input, flags, envoyPath, newLogger := addFileFlags(cmd), addEnvoyFlags(cmd, "a free one"), addEnvoyPathFlag(cmd), addLogFlags(cmd)
	drainTime := cmd.Flags().Duration("drain-time", 30*time.Second, "how long open requests and connections may go on, at a stop or when a listener changes")
	concurrency := cmd.Flags().Uint("concurrency", 2, "Envoy's worker `threads`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		reader, err := input.readValid(cmd, c.types, nothingApplied)
		if err != nil {
			return err
		}
		documents := reader.Documents()
		if len(documents) != 1 || documents[0].Resource.Type != api.DataplaneType {
			return rejectionf("the input must be one Dataplane and nothing else")
		}
		options, optionsErr := flags.options()
		envoy, envoyErr := sidecar.FindEnvoy(*envoyPath)
		server, serverErr := c.connect()
		if err := errors.Join(optionsErr, envoyErr, serverErr); err != nil {
			return err
		}
		defer server.Close()
		return sidecar.Run(cmd.Context(), sidecar.Config{
			Options: options, Zone: server, Dataplane: documents[0].Resource, Envoy: envoy, EnvoyLog: cmd.ErrOrStderr(),
			Concurrency: *concurrency, DrainTime: *drainTime, Timeout: c.timeout, Logger: newLogger(),
		})
	}
	return cmd
}

func (c *ctl) proxyOutputCommand(verb, output, what string) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " NAME", Short: "Print a proxy's " + what + " as Envoy reports them, through its zone",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeName(api.DataplaneType),
	}
	s := &selection{}
	cmd.Flags().StringVarP(&s.mesh, "mesh", "m", api.DefaultMesh, "`mesh` of the Dataplane")
	zone := cmd.Flags().String("zone", "", "the proxy's `zone`, if several have one of this name")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		if *zone != "" {
			s.labels = []string{api.ZoneLabel + "=" + *zone}
		}
		found, _, err := c.find(ctx, cmd, server, s, []string{string(api.DataplaneType), args[0]})
		if err != nil {
			return err
		}
		if len(found) != 1 {
			return fmt.Errorf("%d proxies go by the name %q; pick one with --zone", len(found), args[0])
		}
		content, err := server.ProxyOutput(ctx, found[0].Key, output)
		if err == nil {
			_, err = fmt.Fprint(cmd.OutOrStdout(), printableLines(string(content)))
		}
		return err
	})
	return cmd
}
