package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

func (c *ctl) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status [TYPE [NAME]]", Short: "Show where a change is, by zone and proxy, or the state of many resources", Args: cobra.MaximumNArgs(2),
		Long: "Show where a change is, by zone and proxy, or the state of many resources.\n\nIt exits 0 if all is live, 1 if something is rejected, and else 3.",
	}
	s, w, out := c.addSelectionFlags(cmd), addNarrowingFlags(cmd), addOutput(cmd)
	addRevisionFlag(cmd, &w.query)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) (err error) {
		if w.query.Revision == 0 && len(s.labels) == 0 && !strings.Contains(strings.Join(args, "/"), "/") {
			if len(w.query.Zones) > 0 || w.query.SkipOffline {
				return errors.New("--zone and --skip-offline need TYPE NAME or --revision")
			}
			return c.showMatrix(ctx, cmd, out, server, s, args)
		}
		if w.query.Resources, err = c.subjectKey(ctx, cmd, server, s, args); err != nil {
			return err
		}
		progress, err := server.Progress(ctx, w.query)
		if err != nil {
			return err
		}
		return conclude(cmd, out, progress, progress, false)
	})
	return cmd
}

func (c *ctl) showMatrix(ctx context.Context, cmd *cobra.Command, out *choice, server *client.Client, s *selection, args []string) error {
	var typ api.Type
	if len(args) > 0 {
		d, err := c.findType(args[0])
		if err != nil {
			return err
		}
		typ = d.Type
	}
	if !cmd.Flags().Changed("mesh") {
		s.mesh = ""
	}
	matrix, err := server.Matrix(ctx, typ, s.mesh)
	if err != nil {
		return err
	}
	if len(matrix.Rows) == 0 && out.value == "table" {
		note(cmd, "no resources found")
		return nil
	}
	if err := show(cmd, out, matrix, func(t *table) { addMatrix(t, matrix) }); err != nil || len(matrix.Rows) == 0 {
		return err
	}
	worst := matrix.Rows[0]
	return exitFor(worst.State, false, "not all is live; the worst is shown by: kdsctl status "+asArguments(api.Key{Type: worst.Type, Mesh: worst.Mesh, Name: worst.DisplayName}))
}

func addMatrix(t *table, matrix rest.Matrix) {
	t.add("MESH", "RESOURCE", "REVISION", "STATE", "ZONES DONE", "NOT DONE")
	t.stateColumn = 4
	for _, row := range matrix.Rows {
		var others []string
		for _, state := range slices.Sorted(maps.Keys(row.Counts)) {
			var zones []string
			for _, cell := range row.Cells {
				if cell.State == state {
					zones = append(zones, cell.Zone)
				}
			}
			others = append(others, fmt.Sprintf("%s: %s", state, someOf(zones, row.Counts[state])))
		}
		name := api.Key{Type: row.Type, Name: row.DisplayName}.String()
		if row.Zone != "" {
			name += " (" + row.Zone + ")"
		}
		t.add(row.Mesh, name, fmt.Sprint(row.Revision), string(row.State), fmt.Sprintf("%d/%d", row.Done, matrix.Zones), strings.Join(others, "; "))
	}
	if more := matrix.Total - len(matrix.Rows); more > 0 {
		t.add(fmt.Sprintf("and %d more that are no worse", more))
	}
}
