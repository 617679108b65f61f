package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/rest"
)

// importReport sorts an export by what becomes of it.
type importReport struct {
	Carried []api.Key `json:"carried"`
	// NotCarried is lost unless it is rewritten, and NotEnforced has no effect in kds zones.
	NotCarried  []rest.Verdict `json:"notCarried,omitempty"`
	NotEnforced []rest.Verdict `json:"notEnforced,omitempty"`
	// LeftToZones counts what the zones send again by themselves.
	LeftToZones int           `json:"leftToZones"`
	Applied     *rest.Applied `json:"applied,omitempty"`

	documents []*manifest.Document
}

func (c *ctl) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import -f EXPORT", Short: "Take over a kumactl export, and list what cannot be carried or enforced", Args: cobra.NoArgs,
	}
	input, out := addFileFlags(cmd), addOutput(cmd)
	input.readToEnd = true
	dryRun := cmd.Flags().Bool("dry-run", false, "only list; needs no server")
	forZone := cmd.Flags().Bool("zone-resources", false, "the export is a zone's: carry what the zone owns, not what it got from its global")
	var options client.ApplyOptions
	addUnenforcedFlag(cmd, &options)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reader, err := input.read(cmd, c.types)
		if err != nil {
			return err
		}
		report := c.sortExport(reader, *forZone)
		if len(report.documents) == 0 {
			*dryRun, err = true, rejectionf("nothing in the export can be carried")
		}
		if !*dryRun {
			err = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
				applied, err := apply(ctx, cmd, server, reader, report.documents, options)
				if err == nil {
					report.Applied = &applied
				}
				return err
			})(cmd, args)
		}
		if showErr := show(cmd, out, report, report.fill); err == nil {
			return showErr
		}
		return err
	}
	return cmd
}

func (c *ctl) sortExport(reader *manifest.Reader, forZone bool) *importReport {
	report := &importReport{Carried: []api.Key{}}
	carried := map[api.Key]bool{}
	for _, document := range reader.Documents() {
		r, d := document.Resource, c.types.Get(document.Resource.Type)
		origin := api.Origin(r.Labels[api.OriginLabel])
		isZones := !d.WrittenOn(api.OriginGlobal) && origin != api.OriginGlobal || origin == api.OriginZone && d.WrittenOn(api.OriginZone)
		if d.Insight || isZones != forZone || forZone && origin == api.OriginGlobal || !forZone && !d.WrittenOn(api.OriginGlobal) {
			report.LeftToZones++
			continue
		}
		if !forZone {
			// Kuma writes the labels of a zone that ran alone on its meshes and secrets too.
			delete(r.Labels, api.OriginLabel)
			delete(r.Labels, api.ZoneLabel)
		}
		carried[r.Key], report.Carried, report.documents = true, append(report.Carried, r.Key), append(report.documents, document)
	}
	for _, d := range reader.Diagnostics() {
		verdict := rest.Verdict{Resource: fmt.Sprintf("%s (%s:%d)", d.Resource, d.File, d.Line), Reason: d.Problem.String()}
		if d.Resource.Type == "" {
			verdict.Resource = fmt.Sprintf("%s:%d", d.File, d.Line)
		}
		if d.Severity == api.Invalid {
			report.NotCarried = append(report.NotCarried, verdict)
		} else if carried[d.Resource] {
			report.NotEnforced = append(report.NotEnforced, verdict)
		}
	}
	return report
}

func (r *importReport) fill(t *table) {
	addVerdicts(t, "not carried:", r.NotCarried)
	addVerdicts(t, "carried, with a warning:", r.NotEnforced)
	if r.LeftToZones > 0 {
		t.add(fmt.Sprintf("skipped, because sync brings them again: %d", r.LeftToZones))
	}
	if r.Applied == nil {
		t.add(counted(len(r.Carried), "resource") + " can be carried; nothing was applied")
		return
	}
	for _, result := range r.Applied.Results {
		t.add(result.String() + " " + result.Outcome)
	}
	t.add(fmt.Sprintf("revision %d", r.Applied.Revision))
}
