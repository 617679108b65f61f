package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/process"
	"github.com/kds-mesh/kds/pkg/internal/restore"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/backup"
	"github.com/kds-mesh/kds/store/bolt"
	"github.com/kds-mesh/kds/store/postgres"
)

// restoreTarget has the flags by which a server is told the same.
type restoreTarget struct {
	dataDir, store, auditLog string
}

func (c *ctl) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore FILE", Short: "Write a backup, or - for stdin, into an empty data directory or database", Args: cobra.ExactArgs(1),
		Long: "Write a backup, or - for stdin, into an empty data directory or database.\n\nIt calls no server. Run it as the server's user, and then start the server on the result.",
	}
	var target restoreTarget
	cmd.Flags().StringVar(&target.dataDir, "data-dir", "", "`directory` of the new store and its audit log")
	cmd.Flags().StringVar(&target.store, "store", "bolt", "bolt, or the postgres:// `URL` of a database; other users of this machine can see a flag, but not KDS_STORE")
	cmd.Flags().StringVar(&target.auditLog, "audit-log", "", "`file` of the audit log, or - for stderr (default audit.log in the data directory, or stderr)")
	revokeTokens := cmd.Flags().Bool("revoke-tokens", false, "revoke every token, since the backup does not know which were revoked after it")
	dryRun := cmd.Flags().Bool(dryRunFlag, false, "check the file and say what would be restored; needs no target")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := target.check(); err != nil && !*dryRun {
			return err
		}
		file, err := readBackup(cmd, args[0])
		if err != nil {
			return err
		}
		content, summary, err := backup.Open(file, c.types)
		if err != nil {
			return rejectionf("%s: %v; nothing was restored", args[0], err)
		}
		precautions, err := restore.Prepare(cmd.Context(), content, *revokeTokens)
		verb := "would restore"
		if err == nil && !*dryRun {
			verb, err = "restored", target.fill(cmd.Context(), content, summary)
		}
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		fmt.Fprintf(out, "%s %s at revision %d, as of %s\n", verb, printableLines(process.OwnerOf(content.Snapshot())), summary.Revision, summary.Taken.Format(time.RFC3339))
		describePrecautions(out, precautions, *revokeTokens)
		return nil
	}
	return cmd
}

func readBackup(cmd *cobra.Command, path string) ([]byte, error) {
	if path == "-" {
		return backup.Read(cmd.InOrStdin())
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := backup.Read(file)
	return content, errors.Join(err, file.Close())
}

// check quotes no value of --store, which may hold a password.
func (t restoreTarget) check() error {
	switch {
	case postgres.IsURL(t.store):
		return nil
	case t.store != "bolt":
		return errors.New("--store must be bolt or a postgres:// URL")
	case t.dataDir == "":
		return errors.New("say where to restore to, with --data-dir or --store")
	default:
		return nil
	}
}

func (t restoreTarget) fill(ctx context.Context, content store.Store, summary backup.Summary) (err error) {
	if t.auditLog == "" && t.dataDir != "" {
		t.auditLog = filepath.Join(t.dataDir, "audit.log")
		if err := os.MkdirAll(t.dataDir, 0o700); err != nil {
			return err
		}
	}
	audit, err := auth.OpenAudit(cmp.Or(t.auditLog, "-"), slog.Default())
	if err != nil {
		return fmt.Errorf("open the audit log: %w", err)
	}
	if postgres.IsURL(t.store) {
		err = postgres.Restore(ctx, t.store, content)
	} else {
		err = bolt.Restore(t.dataDir, content)
	}
	if err == nil {
		audit.Record(ctx, auth.EventWrite, auth.Actor{Name: localUser()},
			slog.String("resource", "backup"), slog.String("outcome", "restored"), slog.Uint64("revision", uint64(summary.Revision)), slog.Time("taken", summary.Taken))
	}
	return errors.Join(err, audit.Close())
}

func localUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}

func describePrecautions(out io.Writer, taken restore.Precautions, revokedTokens bool) {
	for _, revision := range taken.Paused {
		fmt.Fprintf(out, "rollout %[1]d is paused, since it may have been aborted later; to go on: kdsctl rollout resume --revision %[1]d\n", revision)
	}
	for _, zone := range taken.Expelled {
		fmt.Fprintf(out, "zone %[1]s is not admitted, since a Kuma zone deletes what its global lacks; once nothing is missing: kdsctl zone admit %[1]s\n", printableLines(zone))
	}
	if revokedTokens {
		fmt.Fprintf(out, "every token is revoked, %d of them known to the backup\n", taken.Revoked)
	} else {
		fmt.Fprintln(out, "tokens that were revoked after the backup are valid again; revoke those once more")
	}
}
