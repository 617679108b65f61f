package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

func (c *ctl) mtlsCommand() *cobra.Command {
	return group("mtls", "Follow a change of a mesh's mTLS through its phases", c.mtlsStatusCommand(), c.mtlsWaitCommand(), c.mtlsProceedCommand())
}

func addMeshFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("mesh", "m", api.DefaultMesh, "`name` of the mesh")
}

func (c *ctl) mtlsStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show a mesh's mTLS, its phase, and whom that waits for", Args: cobra.NoArgs}
	mesh, out := addMeshFlag(cmd), addOutput(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
		status, err := server.MutualTLS(ctx, *mesh, 0)
		if err != nil {
			return err
		}
		return showMutualTLS(cmd, out, status)
	})
	return cmd
}

func (c *ctl) mtlsWaitCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "wait", Short: "Wait, up to --timeout, until a mesh's change of mTLS is done", Args: cobra.NoArgs}
	mesh, out := addMeshFlag(cmd), addOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		deadline, limit := time.Now().Add(c.timeout), c.timeout
		c.timeout += 10 * time.Second // for the last answer, which names who is missing
		var status rest.MutualTLS
		err := c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) (err error) {
			for again := true; again; again = !status.IsFinal() && time.Now().Before(deadline) {
				if status, err = server.MutualTLS(ctx, *mesh, max(min(time.Until(deadline), time.Minute), 0)); err != nil {
					return err
				}
			}
			return showMutualTLS(cmd, out, status)
		})(cmd, args)
		switch {
		case err != nil || status.State == rest.Synced:
			return err
		case status.IsFinal():
			return rejectionf("the change of mTLS cannot go on by itself")
		default:
			return fmt.Errorf("the change of mTLS is not done after --timeout %s: %w", limit, context.DeadlineExceeded)
		}
	}
	return cmd
}

func describeTerms(terms rest.TLSTerms) string {
	if terms.Issuer == "" {
		return terms.Mode
	}
	text := fmt.Sprintf("%s, CA %s until %s", terms.Mode, terms.Issuer, terms.Expires.Format(time.DateOnly))
	if len(terms.Trusted) > 1 {
		text += ", trusting " + strings.Join(terms.Trusted, " and ")
	}
	return text
}

func showMutualTLS(cmd *cobra.Command, out *choice, status rest.MutualTLS) error {
	if status.State == rest.Halted {
		defer note(cmd, "to go on without them, at the risk of their traffic: kdsctl mtls proceed -m %s", status.Mesh)
	}
	return show(cmd, out, status, func(t *table) {
		t.stateColumn = 2
		t.add("mesh:", status.Mesh)
		t.add("state:", string(status.State))
		t.add("in effect:", describeTerms(status.InEffect))
		if status.Phase != "" {
			t.add("wanted:", describeTerms(status.Wanted))
			t.add("phase:", status.Phase)
		}
		if status.Problem != "" {
			t.add("problem:", status.Problem)
		}
		for _, laggard := range status.WaitingFor {
			t.add("waiting for:", strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", laggard.ID(), laggard.State, laggard.Reason), ": "))
		}
		if len(status.Waived) > 0 {
			t.add("going on without:", strings.Join(status.Waived, ", "))
		}
	})
}

func (c *ctl) mtlsProceedCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "proceed [ZONE | ZONE/PROXY]...", Short: "Go on without the named zones and proxies, or without all that halt the phase"}
	mesh, out := addMeshFlag(cmd), addOutput(cmd)
	onePhase := cmd.Flags().Bool("one-phase", false, "halt for them again in the next phase")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		waived, err := server.ProceedWithMutualTLS(ctx, *mesh, rest.Proceed{Without: args, OnePhase: *onePhase})
		if err != nil {
			return err
		}
		return show(cmd, out, waived, func(t *table) { t.add("mesh/" + *mesh + " proceeds without " + strings.Join(waived.Without, ", ")) })
	})
	return cmd
}
