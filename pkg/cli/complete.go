package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
)

const completionTimeout = 2 * time.Second

// liveNames asks the server. A completion has nowhere to show an error, so it offers nothing then.
func (c *ctl) liveNames(cmd *cobra.Command, typ api.Type, mesh string) ([]string, cobra.ShellCompDirective) {
	var names []string
	_ = applySettings(cmd) // cobra runs no hook of the command that is being completed
	c.timeout = completionTimeout
	_ = c.online(func(ctx context.Context, _ *cobra.Command, server *client.Client, _ []string) error {
		listing, err := server.List(ctx, typ, client.ListOptions{Mesh: mesh})
		for _, r := range listing.Resources {
			names = append(names, writtenName(r))
		}
		return err
	})(cmd, nil)
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (c *ctl) completeTypeAndName(s *selection) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return c.typeNames(), cobra.ShellCompDirectiveNoFileComp
		}
		// Listing secrets would fetch their content, and put that in the audit log.
		if d := c.types.Find(args[0]); len(args) == 1 && d != nil && !d.Sensitive {
			return c.liveNames(cmd, d.Type, s.mesh)
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeName offers the names of a type as the only argument.
func (c *ctl) completeName(typ api.Type) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.liveNames(cmd, typ, "")
	}
}

func (c *ctl) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	contexts, _ := c.loadContexts() // none if unreadable
	return contexts.names(), cobra.ShellCompDirectiveNoFileComp
}
