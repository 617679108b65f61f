// Package cli holds the command lines of kds-global, kds-zone and kdsctl.
//
// Each function runs its program on the process's arguments, environment and
// standard streams, stops it on SIGINT, SIGTERM or SIGHUP, and returns the exit code.
package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/buildinfo"
	"github.com/kds-mesh/kds/pkg/internal/process"
)

// The exit codes other than 0.
const (
	exitRejected  = 1
	exitCannotRun = 2
	exitTimeout   = 3
)

// rejectionError is a verdict on the user's input, as opposed to a failure to run.
type rejectionError struct {
	summary string
}

func (e *rejectionError) Error() string { return e.summary }

func rejectionf(format string, args ...any) error {
	return &rejectionError{fmt.Sprintf(format, args...)}
}

// Global runs kds-global. It takes kubernetes.Connect.
func Global(connect process.Connector) int {
	return execute(newRoot("kds-global", "The global control plane of kds", newGlobalRunCommand(connect), newOwnVersionCommand()))
}

// Zone runs kds-zone. It takes kubernetes.Connect.
func Zone(connect process.Connector) int {
	return execute(newRoot("kds-zone", "The control plane of one zone of kds", newZoneRunCommand(connect), newOwnVersionCommand()))
}

// Kdsctl runs kdsctl.
func Kdsctl() int { return execute(newKdsctl()) }

func newRoot(name, summary string, commands ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use: name, Short: summary, Version: buildinfo.Version(), SilenceErrors: true, SilenceUsage: true,
		Long:              summary + ".\n\nEach flag is also a variable (--log-level is KDS_LOG_LEVEL) and a key of the --config file.\nA flag beats the environment, which beats the file.",
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return applySettings(cmd) },
	}
	root.PersistentFlags().String(configFlag, "", "YAML or JSON `file` whose keys are the names of flags")
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(commands...)
	explainArguments(root)
	return root
}

// group is a command that only holds others. Cobra would answer an unknown one with help and exit 0.
func group(use, summary string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: use, Short: summary, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		return unknownCommand(cmd, args[0])
	}}
	parent.AddCommand(commands...)
	return parent
}

func newOwnVersionCommand() *cobra.Command {
	return &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, Run: func(cmd *cobra.Command, _ []string) {
		fmt.Fprintln(cmd.OutOrStdout(), cmd.Root().Name(), buildinfo.Version())
	}}
}

func execute(root *cobra.Command) int {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if rejection, ok := errors.AsType[*rejectionError](err); ok {
		fmt.Fprintln(root.ErrOrStderr(), printableLines(rejection.summary))
		return exitRejected
	}
	if _, ok := errors.AsType[*unconfirmedError](err); ok {
		fmt.Fprintln(root.ErrOrStderr(), printableLines(err.Error()))
		return exitTimeout
	}
	fmt.Fprintln(root.ErrOrStderr(), printableLines(root.Name()+": "+err.Error()))
	refusal, refused := errors.AsType[*rest.Error](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return exitTimeout
	case refused && refusal.Status < http.StatusInternalServerError && refusal.Status != http.StatusUnauthorized && refusal.Status != http.StatusForbidden:
		return exitRejected
	default:
		return exitCannotRun
	}
}
