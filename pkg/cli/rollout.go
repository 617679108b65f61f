package cli

import "github.com/spf13/cobra"

func (c *ctl) rolloutCommand() *cobra.Command {
	return group("rollout", "Show the history of changes, and undo them", c.historyCommand(), c.undoCommand())
}
