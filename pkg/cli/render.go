package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/internal/suggest"
	"github.com/kds-mesh/kds/pkg/internal/inspect"
	"github.com/kds-mesh/kds/pkg/internal/services"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

const nothingRendered = "; nothing was rendered"

func (c *ctl) renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "render -f PATH --proxy NAME", Short: "Print the Envoy configuration that a Dataplane would get, without a server", Args: cobra.NoArgs,
		Long: "Print the Envoy configuration that a Dataplane would get, without a server.\n\n" +
			"The input is all that a new zone holds, and must have the Dataplane. No key is shown.",
	}
	input, out := addFileFlags(cmd), addChoice(cmd, "output", "o", "form of the result", "yaml", "json")
	name := cmd.Flags().String("proxy", "", "`name` of the Dataplane")
	zone := cmd.Flags().String("zone", "", "`name` of the zone, for policies that select by it (default the Dataplane's label, or \"default\")")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *name == "" {
			return errors.New("--proxy is needed: the name of a Dataplane in the input")
		}
		reader, err := input.readValid(cmd, c.types, nothingRendered)
		if err != nil {
			return err
		}
		proxy, err := dataplaneIn(reader, input.mesh, *name)
		if err != nil {
			return err
		}
		state, err := c.zoneOf(cmd.Context(), reader, cmp.Or(*zone, proxy.Zone(), "default"))
		if refused, ok := errors.AsType[*writes.RefusedError](err); ok {
			return rejectionf("%s%s", locateRefusal(reader, refused), nothingRendered)
		} else if err != nil {
			return err
		}
		rendering, err := inspect.Render(state, proxy.Key)
		if err != nil {
			return rejectionf("%v", err)
		}
		for _, problem := range rendering.Problems {
			note(cmd, "warning: %s", problem)
		}
		return show(cmd, out, rendering, nil)
	}
	return cmd
}

func locateRefusal(reader *manifest.Reader, refused *writes.RefusedError) string {
	for _, document := range reader.Documents() {
		if first := refused.Findings[0]; document.Resource.Key == first.Resource {
			return document.Locate(first.Problem).String()
		}
	}
	return refused.Error()
}

func dataplaneIn(reader *manifest.Reader, mesh, name string) (*api.Resource, error) {
	var found []*api.Resource
	var names []string
	for _, document := range reader.Documents() {
		if r := document.Resource; r.Type == api.DataplaneType && (mesh == "" || r.Mesh == mesh) {
			if names = append(names, r.Name); r.Name == name || r.DisplayName() == name {
				found = append(found, r)
			}
		}
	}
	switch len(found) {
	case 0:
		return nil, rejectionf("the input has no Dataplane %q%s", name, suggest.Hint(name, names))
	case 1:
		return found[0], nil
	default:
		return nil, rejectionf("%d Dataplanes go by the name %q; pick one with -m, or by its name with the namespace", len(found), name)
	}
}

// zoneOf returns the state of a new zone that runs alone, once the input is written to it and all its proxies are up.
func (c *ctl) zoneOf(ctx context.Context, reader *manifest.Reader, zone string) (store.Snapshot, error) {
	var resources []*api.Resource
	for _, document := range reader.Documents() {
		r := document.Resource.Clone()
		delete(r.Labels, api.OriginLabel)
		if _, isProxy := api.ProxyKindOf(r.Type); isProxy {
			r.Labels[api.PresenceLabel] = api.PresenceAssumed
		}
		if r.Type != api.ZoneType && r.Type != api.RolloutPlanType {
			resources = append(resources, r)
		}
	}
	s := memory.New(c.types)
	writer := &writes.Writer{Store: s, Zone: zone, Alone: true, AllowUnenforced: true}
	if !slices.ContainsFunc(resources, func(r *api.Resource) bool { return r.Key == api.Key{Type: api.MeshType, Name: api.DefaultMesh} }) {
		if err := writer.Seed(ctx); err != nil {
			return nil, err
		}
	}
	if _, _, err := writer.Apply(ctx, resources, writes.Options{}); err != nil {
		return nil, err
	}
	err := services.Generate(ctx, s, zone)
	return s.Snapshot(), err
}
