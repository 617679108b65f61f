package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/rest"
)

const nothingApplied = "; nothing was applied"

func addUnenforcedFlag(cmd *cobra.Command, options *client.ApplyOptions) {
	cmd.Flags().BoolVar(&options.AllowUnenforced, "allow-unenforced", false, "take security settings that kds zones do not enforce, because they are meant for Kuma zones")
}

func (c *ctl) applyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "apply -f PATH", Short: "Create or replace resources, all of them or none", Args: cobra.NoArgs}
	input, out := addFileFlags(cmd), addOutput(cmd)
	var options client.ApplyOptions
	addUnenforcedFlag(cmd, &options)
	addChangeFlags(cmd, &options.ChangeOptions)
	waiting := addWaitFlags(cmd)
	prune, isDry := addPruneFlags(cmd), cmd.Flags().Bool(dryRunFlag, false, "write nothing, and have the server say what would change, and on which zones and proxies")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reader, err := prune.read(cmd, input, c.types, &options, nothingApplied)
		if err != nil {
			return err
		}
		return c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
			if err := waiting.check(ctx, server); err != nil {
				return err
			}
			if *isDry {
				return dryRun(ctx, cmd, out, server, reader, options)
			}
			applied, err := apply(ctx, cmd, server, reader, reader.Documents(), options)
			if err != nil {
				return err
			}
			return waiting.finish(ctx, cmd, out, server, applied)
		})(cmd, args)
	}
	return cmd
}

// apply writes documents, and prints what the server finds at its place in the files.
func apply(ctx context.Context, cmd *cobra.Command, server *client.Client, reader *manifest.Reader, documents []*manifest.Document,
	options client.ApplyOptions,
) (rest.Applied, error) {
	return submit(cmd, reader, documents, func(resources []*api.Resource) (rest.Applied, error) { return server.Apply(ctx, resources, options) })
}

func submit(cmd *cobra.Command, reader *manifest.Reader, documents []*manifest.Document, send func([]*api.Resource) (rest.Applied, error)) (rest.Applied, error) {
	byKey := make(map[api.Key]*manifest.Document, len(documents))
	resources := make([]*api.Resource, len(documents))
	for i, document := range documents {
		byKey[document.Resource.Key], resources[i] = document, document.Resource
	}
	if len(resources) >= resourcesPerNote {
		note(cmd, "sending %d resources, which the server takes in one transaction", len(resources))
	}
	applied, err := send(resources)
	if refusal, ok := errors.AsType[*rest.Error](err); ok && refusal.Status != http.StatusForbidden && len(refusal.InvalidParameters) > 0 &&
		!slices.ContainsFunc(refusal.InvalidParameters, func(v rest.Violation) bool { return v.Resource == nil || byKey[*v.Resource] == nil }) {
		for _, v := range refusal.InvalidParameters {
			note(cmd, "%s", byKey[*v.Resource].Locate(api.Problem{Field: v.Field, Reason: v.Reason, Severity: api.Invalid}).Annotated())
		}
		return applied, rejectionf("%s%s", counted(len(refusal.InvalidParameters), "error"), nothingApplied)
	}
	shown := map[string]bool{}
	for _, diagnostic := range reader.Diagnostics() {
		shown[diagnostic.String()] = true
	}
	for _, result := range applied.Results {
		for _, v := range result.Warnings {
			if document := byKey[result.Key]; document != nil {
				if warning := document.Locate(api.Problem{Field: v.Field, Reason: v.Reason, Severity: api.Warning}).String(); !shown[warning] {
					note(cmd, "%s", warning)
				}
			}
		}
	}
	return applied, err
}

func showApplied(cmd *cobra.Command, out *choice, applied rest.Applied) error {
	return show(cmd, out, applied, func(t *table) { addApplied(t, applied) })
}

func addApplied(t *table, applied rest.Applied) {
	for _, result := range applied.Results {
		t.add(result.String() + " " + result.Outcome)
	}
	t.add(fmt.Sprintf("revision %d", applied.Revision))
	if applied.Rollout != 0 {
		t.add(fmt.Sprintf("staged: follow it with `kdsctl rollout status --revision %d --wait`", applied.Rollout))
	}
}

// finding is a diagnostic for programs.
type finding struct {
	File     string       `json:"file"`
	Line     int          `json:"line,omitempty"`
	Column   int          `json:"column,omitempty"`
	Field    string       `json:"field,omitempty"`
	Severity api.Severity `json:"severity"`
	Reason   string       `json:"reason"`
}

type validation struct {
	Valid    []api.Key `json:"valid"`
	Findings []finding `json:"findings"`
}

func (c *ctl) validateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "validate -f PATH", Short: "Report every error in resource files, without a server", Args: cobra.NoArgs}
	input, out := addFileFlags(cmd), addOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		reader, err := input.read(cmd, c.types)
		if err != nil {
			return err
		}
		result := validation{Valid: []api.Key{}, Findings: []finding{}}
		for _, d := range reader.Diagnostics() {
			if result.Findings = append(result.Findings, finding{d.File, d.Line, d.Column, d.Field, d.Severity, d.Reason}); out.value == "table" {
				note(cmd, "%s", d.Annotated())
			}
		}
		for _, document := range reader.Documents() {
			result.Valid = append(result.Valid, document.Resource.Key)
		}
		err = show(cmd, out, result, func(t *table) {
			for _, key := range result.Valid {
				t.add(key.String() + " valid")
			}
		})
		return errors.Join(err, input.verdict(reader, ""))
	}
	return cmd
}
