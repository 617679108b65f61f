package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/internal/atomicfile"
	"github.com/kds-mesh/kds/store/backup"
)

func (c *ctl) backupCommand() *cobra.Command {
	var options client.BackupOptions
	command := &cobra.Command{
		Use: "backup FILE", Short: "Save all of a running global's or zone's store, with its keys, to a new file or to - for stdout", Args: cobra.ExactArgs(1),
		RunE: c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
			path := args[0]
			if path == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("a backup holds keys, and is not written to a terminal; name a file")
			}
			if _, err := os.Lstat(path); err == nil && path != "-" {
				return fmt.Errorf("%s exists, and a backup overwrites nothing; name a new file", path)
			}
			file, err := server.Backup(ctx, options)
			if err != nil {
				return err
			}
			summary, err := backup.Verify(file)
			if err != nil {
				return fmt.Errorf("the server's answer was not saved: %w", err)
			}
			if path == "-" {
				_, err = cmd.OutOrStdout().Write(file)
			} else {
				err = atomicfile.WriteDurably(path, file)
			}
			if err != nil {
				return fmt.Errorf("save the backup: %w", err)
			}
			note(cmd, "saved revision %d in %d bytes; keep it secret, since it holds every key", summary.Revision, len(file))
			return nil
		}),
	}
	command.Flags().BoolVar(&options.Stale, "stale", false, "save what a replica holds even while it is out of touch with its database")
	return command
}
