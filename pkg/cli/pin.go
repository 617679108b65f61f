package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/cli/internal/check"
)

func (c *ctl) pinCommand() *cobra.Command {
	return group("pin", "Set aside, in one zone, what the global has sent it",
		c.pinByNameCommand("previous", "Pin a synced resource to the version before the global's last change or deletion", (*client.Client).PinPrevious),
		c.overrideCommand(),
		c.pinByNameCommand("absent", "Take a synced resource out of the zone, such as one that the global has just created", (*client.Client).PinAbsent),
		c.pinListCommand(),
		c.pinByNameCommand("release", "End a pin, so that the global's newest version takes effect", (*client.Client).ReleasePin))
}

// pinFlags are those of each command that makes or releases pins.
type pinFlags struct {
	options client.PinOptions
	waiting *waitFlags
	out     *choice
}

func addPinFlags(cmd *cobra.Command) *pinFlags {
	f := &pinFlags{waiting: addWaitFlags(cmd), out: addOutput(cmd)}
	cmd.Flags().StringVar(&f.options.Message, "message", "", "`text` that says why, for the history and for whoever meets the pin")
	cmd.Flags().BoolVar(&f.options.DryRun, dryRunFlag, false, "write nothing, and show what would change")
	cmd.MarkFlagsMutuallyExclusive(dryRunFlag, "wait")
	return f
}

func (f *pinFlags) finish(ctx context.Context, cmd *cobra.Command, server *client.Client, pinning rest.Pinning) error {
	noteWarnings(cmd, pinning.Applied)
	if !f.options.DryRun {
		return f.waiting.finish(ctx, cmd, f.out, server, pinning.Applied)
	}
	return show(cmd, f.out, pinning, func(t *table) {
		for _, result := range pinning.Results {
			t.add(result.String() + " " + result.Outcome + " (dry run)")
		}
		for line := range strings.Lines(pinning.Diff) {
			t.add(strings.TrimSuffix(line, "\n"))
		}
	})
}

func (c *ctl) pinByNameCommand(verb, summary string, act func(*client.Client, context.Context, api.Key, client.PinOptions) (rest.Pinning, error)) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " TYPE NAME", Short: summary, Args: cobra.RangeArgs(1, 2)}
	s, f := &subject{}, addPinFlags(cmd)
	cmd.Flags().StringVarP(&s.mesh, "mesh", "m", api.DefaultMesh, "`mesh` of the resource")
	cmd.ValidArgsFunction = c.completeTypeAndName(&s.selection)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		key, err := c.keyOfSubject(s, args)
		if err = errors.Join(err, f.waiting.check(ctx, server)); err != nil {
			return err
		}
		pinning, err := act(server, ctx, key, f.options)
		if err != nil {
			return err
		}
		return f.finish(ctx, cmd, server, pinning)
	})
	return cmd
}

func (c *ctl) overrideCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "override -f PATH", Short: "Serve resources in the place of the synced ones of their names, all of them or none", Args: cobra.NoArgs}
	input, f := addFileFlags(cmd), addPinFlags(cmd)
	var applying client.ApplyOptions
	addUnenforcedFlag(cmd, &applying)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reader, err := input.readValid(cmd, c.types, nothingApplied)
		if err != nil {
			return err
		}
		f.options.AllowUnenforced = applying.AllowUnenforced
		return c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
			if err := f.waiting.check(ctx, server); err != nil {
				return err
			}
			var pinning rest.Pinning
			if _, err := submit(cmd, reader, reader.Documents(), func(resources []*api.Resource) (_ rest.Applied, err error) {
				pinning, err = server.Override(ctx, resources, f.options)
				return rest.Applied{}, err
			}); err != nil {
				return err
			}
			return f.finish(ctx, cmd, server, pinning)
		})(cmd, args)
	}
	return cmd
}

func (c *ctl) pinListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List a zone's pins or, on the global, those of all zones", Args: cobra.NoArgs}
	out := addOutput(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
		pins, err := server.Pins(ctx)
		if err != nil {
			return err
		}
		if len(pins) == 0 && out.value == "table" {
			note(cmd, "nothing is pinned")
			return nil
		}
		return show(cmd, out, rest.Pins{Items: pins}, func(t *table) {
			t.add("ZONE", "MESH", "RESOURCE", "PIN", "ON RELEASE", "SINCE", "AUTHOR", "MESSAGE")
			for _, pin := range pins {
				message, _, _ := strings.Cut(pin.Message, "\n")
				t.add(pin.Zone, pin.Resource.Mesh, check.Title(pin.Resource), string(pin.Kind), pin.OnRelease, age(pin.Since), pin.Author, message)
			}
		})
	})
	return cmd
}

func noteWarnings(cmd *cobra.Command, applied rest.Applied) {
	for _, result := range applied.Results {
		for _, warning := range result.Warnings {
			note(cmd, "%s: %s", result.Key, api.Problem{Field: warning.Field, Reason: warning.Reason})
		}
	}
}

// releaseHint names the first pin of a progress.
func releaseHint(progress rest.Progress) string {
	for _, zone := range progress.Zones {
		if !zone.LeftOut && len(zone.Pins) > 0 {
			return fmt.Sprintf(". To end the pin, run against zone %s: kdsctl pin release %s", zone.Zone, asArguments(zone.Pins[0].Resource.Key))
		}
	}
	return ""
}
