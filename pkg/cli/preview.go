package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/labelset"
)

// pruning is the flags with which apply deletes what its input no longer has.
type pruning struct {
	wanted bool
	labels []string
}

func addPruneFlags(cmd *cobra.Command) *pruning {
	p := &pruning{}
	cmd.Flags().BoolVar(&p.wanted, "prune", false, "also delete what has the labels of -l and is not in the input, in every mesh or in that of -m")
	cmd.Flags().StringSliceVarP(&p.labels, "selector", "l", nil, "labels of what --prune may delete, as `key=value,...`")
	return p
}

// read returns the valid input, and completes the options.
func (p *pruning) read(cmd *cobra.Command, input *files, types *api.Types, options *client.ApplyOptions, consequence string) (reader *manifest.Reader, err error) {
	if p.wanted != (len(p.labels) > 0) {
		return nil, errors.New("--prune and -l go together: the labels say what may be deleted")
	}
	if options.Prune, err = parseSelector(p.labels); err != nil {
		return nil, err
	}
	if reader, err = input.readValid(cmd, types, consequence); err != nil || !p.wanted {
		return reader, err
	}
	options.PruneMesh = input.mesh
	for _, document := range reader.Documents() {
		if !labelset.HasAll(document.Resource.Labels, options.Prune) {
			note(cmd, "%s", document.Locate(api.Problem{Field: "labels", Reason: "lacks the labels of -l, so it will stay when it leaves the input", Severity: api.Warning}))
		}
	}
	return reader, nil
}

type previewer func(context.Context, []*api.Resource, client.ApplyOptions) (rest.Preview, error)

func preview(ctx context.Context, cmd *cobra.Command, ask previewer, reader *manifest.Reader, options client.ApplyOptions) (answer rest.Preview, err error) {
	_, err = submit(cmd, reader, reader.Documents(), func(resources []*api.Resource) (rest.Applied, error) {
		answer, err = ask(ctx, resources, options)
		return rest.Applied{Results: answer.Results}, err
	})
	return answer, err
}

func dryRun(ctx context.Context, cmd *cobra.Command, out *choice, server *client.Client, reader *manifest.Reader, options client.ApplyOptions) error {
	if waits, _ := cmd.Flags().GetBool("wait"); waits {
		return errors.New("a dry run writes nothing, so there is nothing to --wait for")
	}
	answer, err := preview(ctx, cmd, server.Preview, reader, options)
	if err != nil {
		return err
	}
	return show(cmd, out, answer, func(t *table) {
		for _, result := range answer.Results {
			t.add(result.String() + " " + result.Outcome + " (dry run)")
		}
		affected := 0
		for _, zone := range answer.Zones {
			affected += zone.Affected
			t.add(zone.Zone, fmt.Sprintf("%d affected, %d unaffected", zone.Affected, zone.Unaffected), namesOf(zone.Proxies, zone.Affected))
			for _, pin := range zone.Pins {
				t.add("  no effect here until it is released: " + pin.String())
			}
			for _, problem := range zone.Problems {
				t.add("  " + problem)
			}
		}
		if answer.Plan != "" {
			t.add("it would be staged under the plan " + answer.Plan)
		}
		t.add(fmt.Sprintf("nothing was written; it would reach %s and change %s", counted(len(answer.Zones), "zone"), countedProxies(affected)))
	})
}

func countedProxies(count int) string {
	return strings.Replace(counted(count, "proxy"), "proxys", "proxies", 1)
}

// namesOf lists the first few of some keys.
func namesOf(keys []api.Key, total int) string {
	var names []string
	for _, key := range keys[:min(len(keys), 5)] {
		names = append(names, key.Name)
	}
	if total > len(names) {
		names = append(names, fmt.Sprintf("and %d more", total-len(names)))
	}
	return strings.Join(names, ", ")
}

func (c *ctl) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff -f PATH", Short: "Show what apply would change, with secrets masked", Args: cobra.NoArgs,
		Long: "Show what apply would change, with secrets masked.\n\nIt exits 1 if there is a difference, and for no other reason.",
	}
	input, prune, out := addFileFlags(cmd), addPruneFlags(cmd), addOutput(cmd)
	// A rollout's refusals are about when a change may go out, not about what it is.
	options := client.ApplyOptions{ChangeOptions: client.ChangeOptions{Rollout: rest.NoPlan, Retry: true}}
	addUnenforcedFlag(cmd, &options)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var answer rest.Preview
		reader, err := prune.read(cmd, input, c.types, &options, nothingApplied)
		if err == nil {
			err = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) (err error) {
				answer, err = preview(ctx, cmd, server.Diff, reader, options)
				return err
			})(cmd, args)
		}
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return err
		case err != nil: // as bare text, so that no refusal exits 1
			return errors.New(strings.Replace(err.Error(), nothingApplied, "; nothing was compared", 1))
		case out.value == "table":
			_, err = fmt.Fprint(cmd.OutOrStdout(), printableLines(answer.Diff))
		default:
			err = show(cmd, out, answer, nil)
		}
		if err != nil || answer.Diff == "" {
			return err
		}
		return rejectionf("%s would change", counted(strings.Count(answer.Diff, "\n+++ "), "resource"))
	}
	return cmd
}
