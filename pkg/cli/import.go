package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

// importReport sorts an export by what becomes of it.
type importReport struct {
	Carried []api.Key `json:"carried"`
	// NotCarried is lost unless it is rewritten, and NotEnforced has no effect in kds zones.
	NotCarried  []rest.Verdict `json:"notCarried,omitempty"`
	NotEnforced []rest.Verdict `json:"notEnforced,omitempty"`
	// Skipped is what sync brings again, or a control plane computes.
	Skipped []api.Key `json:"skipped,omitempty"`
	// Notes say what the export seems to lack.
	Notes   []string      `json:"notes,omitempty"`
	Applied *rest.Applied `json:"applied,omitempty"`
	// Removed are default policies that the server had made, and the exported mesh does not have.
	Removed []api.Key `json:"removed,omitempty"`
}

func (c *ctl) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE...", Short: "Take over a kumactl export, or print a static Envoy file as an EnvoyConfig", Args: cobra.ArbitraryArgs,
		Example: "  kumactl export --profile all --include-admin > export.yaml\n  kdsctl import -f export.yaml --dry-run\n" +
			"  kdsctl import envoy.yaml --name edge > edge.yaml",
	}
	input, out := addFileFlags(cmd), addOutput(cmd)
	input.readToEnd = true
	dryRun := cmd.Flags().Bool("dry-run", false, "only list; needs no server")
	forZone := cmd.Flags().Bool("zone-resources", false, "the export is a zone's: carry what the zone owns, not what it got from its global")
	target := cmd.Flags().String("write-to", "", "apply nothing, and write what would be carried, secrets too, to a new `file`")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "write-to")
	var options client.ApplyOptions
	addUnenforcedFlag(cmd, &options)
	envoy := addEnvoyImportFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if input.envoy, err = envoy.options(); err != nil {
			return err
		}
		input.paths = append(input.paths, args...)
		reader, err := input.read(cmd, c.types)
		if err != nil {
			return err
		}
		if err := checkImportFlags(cmd, reader); err != nil {
			return err
		}
		if reader.EnvoyFiles() > 0 {
			return printEnvoyConfigs(cmd, c.types, reader, out.value, *target, *dryRun)
		}
		export, err := sortExport(c.types, reader, *forZone)
		if err != nil {
			return err
		}
		switch {
		case len(export.carried) == 0:
			err = rejectionf("nothing in the export can be carried")
		case *target != "":
			err = export.writeTo(*target)
		case !*dryRun:
			err = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
				applied, err := apply(ctx, cmd, server, reader, export.carried, options)
				if err != nil {
					return err
				}
				export.report.Applied = &applied
				export.report.Removed, err = removeUntouched(ctx, server, export.lackedDefaults())
				return err
			})(cmd, args)
		}
		if showErr := show(cmd, out, export.report, export.report.fill); err == nil {
			return showErr
		}
		return err
	}
	return cmd
}

// removeUntouched deletes the default policies that the server has just as it made them.
func removeUntouched(ctx context.Context, server *client.Client, defaults []*api.Resource) ([]api.Key, error) {
	var removed []api.Key
	for _, policy := range defaults {
		stored, err := server.Get(ctx, policy.Key)
		if client.HasStatus(err, http.StatusNotFound) {
			continue
		}
		if err != nil {
			return removed, err
		}
		if stored.Labels = policy.Labels; !stored.SameContent(policy) {
			continue
		}
		if _, err := server.Delete(ctx, policy.Key); err != nil {
			return removed, err
		}
		removed = append(removed, policy.Key)
	}
	return removed, nil
}

func (r *importReport) fill(t *table) {
	addVerdicts(t, "not carried:", r.NotCarried)
	addVerdicts(t, "carried, with a warning:", r.NotEnforced)
	if len(r.Skipped) > 0 {
		t.add(fmt.Sprintf("skipped, because they are synced or computed again: %d", len(r.Skipped)))
	}
	if r.Applied == nil {
		t.add(counted(len(r.Carried), "resource") + " can be carried; nothing was applied")
	} else {
		addApplied(t, *r.Applied)
	}
	for _, key := range r.Removed {
		t.add(key.String() + " deleted: it is a default policy that the export does not bring")
	}
	for _, text := range r.Notes {
		t.add("note: " + text)
	}
}
