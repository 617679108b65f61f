package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

func (c *ctl) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete TYPE (NAME | -l SELECTOR)", Short: "Delete resources", Args: cobra.RangeArgs(1, 2)}
	var options client.ChangeOptions
	addChangeFlags(cmd, &options)
	waiting := addWaitFlags(cmd)
	s, out := c.addSelectionFlags(cmd), addOutput(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		resources, byName, err := c.find(ctx, cmd, server, s, args)
		switch {
		case err != nil:
			return err
		case !byName && len(s.labels) == 0:
			return errors.New("delete needs a name or -l")
		case len(resources) == 0:
			return rejectionf("no resources have these labels")
		case byName && len(resources) > 1:
			return rejectionf("%d resources go by this name; `kdsctl get %s` shows where each was written", len(resources), strings.Join(args, " "))
		}
		if err := waiting.check(ctx, server); err != nil {
			return err
		}
		keys := make([]api.Key, len(resources))
		for i, r := range resources {
			keys[i] = r.Key
		}
		deleted, err := deleteKeys(ctx, cmd, server, keys, options)
		if err != nil {
			return err
		}
		return waiting.finish(ctx, cmd, out, server, deleted)
	})
	return cmd
}

// deleteKeys makes one change. One key goes by Kuma's route, which every server has.
func deleteKeys(ctx context.Context, cmd *cobra.Command, server *client.Client, keys []api.Key, options client.ChangeOptions) (rest.Applied, error) {
	if len(keys) == 1 {
		deletion, err := server.DeleteWith(ctx, keys[0], options)
		for _, warning := range deletion.Warnings {
			note(cmd, "%s: %s", keys[0], warning)
		}
		return rest.Applied{Revision: deletion.Revision, Rollout: deletion.Rollout, Results: []rest.Result{{Key: keys[0], Outcome: "deleted"}}}, err
	}
	deleted, err := server.DeleteAll(ctx, keys, options)
	for _, result := range deleted.Results {
		for _, warning := range result.Warnings {
			note(cmd, "%s: %s", result.Key, warning.Reason)
		}
	}
	return deleted, err
}
