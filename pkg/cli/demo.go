package cli

import (
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kds-mesh/kds/pkg/cli/internal/demo"
	"github.com/kds-mesh/kds/pkg/cli/internal/sidecar"
)

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "demo", Short: "Run a global, two zones and real Envoys on loopback, shift their traffic, and fail it over", Args: cobra.NoArgs}
	envoyPath := addEnvoyPathFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		envoy, err := sidecar.FindEnvoy(*envoyPath)
		if err != nil {
			return err
		}
		return demo.Run(cmd.Context(), demo.Config{Envoy: envoy, Out: cmd.OutOrStdout(), Stay: term.IsTerminal(int(os.Stdout.Fd())), Kdsctl: os.Args[0]})
	}
	return cmd
}
