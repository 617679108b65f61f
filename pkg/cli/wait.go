package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

// unconfirmedError means that a change is not known to be live, and has not been rejected either.
type unconfirmedError struct {
	summary string
}

func (e *unconfirmedError) Error() string { return e.summary }

// waitFlags say whom to wait for and, on a command that writes, whether to.
type waitFlags struct {
	wait  bool
	query rest.ProgressQuery
}

func addNarrowingFlags(cmd *cobra.Command) *waitFlags {
	w := &waitFlags{}
	cmd.Flags().StringSliceVar(&w.query.Zones, "zone", nil, "judge by these `zones` only")
	cmd.Flags().BoolVar(&w.query.SkipOffline, "skip-offline", false, "leave out the zones and proxies that are offline")
	return w
}

func addWaitFlags(cmd *cobra.Command) *waitFlags {
	w := addNarrowingFlags(cmd)
	cmd.Flags().BoolVar(&w.wait, "wait", false, "wait, up to --timeout, until every proxy that the change concerns has it")
	return w
}

// check comes before the write, so that a wrong flag changes nothing.
func (w *waitFlags) check(ctx context.Context, server *client.Client) error {
	if !w.wait && (len(w.query.Zones) > 0 || w.query.SkipOffline) {
		return errors.New("--zone and --skip-offline narrow --wait, which is not set; they do not narrow the write")
	}
	for _, zone := range w.query.Zones {
		if _, err := server.Link(ctx, zone); err != nil {
			return err
		}
	}
	return nil
}

// awaited is a write with where it has come.
type awaited struct {
	rest.Applied
	Progress rest.Progress `json:"progress"`
}

// finish shows a write, and waits for it if asked to.
func (w *waitFlags) finish(ctx context.Context, cmd *cobra.Command, out *choice, server *client.Client, applied rest.Applied) error {
	if !w.wait {
		return showApplied(cmd, out, applied)
	}
	query, written := w.query, &table{}
	query.Revision = applied.Revision
	for _, result := range applied.Results {
		query.Resources = append(query.Resources, result.Key)
		written.add(result.String() + " " + result.Outcome)
	}
	if out.value == "table" {
		if err := written.write(cmd.OutOrStdout()); err != nil {
			return err
		}
	}
	progress, err := follow(ctx, cmd, server, query)
	if err != nil {
		return fmt.Errorf("revision %d is stored, but %w", applied.Revision, err)
	}
	return conclude(cmd, out, awaited{applied, progress}, progress, ctx.Err() != nil)
}

// follow shows the progress of a change on stderr until it is final, or the time is up.
func follow(ctx context.Context, cmd *cobra.Command, server *client.Client, query rest.ProgressQuery) (rest.Progress, error) {
	display := newProgressDisplay(cmd)
	progress, err := server.Wait(ctx, query, display.update)
	switch display.erase(); {
	case errors.Is(err, context.Canceled):
		return progress, errors.New("the wait was interrupted; the change goes on")
	case !errors.Is(err, context.DeadlineExceeded):
		return progress, err
	case display.lost != nil:
		return progress, &unconfirmedError{"the time is up, and the API does not answer: " + display.lost.Error()}
	case progress.Digest == "":
		return progress, &unconfirmedError{"the time was up before the API said where it is"}
	default:
		return progress, nil
	}
}

// conclude shows a result, and turns its progress into an exit code.
func conclude[T any](cmd *cobra.Command, out *choice, result T, progress rest.Progress, timedOut bool) error {
	summary := summarize(progress, timedOut && !progress.Final)
	err := show(cmd, out, result, func(t *table) {
		if addProgress(t, progress, mostZonesInResult); progress.State.IsDone() {
			t.add(summary)
		}
		if len(progress.Shared) > 0 {
			t.add("this covers zone " + progress.Zones[0].Zone + " only; for the zones that it is shared with, run against the global: kdsctl wait " +
				asArguments(progress.Shared[0]) + " -l " + api.ZoneLabel + "=" + progress.Zones[0].Zone)
		}
	})
	if err != nil {
		return err
	}
	return exitFor(progress.State, progress.Final, summary)
}

func exitFor(state rest.State, isFinal bool, summary string) error {
	switch {
	case state.IsDone():
		return nil
	case state == rest.Rejected, state == rest.Pinned, state == rest.Superseded, state == rest.Held && isFinal:
		return rejectionf("%s", summary)
	default:
		return &unconfirmedError{summary}
	}
}

// subjectKey returns the stored key of TYPE NAME. A resource that is not there may have been deleted, which the server knows.
func (c *ctl) subjectKey(ctx context.Context, cmd *cobra.Command, server *client.Client, s *selection, args []string) ([]api.Key, error) {
	if len(args) == 0 {
		return nil, nil
	}
	found, byName, err := c.find(ctx, cmd, server, s, args)
	// Where a secret is, is none itself.
	if _, isMissing := errors.AsType[*rejectionError](err); byName && (isMissing || client.HasStatus(err, http.StatusForbidden)) {
		typeName, name, _ := strings.Cut(strings.Join(args, "/"), "/")
		return []api.Key{{Type: c.types.Find(typeName).Type, Mesh: s.mesh, Name: name}}, nil
	}
	switch {
	case err != nil:
		return nil, err
	case !byName && len(s.labels) == 0:
		return nil, errors.New(cmd.Name() + " needs a name or -l")
	case len(found) == 0:
		return nil, rejectionf("no resources have these labels")
	}
	keys := make([]api.Key, len(found))
	for i, r := range found {
		keys[i] = r.Key
	}
	return keys, nil
}

func addRevisionFlag(cmd *cobra.Command, query *rest.ProgressQuery) {
	cmd.Flags().Uint64Var((*uint64)(&query.Revision), "revision", 0, "the resource as it was at this `revision`; without a resource, all that the revision wrote")
}

func (c *ctl) waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "wait (TYPE NAME | --revision N)", Short: "Wait until a change is live on every proxy that it concerns", Args: cobra.MaximumNArgs(2),
		Long: "Wait until a change is live on every proxy that it concerns.\n\nIt exits 0 then, 1 at the first rejection, and 3 after --timeout.",
	}
	s, w, out := c.addSelectionFlags(cmd), addNarrowingFlags(cmd), addOutput(cmd)
	addRevisionFlag(cmd, &w.query)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) (err error) {
		if len(args) == 0 && w.query.Revision == 0 {
			return errors.New("wait needs TYPE NAME or --revision")
		}
		if w.query.Resources, err = c.subjectKey(ctx, cmd, server, s, args); err != nil {
			return err
		}
		progress, err := follow(ctx, cmd, server, w.query)
		if err != nil {
			return err
		}
		return conclude(cmd, out, progress, progress, ctx.Err() != nil)
	})
	return cmd
}
