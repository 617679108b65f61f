package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

const revisionOfRollout = "the rollout of revision `N`"

func (c *ctl) rolloutCommand() *cobra.Command {
	return group("rollout", "Show and undo changes, and steer those that go to the zones in waves",
		c.historyCommand(), c.undoCommand(), c.rolloutListCommand(), c.rolloutStatusCommand(),
		c.steerCommand(rest.Pause, "Start no further wave until resumed"),
		c.steerCommand(rest.Resume, "Go on after a pause, or try a halted wave again"),
		c.steerCommand(rest.Promote, "Start the next wave now"),
		c.steerCommand(rest.Abort, "Write the stable versions back, in all zones"))
}

// findRollout returns the newest rollout of a resource or, without one, the only one under way, or else the last.
func (c *ctl) findRollout(ctx context.Context, server *client.Client, s *subject, args []string) (api.Revision, error) {
	key, err := c.keyOfSubject(s, args)
	switch {
	case err != nil:
		return 0, err
	case s.revision != 0 && len(args) > 0:
		return 0, errors.New("name either a resource or --revision")
	case s.revision != 0:
		return api.Revision(s.revision), nil
	}
	rollouts, err := server.Rollouts(ctx, key)
	switch {
	case err != nil:
		return 0, err
	case len(rollouts) == 0 && len(args) > 0:
		return 0, rejectionf("%s has no staged rollout here", key)
	case len(rollouts) == 0:
		return 0, rejectionf("there is no staged rollout here")
	case len(rollouts) > 1 && !rollouts[1].State.IsFinal():
		return 0, errors.New("several rollouts are under way, so name a resource or --revision; `kdsctl rollout list` shows them")
	}
	return rollouts[0].Revision, nil
}

func (c *ctl) rolloutListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the staged rollouts under way, then the last that are over", Args: cobra.NoArgs}
	out := addOutput(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
		rollouts, err := server.Rollouts(ctx, api.Key{})
		if err != nil {
			return err
		}
		return show(cmd, out, rest.Rollouts{Items: rollouts}, func(t *table) {
			t.stateColumn = 2
			t.add("REVISION", "STATE", "PLAN", "WAVES STARTED", "AGE", "AUTHOR", "CHANGE")
			for _, r := range rollouts {
				started := len(slices.DeleteFunc(slices.Clone(r.Waves), func(w rest.Wave) bool { return w.Started.IsZero() }))
				t.add(fmt.Sprint(r.Revision), string(r.State), r.Plan, fmt.Sprintf("%d of %d", started, len(r.Waves)), age(r.Started), r.Author, firstOf(r.Resources, 1))
			}
		})
	})
	return cmd
}

// firstOf lists the first few, and counts the others.
func firstOf[T string | api.Key](all []T, few int) string {
	var names []string
	for _, one := range all[:min(len(all), few)] {
		names = append(names, fmt.Sprint(one))
	}
	if len(all) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(all)-few)
	}
	return strings.Join(names, ", ")
}

func (c *ctl) rolloutStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status [TYPE NAME | --revision N]", Short: "Show a staged rollout's waves, and whom it waits for"}
	s, out := c.addSubjectFlags(cmd, revisionOfRollout), addOutput(cmd)
	wait := cmd.Flags().Bool("wait", false, "wait, up to --timeout, until it is over or needs an operator; exit 0 only if it is completed")
	timeline := cmd.Flags().Bool("timeline", false, "list its steps, with their times")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		deadline, limit := time.Now(), c.timeout
		if *wait {
			deadline, c.timeout = deadline.Add(limit), limit+10*time.Second // for the last answer, which names who is missing
		}
		var r rest.Rollout
		err := c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
			revision, err := c.findRollout(ctx, server, s, args)
			if err != nil {
				return err
			}
			if r, err = awaitRollout(ctx, server, revision, deadline); err != nil {
				return err
			}
			return showRollout(cmd, out, r, *timeline)
		})(cmd, args)
		switch {
		case err != nil || !*wait || r.State == rest.RolloutCompleted:
			return err
		case r.State.IsMoving():
			return fmt.Errorf("rollout %d is still %s after --timeout %s, and goes on: %w", r.Revision, r.State, limit, context.DeadlineExceeded)
		default:
			return rejectionf("rollout %d is %s", r.Revision, r.State)
		}
	}
	return cmd
}

// awaitRollout outlasts a restart of the global, as the rollout does.
func awaitRollout(ctx context.Context, server *client.Client, revision api.Revision, deadline time.Time) (rest.Rollout, error) {
	for {
		r, err := server.Rollout(ctx, revision, max(min(time.Until(deadline), time.Minute), 0))
		if _, refused := errors.AsType[*rest.Error](err); refused || ctx.Err() != nil || !time.Now().Before(deadline) || err == nil && !r.State.IsMoving() {
			return r, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func showRollout(cmd *cobra.Command, out *choice, r rest.Rollout, withTimeline bool) error {
	err := show(cmd, out, r, func(t *table) {
		t.stateColumn = 2
		t.add(strings.TrimSuffix(fmt.Sprintf("rollout %d under plan %s is %s: %s", r.Revision, r.Plan, r.State, r.Reason), ": "))
		t.add("change: " + firstOf(r.Resources, 5))
		t.add("WAVE", "STATE", "ZONES")
		for _, w := range r.Waves {
			t.add(w.Name, string(w.State), firstOf(w.Zones, 8))
		}
		for _, w := range r.Waves {
			if len(w.StoredOnly) > 0 {
				t.add("gated on stored, for want of a report on their proxies: " + firstOf(w.StoredOnly, 8))
			}
			for _, l := range w.WaitingFor {
				t.add(strings.TrimSuffix(fmt.Sprintf("waiting for %s (%s): %s", l.ID(), l.State, l.Reason), ": "))
			}
		}
		if withTimeline {
			addTimeline(t, r.Events)
		}
	})
	switch r.State {
	case rest.RolloutHalted:
		note(cmd, "next: apply a correction, or kdsctl rollout abort|resume|promote --revision %d", r.Revision)
	case rest.RolloutWaiting:
		note(cmd, "next: kdsctl rollout promote --revision %d", r.Revision)
	case rest.RolloutPaused:
		note(cmd, "next: kdsctl rollout resume --revision %d", r.Revision)
	}
	return err
}

func addTimeline(t *table, events []rest.RolloutEvent) {
	for _, event := range events {
		line := event.Time.Format(time.RFC3339) + " " + event.Event
		if event.Wave != "" {
			line += " in wave " + event.Wave
		}
		if event.By != "" {
			line += ", by " + event.By
		}
		t.add(strings.TrimSuffix(line+": "+event.Detail, ": "))
	}
}

func (c *ctl) steerCommand(action rest.RolloutAction, summary string) *cobra.Command {
	cmd := &cobra.Command{Use: string(action) + " [TYPE NAME | --revision N]", Short: summary}
	s, out, full := c.addSubjectFlags(cmd, revisionOfRollout), addOutput(cmd), false
	if action == rest.Promote {
		cmd.Flags().BoolVar(&full, "full", false, "start all waves that remain, and end the rollout")
	}
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		revision, err := c.findRollout(ctx, server, s, args)
		if err != nil {
			return err
		}
		if full {
			action = rest.PromoteFull
		}
		r, err := server.SteerRollout(ctx, revision, action)
		if err != nil {
			return err
		}
		return showRollout(cmd, out, r, false)
	})
	return cmd
}
