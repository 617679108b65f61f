package check

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

const maxFollowed = 10

// Server is the part of the API that a check reads.
type Server interface {
	Process(ctx context.Context) (rest.Process, error)
	Progress(ctx context.Context, query rest.ProgressQuery) (rest.Progress, error)
	Link(ctx context.Context, zone string) (rest.Link, error)
	Concerned(ctx context.Context, key api.Key) (rest.Concerned, error)
	ProxyDetail(ctx context.Context, proxy rest.Cause, about api.Key) (rest.ProxyDetail, error)
}

// Question is what to check.
type Question struct {
	// Resource is as the server stores it, and Name as every process knows it.
	Resource *api.Resource
	Name     rest.Cause
	Type     *api.Descriptor
	// Proxy is zero for those that the resource concerns.
	Proxy rest.Cause
	// Pause is how long a change on its way is waited for, and the time between two readings of Envoy's counters.
	Pause time.Duration
}

type walk struct {
	Question
	Report
	server    Server
	zones     []rest.ZoneProgress
	concerned rest.Concerned
	// unmatched counts, for each modification of a patch, the proxies on which it matches nothing.
	unmatched map[string]int
}

// Run fails only if the server does.
func Run(ctx context.Context, server Server, question Question) (Report, error) {
	w := &walk{Question: question, server: server, Report: Report{Verdict: InEffect}, unmatched: map[string]int{}}
	for _, link := range []func(context.Context) error{w.stored, w.delivered, w.proxies, w.settled} {
		if err := link(ctx); err != nil || w.Broken != "" {
			return w.Report, err
		}
	}
	return w.Report, nil
}

func (w *walk) stored(ctx context.Context) error {
	process, err := w.server.Process(ctx)
	if err != nil {
		return err
	}
	query := rest.ProgressQuery{Resources: []api.Key{w.Resource.Key}, Timeout: w.Pause.String()}
	if w.Proxy.Zone != "" {
		query.Zones = []string{w.Proxy.Zone}
	}
	progress, err := w.server.Progress(ctx, query)
	if err != nil {
		return err
	}
	w.zones = slices.DeleteFunc(progress.Zones, func(z rest.ZoneProgress) bool { return z.LeftOut })
	where := "on the global"
	if process.Zone != "" {
		where = "in zone " + process.Zone
	}
	w.add(Stored, OK, "%s is stored %s at revision %d", Title(w.Name), where, progress.Revision)
	for _, unresolved := range w.Resource.Unresolved {
		w.add(Stored, Noted, "%s: %s", unresolved.Field, unresolved.Reason)
	}
	for _, problem := range w.Type.Validate(w.Resource) {
		w.add(Stored, Noted, "%s", problem)
	}
	return nil
}

// delivered looks at the zones, worst first. What only their proxies lack comes later.
func (w *walk) delivered(context.Context) error {
	var holders []string
	for _, z := range w.zones {
		next := "kdsctl zone show " + z.Zone
		if strings.Contains(z.Reason, "rollout ") {
			next = "kdsctl rollout status " + arguments(w.Name)
		}
		switch {
		case z.State == rest.Pinned:
			w.pinned(z.Zone, z.Reason, w.Name)
			return nil
		case len(z.Behind) > 0:
		case z.State == rest.Held, z.State == rest.Offline, z.State == rest.Pending && z.Stored.IsZero():
			w.add(Sent, Failed, "zone %s is %s: %s", z.Zone, z.State, z.Reason)
			w.end(NotArriving, next)
			return nil
		case z.State == rest.Rejected:
			w.add(Accepted, Failed, "zone %s has not taken it: %s", z.Zone, z.Reason)
			w.end(Rejected, next)
			return nil
		case z.State == rest.Unaffected && z.Proxies == nil:
			continue
		}
		holders = append(holders, z.Zone)
	}
	if len(holders) == 1 {
		w.add(Accepted, OK, "zone %s is up to date with it", holders[0])
	} else if len(holders) > 1 {
		w.add(Accepted, OK, "the zones %s are up to date with it", Some(holders))
	}
	return nil
}

func (w *walk) proxies(ctx context.Context) (err error) {
	if w.concerned, err = w.server.Concerned(ctx, w.Resource.Key); err != nil {
		return err
	}
	if w.Proxy.Name != "" {
		return w.follow(ctx, w.Proxy)
	}
	var candidates []rest.Cause
	for _, z := range w.zones {
		for _, behind := range z.Behind {
			if behind.Name != "" {
				candidates = append(candidates, rest.Cause{Key: behind.Key, Zone: z.Zone})
			}
		}
	}
	for _, proxy := range w.concerned.Proxies {
		if !slices.Contains(candidates, proxy) {
			candidates = append(candidates, proxy)
		}
	}
	if len(candidates) == 0 {
		w.concernsNobody()
		return nil
	}
	// Of the proxies that are in order, the last stands for all.
	before, followed := slices.Clone(w.Steps), min(len(candidates), maxFollowed)
	for _, proxy := range candidates[:followed] {
		w.Steps = slices.Clone(before)
		if err := w.follow(ctx, proxy); err != nil || w.Broken != "" {
			return err
		}
	}
	for _, problem := range slices.Sorted(maps.Keys(w.unmatched)) {
		if w.unmatched[problem] == followed {
			w.Steps = before
			w.add(Wins, Failed, "%s on any proxy that was followed (%d)", problem, followed)
			w.end(NotApplied, proxyCommand("config", candidates[0]))
			return nil
		}
	}
	if total := max(w.concerned.Total, followed); total > 1 {
		w.add(Present, OK, "followed to %d of the %d proxies that it concerns", followed, total)
	}
	return nil
}

func (w *walk) concernsNobody() {
	if !w.Type.IsPolicy() {
		w.add(Selects, Noted, "no proxy's configuration would differ without it")
		return
	}
	w.add(Selects, Failed, "it selects no proxy in a zone that gets it")
	w.end(NotApplied, "compare its targetRef and labels with kdsctl get dataplanes"+meshFlag(w.Name.Mesh)+" -o yaml, or name the proxy that you expect with --proxy")
}

// settled keeps a check of all proxies from passing on those that it has followed, while others lag.
func (w *walk) settled(context.Context) error {
	for _, z := range w.zones {
		if z.State.IsDone() || w.Proxy.Name != "" {
			continue
		}
		w.add(Acked, Failed, "zone %s is %s: %s", z.Zone, z.State, cmp.Or(z.Reason, "some of its proxies were behind when the check began"))
		verdict := NotArriving
		if z.State == rest.Unknown {
			verdict = Unconfirmed
		}
		w.end(verdict, "kdsctl status "+arguments(w.Name))
		break
	}
	return nil
}
