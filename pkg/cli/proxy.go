package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

func (c *ctl) proxyCommand() *cobra.Command {
	return group("proxy", "Show and run proxies", c.proxyListCommand(), c.proxyShowCommand(), c.proxyBootstrapCommand(), c.proxyRunCommand(), newProxyPodCommand(),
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
				services := strings.Join(p.Services, ",")
				if kind, ok := api.ProxyKindOf(p.Type); ok && p.Type != api.DataplaneType {
					services = "(" + kind.Word + ")"
				}
				t.add(p.Mesh, p.Name, p.Zone, string(p.State), age(p.Since), services, strings.TrimSpace(p.Envoy+" "+p.Transport))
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

func (c *ctl) proxyOutputCommand(verb, output, what string) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " NAME", Short: "Print a proxy's " + what + " as Envoy reports them, through its zone",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeName(api.DataplaneType),
	}
	pick, zone := addProxyFlags(cmd), addProxyZoneFlag(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		proxy, err := c.findProxy(ctx, cmd, server, pick, *zone, args[0])
		if err != nil {
			return err
		}
		content, err := server.ProxyOutput(ctx, proxy.Key, output)
		if err == nil {
			_, err = fmt.Fprint(cmd.OutOrStdout(), printableLines(string(content)))
		}
		return err
	})
	return cmd
}
