package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/legacy"
	"github.com/kds-mesh/kds/internal/suggest"
)

// selection is the flags that narrow get and delete.
type selection struct {
	mesh      string
	allMeshes bool
	labels    []string
}

func (c *ctl) addSelectionFlags(cmd *cobra.Command) *selection {
	s := &selection{}
	cmd.Flags().StringVarP(&s.mesh, "mesh", "m", api.DefaultMesh, "`mesh` of the resources")
	cmd.Flags().StringSliceVarP(&s.labels, "selector", "l", nil, "labels that the resources must have, as `key=value,...`")
	cmd.ValidArgsFunction = c.completeTypeAndName(s)
	return s
}

func (c *ctl) typeNames() []string {
	var names []string
	for _, d := range c.types.All() {
		if d.Plural != "" {
			names = append(names, d.Plural)
		}
	}
	return names
}

func (c *ctl) findType(name string) (*api.Descriptor, error) {
	if d := c.types.Find(name); d != nil {
		return d, nil
	}
	for _, retired := range legacy.RetiredTypes() {
		if strings.EqualFold(name, string(retired.Type)) || name == retired.Plural {
			return nil, fmt.Errorf("kds does not keep the type %s. %s", retired.Type, retired.Replacement)
		}
	}
	return nil, fmt.Errorf("unknown type %q%s", name, suggest.Hint(name, c.typeNames()))
}

// find returns the resources that TYPE [NAME] or TYPE/NAME means. A name may be the one that was written, without its suffix.
func (c *ctl) find(ctx context.Context, cmd *cobra.Command, server *client.Client, s *selection, args []string) (found []*api.Resource, byName bool, err error) {
	typeName, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	d, err := c.findType(typeName)
	if err != nil {
		return nil, false, err
	}
	options := client.ListOptions{}
	if options.Labels, err = parseSelector(s.labels); err != nil {
		return nil, false, err
	}
	if d.MeshScoped && !s.allMeshes {
		options.Mesh = s.mesh
	}
	key := api.Key{Type: d.Type, Mesh: options.Mesh, Name: name}
	if name != "" && !s.allMeshes && len(s.labels) == 0 {
		if resource, err := server.Get(ctx, key); !client.HasStatus(err, http.StatusNotFound) {
			return []*api.Resource{resource}, true, err
		}
	}
	// A synced name holds the display name, cut short if need be, and no namespace.
	options.NameContains, _, _ = strings.Cut(name[:min(len(name), 200)], ".")
	listing, err := server.List(ctx, d.Type, options)
	if listing.Withheld > 0 {
		note(cmd, "%d more hold a private key, and are shown only to an admin", listing.Withheld)
	}
	if err != nil || name == "" {
		return listing.Resources, false, err
	}
	found = slices.DeleteFunc(listing.Resources, func(r *api.Resource) bool { return r.Name != name && r.DisplayName() != name && writtenName(r) != name })
	if len(found) == 0 {
		return nil, true, rejectionf("%s not found", key)
	}
	return found, true, nil
}

// writtenName is the name in the process that the resource was written to.
func writtenName(r *api.Resource) string { return r.WrittenName() }

func (c *ctl) getCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get TYPE [NAME]", Short: "Show resources", Args: cobra.RangeArgs(1, 2)}
	s, out := c.addSelectionFlags(cmd), addOutput(cmd)
	cmd.Flags().BoolVarP(&s.allMeshes, "all-meshes", "A", false, "look in every mesh")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		resources, byName, err := c.find(ctx, cmd, server, s, args)
		switch {
		case err != nil:
			return err
		case len(resources) == 0 && out.value != "json":
			note(cmd, "no resources found")
			return nil
		case out.value == "table":
			defer noteUnresolved(cmd, resources)
			return resourceTable(resources).write(cmd.OutOrStdout())
		default:
			return c.writeResources(cmd, out.value, resources, byName && len(resources) == 1)
		}
	})
	cmd.RunE = c.orWatch(cmd, s, out, cmd.RunE)
	return cmd
}

func noteUnresolved(cmd *cobra.Command, resources []*api.Resource) {
	for _, r := range resources {
		for _, unresolved := range r.Unresolved {
			note(cmd, "unresolved: %s: %s: %s", api.Key{Type: r.Type, Mesh: r.Mesh, Name: writtenName(r)}, unresolved.Field, unresolved.Reason)
		}
	}
}

func resourceTable(resources []*api.Resource) *table {
	t := &table{}
	t.add("MESH", "NAME", "WRITTEN IN", "AGE")
	for _, r := range resources {
		origin := r.Labels[api.OriginLabel]
		switch {
		case r.Zone() != "":
			origin = "zone " + r.Zone()
		case origin == "":
			origin = "here"
		}
		t.add(r.Mesh, writtenName(r), origin, age(r.Created))
	}
	for i, row := range t.rows {
		if resources[0].Mesh == "" {
			t.rows[i] = row[1:]
		}
	}
	return t
}

// writeResources writes what apply reads back as unchanged.
func (c *ctl) writeResources(cmd *cobra.Command, format string, resources []*api.Resource, single bool) error {
	list := rest.List{Total: len(resources), Items: []json.RawMessage{}}
	for _, r := range resources {
		form, err := c.types.Get(r.Type).Marshal(r)
		if err != nil {
			return err
		}
		list.Items = append(list.Items, form)
	}
	if format == "json" && !single {
		return show(cmd, &choice{value: format}, list, nil)
	}
	for i, form := range list.Items {
		if i > 0 {
			fmt.Fprintln(cmd.OutOrStdout(), "---")
		}
		if err := writeAs(cmd.OutOrStdout(), format, form); err != nil {
			return err
		}
	}
	return nil
}
