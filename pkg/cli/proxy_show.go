package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/cli/internal/check"
)

func addProxyZoneFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("zone", "", "the proxy's `zone`, if several have one of this name")
}

func (c *ctl) findProxy(ctx context.Context, cmd *cobra.Command, server *client.Client, pick *proxyFlags, zone, name string) (*api.Resource, error) {
	found, err := c.findProxies(ctx, cmd, server, pick, zone, name)
	if err != nil {
		return nil, err
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("%d proxies go by the name %q; pick one with --zone or --type", len(found), name)
	}
	return found[0], nil
}

func (c *ctl) proxyShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "show NAME", Short: "Show a proxy's state per xDS type, its policies, and which of them set each field",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeName(api.DataplaneType),
	}
	pick, zone, out := addProxyFlags(cmd), addProxyZoneFlag(cmd), addOutput(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		proxy, err := c.findProxy(ctx, cmd, server, pick, *zone, args[0])
		if err != nil {
			return err
		}
		detail, err := server.ProxyDetail(ctx, rest.Cause{Key: proxy.Key}, api.Key{})
		if err != nil {
			return err
		}
		if out.value != "table" {
			return show(cmd, out, detail, nil)
		}
		for _, t := range []*table{proxyHead(detail), typeTable(detail), settingTable(detail)} {
			if err := t.write(cmd.OutOrStdout()); err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

func proxyHead(detail rest.ProxyDetail) *table {
	t := &table{stateColumn: 2}
	t.add("proxy:", api.Key{Type: detail.Type, Mesh: detail.Mesh, Name: detail.Name}.String())
	t.add("zone:", detail.Zone)
	t.add("state:", string(detail.State))
	t.add("since:", age(detail.Since))
	t.add("envoy:", strings.TrimSpace(detail.Envoy+" "+detail.Transport))
	for _, line := range [][2]string{{"rejected:", detail.Rejection}, {"estimated by the global:", detail.Estimated}, {"admin port not read:", detail.Unread}} {
		if line[1] != "" {
			t.add(line[0], line[1])
		}
	}
	for _, problem := range detail.Problems {
		t.add("problem:", problem)
	}
	for _, policy := range detail.Policies {
		t.add("policy:", check.Title(policy))
	}
	return t
}

func typeTable(detail rest.ProxyDetail) *table {
	t := &table{stateColumn: 2}
	if len(detail.Types) > 0 {
		t.add("")
		t.add("TYPE", "STATE", "RESOURCES", "UPDATES", "REJECTED", "FAILED", "VERSION", "NOT ACTIVE")
	}
	counter := func(count uint64) string {
		if detail.Unread != "" {
			return ""
		}
		return strconv.FormatUint(count, 10)
	}
	for _, x := range detail.Types {
		t.add(x.Type, string(x.State), strconv.Itoa(x.Resources), counter(x.Succeeded), counter(x.Rejected), counter(x.Failed), x.Version, check.Some(x.Missing))
	}
	return t
}

func settingTable(detail rest.ProxyDetail) *table {
	t := &table{}
	if len(detail.Settings) > 0 {
		t.add("")
		t.add("SCOPE", "FIELD", "VALUE", "SET BY")
	}
	for _, s := range detail.Settings {
		by := check.Title(s.Policy)
		for _, weaker := range s.Overridden {
			by += "; over " + check.Title(weaker.Policy)
		}
		t.add(s.Scope, check.Short(s.Field), check.Short(s.Value), by)
	}
	return t
}
