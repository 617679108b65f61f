package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/pkg/cli/internal/check"
	"github.com/kds-mesh/kds/pkg/internal/inspect"
)

// checkPause is how long a change that is on its way gets, and the time between two readings of Envoy's counters.
const checkPause = time.Second

func (c *ctl) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check TYPE NAME", Short: "Say why a resource is or is not in effect", Args: cobra.RangeArgs(1, 2),
		Long: "Say why a resource is or is not in effect.\n\nIt walks from the store to Envoy's /config_dump, names the first broken link and the next step, and then exits 1.",
	}
	s, out, zone := c.addSelectionFlags(cmd), addOutput(cmd), addProxyZoneFlag(cmd)
	proxy := cmd.Flags().String("proxy", "", "`name` of the proxy to follow it to (default up to ten that it concerns, the worst first)")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		if *zone != "" && *proxy == "" {
			return errors.New("--zone says where the --proxy is")
		}
		var report check.Report
		found, byName, err := c.find(ctx, cmd, server, s, args)
		_, isAbsent := errors.AsType[*rejectionError](err)
		switch {
		case isAbsent:
			report = check.NotStored(err.Error())
			key, _ := c.keyOfSubject(&subject{selection: *s}, args) // find has taken the arguments
			if pins, err := server.Pins(ctx); err == nil {
				report.AddPin(key, pins)
			}
		case err != nil:
			return err
		case !byName:
			return errors.New("check needs a name")
		case len(found) > 1:
			return errors.New(counted(len(found), "resource") + " go by this name; pick one with -l " + api.ZoneLabel + "=ZONE, or -l " + api.OriginLabel + "=global")
		default:
			question := check.Question{Resource: found[0], Name: inspect.NameOf(found[0]), Type: c.types.Get(found[0].Type), Pause: checkPause}
			if *proxy != "" {
				stored, err := c.findProxy(ctx, cmd, server, &proxyFlags{mesh: s.mesh, kind: &choice{value: anyKind}}, *zone, *proxy)
				if err != nil {
					return err
				}
				question.Proxy = inspect.NameOf(stored)
			}
			if report, err = check.Run(ctx, server, question); err != nil {
				return err
			}
		}
		return showReport(cmd, out, report)
	})
	return cmd
}

func showReport(cmd *cobra.Command, out *choice, report check.Report) error {
	err := show(cmd, out, report, func(t *table) {
		for _, step := range report.Steps {
			if word := string(step.Result); step.Result == check.Failed {
				t.add(strings.ToUpper(word), step.Text)
			} else {
				t.add(word, step.Text)
			}
		}
		if report.Next != "" {
			t.add("next: " + report.Next)
		}
	})
	if err != nil || report.Broken == "" {
		return err
	}
	return rejectionf("%s", report.Verdict)
}
