package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

func addChangeFlags(cmd *cobra.Command, options *client.ChangeOptions) {
	cmd.Flags().StringVar(&options.Message, "message", "", "`text` that says why, for the history")
	cmd.Flags().StringVar(&options.Commit, "commit", "", "commit `id` that the change comes from, for the history")
	cmd.Flags().StringVar(&options.Rollout, "rollout", "", "`name` of the RolloutPlan to stage the change under, or none to send it to all zones at once")
	cmd.Flags().BoolVar(&options.Retry, "retry", false, "take a change whose rollout was aborted")
}

// subject is a resource, which need not exist any more, or a revision.
type subject struct {
	selection
	revision uint64
}

func (c *ctl) addSubjectFlags(cmd *cobra.Command, revisionHelp string) *subject {
	s := &subject{}
	cmd.Args = cobra.MaximumNArgs(2)
	cmd.Flags().StringVarP(&s.mesh, "mesh", "m", api.DefaultMesh, "`mesh` of the resource")
	cmd.Flags().Uint64Var(&s.revision, "revision", 0, revisionHelp)
	cmd.ValidArgsFunction = c.completeTypeAndName(&s.selection)
	return s
}

// keyOfSubject is zero if there are no arguments.
func (c *ctl) keyOfSubject(s *subject, args []string) (api.Key, error) {
	if len(args) == 0 {
		return api.Key{}, nil
	}
	typeName, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	d, err := c.findType(typeName)
	switch {
	case err != nil:
		return api.Key{}, err
	case name == "":
		return api.Key{}, fmt.Errorf("which %s? Give its name too", d.Type)
	case d.MeshScoped:
		return api.Key{Type: d.Type, Mesh: s.mesh, Name: name}, nil
	default:
		return api.Key{Type: d.Type, Name: name}, nil
	}
}

func (c *ctl) historyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history [TYPE NAME]", Short: "Show who changed what and when, newest first"}
	s, out := c.addSubjectFlags(cmd, "show only revision `N`, with its diff"), addOutput(cmd)
	var options client.HistoryOptions
	cmd.Flags().BoolVar(&options.Diff, "diff", false, "show each change's diff, with secrets masked")
	cmd.Flags().IntVar(&options.Size, "limit", 50, "show at most `N` changes, up to 1000")
	cmd.Flags().Uint64Var((*uint64)(&options.Before), "before", 0, "show only changes before revision `N`")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) (err error) {
		if options.Size < 1 {
			return errors.New("--limit must be greater than zero")
		}
		if options.Resource, err = c.keyOfSubject(s, args); err != nil {
			return err
		}
		page, err := readHistory(ctx, server, options, api.Revision(s.revision))
		switch {
		case err != nil:
			return err
		case len(page.Items) == 0 && len(args) > 0:
			return rejectionf("%s has no such history here; that of a synced copy is where it was written", options.Resource)
		case page.Next != 0:
			defer note(cmd, "for earlier changes, add --before %d", page.Next)
		}
		if options.Diff || s.revision != 0 {
			return show(cmd, out, page, func(t *table) { addDiffs(t, page.Items) })
		}
		return show(cmd, out, page, func(t *table) { addChanges(t, page.Items, len(args) > 0) })
	})
	return cmd
}

func readHistory(ctx context.Context, server *client.Client, options client.HistoryOptions, only api.Revision) (rest.History, error) {
	switch {
	case only == 0:
		return server.History(ctx, options)
	case options.Resource.Type == "":
		change, err := server.Change(ctx, only)
		return rest.History{Items: []rest.Change{change}}, err
	}
	page, err := server.History(ctx, client.HistoryOptions{Resource: options.Resource, Before: only + 1, Size: 1, Diff: true})
	if len(page.Items) == 0 || page.Items[0].Revision != only {
		return rest.History{}, err
	}
	return rest.History{Items: page.Items}, err
}

func addChanges(t *table, changes []rest.Change, ofOneResource bool) {
	t.add("REVISION", "TIME", "AUTHOR", "CHANGE", "COMMIT", "MESSAGE")
	for _, change := range changes {
		what := change.Resources[0].Outcome
		if !ofOneResource {
			what = change.Resources[0].String() + " " + what
		}
		if change.Count > 1 {
			what += fmt.Sprintf(", with %d more", change.Count-1)
		}
		message, _, _ := strings.Cut(change.Message, "\n")
		t.add(fmt.Sprint(change.Revision), change.Time.Format(time.RFC3339), change.Author, what, change.Commit, message)
	}
}

func addDiffs(t *table, changes []rest.Change) {
	addLines := func(indent, text string) {
		for line := range strings.Lines(text) {
			t.add(indent + strings.TrimSuffix(line, "\n"))
		}
	}
	for i, change := range changes {
		if i > 0 {
			t.add("")
		}
		heading := fmt.Sprintf("revision %d by %s at %s", change.Revision, change.Author, change.Time.Format(time.RFC3339))
		if change.Commit != "" {
			heading += ", commit " + change.Commit
		}
		if change.Plan != "" {
			heading += ", staged under " + change.Plan
		}
		t.add(heading)
		addLines("    ", change.Message)
		for _, resource := range change.Resources {
			t.add(strings.TrimSuffix(resource.String()+" "+resource.Outcome+": "+resource.Withheld, ": "))
			addLines("", resource.Diff)
		}
		if len(change.Resources) < change.Count {
			t.add("with " + counted(change.Count-len(change.Resources), "other resource"))
		}
	}
}

func (c *ctl) undoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "undo (TYPE NAME | --revision N)", Short: "Write what a resource was before its last change, as a new revision"}
	s, out := c.addSubjectFlags(cmd, "undo all that revision `N` wrote"), addOutput(cmd)
	var undo rest.Undo
	var options client.ApplyOptions
	cmd.Flags().Uint64Var((*uint64)(&undo.ToRevision), "to-revision", 0, "go back to what revision `N` made of the resource")
	cmd.Flags().BoolVar(&undo.Force, "force", false, "with --revision: undo what can be undone, even where later revisions have written")
	addUnenforcedFlag(cmd, &options)
	addChangeFlags(cmd, &options.ChangeOptions)
	waiting := addWaitFlags(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		key, err := c.keyOfSubject(s, args)
		switch {
		case err != nil:
			return err
		case len(args) > 0 == (s.revision != 0), len(args) == 0 && undo.ToRevision != 0:
			return errors.New("undo takes either TYPE NAME, with --to-revision if need be, or --revision")
		case len(args) > 0:
			undo.Resource = &key
		}
		undo.Revision = api.Revision(s.revision)
		if err := waiting.check(ctx, server); err != nil {
			return err
		}
		applied, err := server.Undo(ctx, undo, options)
		if err != nil {
			return err
		}
		noteWarnings(cmd, applied)
		return waiting.finish(ctx, cmd, out, server, applied)
	})
	return cmd
}
