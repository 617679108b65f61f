package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/api/systempb"
)

func (c *ctl) zoneCommand() *cobra.Command {
	setEnabled := func(enabled bool) func(*api.Resource) {
		return func(zone *api.Resource) { zone.Spec = &systempb.Zone{Enabled: wrapperspb.Bool(enabled)} }
	}
	return group("zone", "Show and manage zones", c.zoneListCommand(), c.zoneShowCommand(), c.zoneAdoptCommand(),
		c.zoneEditCommand("disable", "Stop passing a zone's services and policies on to other zones", false, setEnabled(false)),
		c.zoneEditCommand("enable", "Pass a zone's services and policies on again", false, setEnabled(true)),
		c.zoneEditCommand("admit", "Let a zone connect without a token, as a Kuma zone must", true,
			func(zone *api.Resource) { zone.Labels[api.AdmitLabel] = "true" }),
		c.zoneEditCommand("expel", "Undo admit, which ends the zone's link unless it has a token", false,
			func(zone *api.Resource) { delete(zone.Labels, api.AdmitLabel) }),
		&cobra.Command{
			Use: "delete NAME", Short: "Delete an offline zone and all that it sent", Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeName(api.ZoneType),
			RunE: c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
				deletion, err := server.Delete(ctx, api.Key{Type: api.ZoneType, Name: args[0]})
				if err == nil {
					fmt.Fprintln(cmd.OutOrStdout(), strings.Join(append([]string{"zone/" + args[0] + " deleted"}, deletion.Warnings...), "; "))
				}
				return err
			}),
		})
}

func (c *ctl) zoneListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the zones and the state of their links", Args: cobra.NoArgs}
	out := addOutput(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
		links, err := server.Links(ctx)
		if err != nil {
			return err
		}
		if len(links) == 0 {
			note(cmd, "no zone has connected yet; `kdsctl token create zone NAME` prints what one needs to join")
		}
		return show(cmd, out, rest.Items[rest.Link]{Items: links}, func(t *table) {
			t.stateColumn = 2
			t.add("ZONE", "STATE", "SINCE", "LAG", "PROXIES", "VERSION", "NOTE")
			for _, link := range links {
				t.add(link.Zone, string(link.Overall()), age(link.Since), strconv.FormatUint(uint64(link.Lag), 10), strconv.Itoa(link.Proxies), link.Version, linkNote(link))
			}
		})
	})
	return cmd
}

func linkNote(link rest.Link) string {
	var notes []string
	if !link.Enabled {
		notes = append(notes, "disabled")
	}
	if link.Error != "" {
		notes = append(notes, link.Error)
	}
	if len(link.Pins) > 0 {
		notes = append(notes, counted(len(link.Pins), "pin"))
	}
	for _, rollout := range link.HeldBy {
		notes = append(notes, fmt.Sprintf("waits for its wave of rollout %d", rollout))
	}
	if link.State == rest.Held || link.State == rest.Rejected || len(link.Pins) > 0 {
		notes = append(notes, "see kdsctl zone show "+link.Zone)
	}
	return strings.Join(notes, "; ")
}

// linkOf takes no name on a zone, which has only one link.
func linkOf(ctx context.Context, server *client.Client, args []string) (rest.Link, error) {
	if len(args) > 0 {
		return server.Link(ctx, args[0])
	}
	process, err := server.Process(ctx)
	if err != nil {
		return rest.Link{}, err
	}
	if process.Mode != api.OriginZone {
		return rest.Link{}, errors.New("on the global, this command needs the name of a zone")
	}
	return server.Link(ctx, process.Zone)
}

func (c *ctl) zoneShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "show [NAME]", Short: "Show a zone's link, and what did not get across it and why",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: c.completeName(api.ZoneType),
	}
	out := addOutput(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		link, err := linkOf(ctx, server, args)
		if err != nil {
			return err
		}
		return show(cmd, out, link, func(t *table) {
			t.stateColumn = 2
			t.add("zone:", link.Zone)
			t.add("state:", string(link.Overall()))
			t.add("since:", age(link.Since))
			t.add("last progress:", age(link.LastProgress))
			t.add("error:", link.Error)
			t.add("enabled:", strconv.FormatBool(link.Enabled))
			t.add("acknowledged:", fmt.Sprintf("revision %d, %d behind", link.Acknowledged, link.Lag))
			t.add("peer's version:", link.Version)
			t.add("features:", strings.Join(link.Features, ", "))
			for _, pin := range link.Pins {
				t.add("pin:", pin.String())
			}
			for _, rollout := range link.HeldBy {
				t.add("held back by:", fmt.Sprintf("rollout %d", rollout))
			}
			addVerdicts(t, "not taken by the zone:", link.RejectedByZone)
			addVerdicts(t, "not taken by the global:", link.RejectedByGlobal)
			addVerdicts(t, "not sent to the zone:", link.Withheld)
			for _, text := range link.Notes {
				t.add("note:", text)
			}
		})
	})
	return cmd
}

func addVerdicts(t *table, heading string, verdicts []rest.Verdict) {
	if len(verdicts) > 0 {
		t.add(heading)
	}
	for _, verdict := range verdicts {
		t.add("  " + verdict.Resource + ": " + verdict.Reason)
	}
}

func (c *ctl) zoneAdoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "adopt [NAME]", Short: "Preview, and with --yes accept, the deletions and overwrites held on a zone's link",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: c.completeName(api.ZoneType),
	}
	accept := cmd.Flags().Bool("yes", false, "accept what is held")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		link, err := linkOf(ctx, server, args)
		if err != nil {
			return err
		}
		if link.State != rest.Held {
			return rejectionf("zone %s is %s, and nothing is held", link.Zone, link.State)
		}
		var t table
		addVerdicts(&t, "in zone "+link.Zone+":", heldOf(link.RejectedByZone))
		addVerdicts(&t, "on the global:", heldOf(link.RejectedByGlobal))
		if err := t.write(cmd.OutOrStdout()); err != nil || !*accept {
			note(cmd, "this is a preview; to accept it, run the command again with --yes")
			return err
		}
		if err := server.Adopt(ctx, link.Zone); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "zone/%s adopted\n", link.Zone)
		return nil
	})
	return cmd
}

// heldOf keeps what an adoption lets through, without the advice to run this very command.
func heldOf(verdicts []rest.Verdict) []rest.Verdict {
	held := slices.DeleteFunc(verdicts, func(v rest.Verdict) bool { return !v.Held })
	for i := range held {
		held[i].Reason, _, _ = strings.Cut(held[i].Reason, "; `kdsctl")
	}
	return held
}

func (c *ctl) zoneEditCommand(verb, summary string, creates bool, edit func(*api.Resource)) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME", Short: summary, Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeName(api.ZoneType)}
	out := addOutput(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		if process, err := server.Process(ctx); err == nil && process.Zone != "" {
			return fmt.Errorf("this is the API of zone %s; zones are managed on the global, so give --api its address", process.Zone)
		}
		key := api.Key{Type: api.ZoneType, Name: args[0]}
		zone, err := server.Get(ctx, key)
		if creates && client.HasStatus(err, http.StatusNotFound) {
			zone, err = &api.Resource{Key: key, Spec: &systempb.Zone{Enabled: wrapperspb.Bool(true)}}, nil
		}
		if err != nil {
			return err
		}
		zone = zone.Clone()
		edit(zone)
		applied, err := server.Apply(ctx, []*api.Resource{zone}, client.ApplyOptions{})
		if err != nil {
			return err
		}
		return showApplied(cmd, out, applied)
	})
	return cmd
}
