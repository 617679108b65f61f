package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

const maxOverridesListed = 5

// visit is the part of a walk that concerns one proxy.
type visit struct {
	*walk
	proxy  rest.Cause
	detail rest.ProxyDetail
	// behind is nil unless the proxy is known to lack the resource.
	behind       *rest.ProxyProgress
	hasUnmatched bool
}

func (w *walk) follow(ctx context.Context, proxy rest.Cause) error {
	v := &visit{walk: w, proxy: proxy}
	for _, z := range w.zones {
		if i := slices.IndexFunc(z.Behind, func(p rest.ProxyProgress) bool { return p.Key == proxy.Key }); i >= 0 && z.Zone == proxy.Zone {
			v.behind = &z.Behind[i]
		}
	}
	for _, link := range []func(context.Context) error{v.read, v.held, v.applies, v.acked, v.present} {
		if err := link(ctx); err != nil || w.Broken != "" {
			return err
		}
	}
	return nil
}

func (v *visit) read(ctx context.Context) (err error) {
	if v.detail, err = v.server.ProxyDetail(ctx, v.proxy, v.Resource.Key); v.detail.Effect == nil {
		v.detail.Effect = &rest.Effect{}
	}
	return err
}

func (v *visit) held(ctx context.Context) error {
	switch effect, next := v.detail.Effect, "kdsctl zone show "+v.proxy.Zone; {
	case !effect.Held:
		link, err := v.server.Link(ctx, v.proxy.Zone)
		if err != nil {
			return err
		}
		reason := "it is not meant for that zone"
		if i := slices.IndexFunc(link.Withheld, func(w rest.Verdict) bool { return w.Resource == v.Resource.String() }); i >= 0 {
			reason = link.Withheld[i].Reason
		} else if v.Name.Zone != "" {
			reason = "it stays in the zone that it was written in"
		}
		v.Steps = slices.DeleteFunc(v.Steps, func(s Step) bool { return s.Link == Accepted })
		v.add(Sent, Failed, "zone %s, where %s is, does not have it: %s", v.proxy.Zone, v.proxy.Name, reason)
		v.end(NotArriving, next)
	case effect.Digest != v.concerned.Digest:
		v.Steps = slices.DeleteFunc(v.Steps, func(s Step) bool { return s.Link == Accepted })
		v.add(Accepted, Failed, "zone %s has another version of it, as it does under a rollout", v.proxy.Zone)
		v.end(NotArriving, next)
	}
	return nil
}

func (v *visit) applies(context.Context) error {
	switch isSelected := slices.Contains(v.detail.Policies, v.Name); {
	case !v.Type.IsPolicy():
	case !isSelected && v.behind != nil && v.Proxy.Name == "": // it has yet to be rid of an earlier version
	case !isSelected:
		target := v.Resource.Spec.(api.Policy).Target().OrMesh()
		v.add(Selects, Failed, "it does not select %s: %s", v.proxy.Name, v.whyUnselected(target))
		v.end(NotApplied, "compare its targetRef with "+getCommand(v.proxy))
	case v.Type.Inert != "":
		v.add(Selects, Failed, "kds zones do not act on a %s: %s", v.Type.Type, v.Type.Effect)
		v.end(NotApplied, "kdsctl explain "+strings.ToLower(string(v.Type.Type)))
	default:
		v.add(Selects, OK, "selects %s in zone %s", v.proxy.Name, v.proxy.Zone)
		v.wins()
	}
	return nil
}

func (v *visit) whyUnselected(target api.TargetRef) string {
	switch {
	case v.Resource.Labels[api.EffectLabel] == "shadow":
		return "it is labelled " + api.EffectLabel + ": shadow"
	case v.proxy.Type != api.DataplaneType:
		return "policies select only Dataplanes"
	case target.Kind == api.KindDataplane && target.Name != "" && v.Name.Zone != v.proxy.Zone:
		return "a Dataplane's name counts only in a policy that was written in its zone; use labels"
	}
	wanted := []string{string(target.Kind), target.Name}
	for _, pairs := range []map[string]string{target.Labels, target.Tags} {
		for key, value := range pairs {
			wanted = append(wanted, key+"="+value)
		}
	}
	slices.Sort(wanted[2:])
	return "its targetRef asks for " + strings.Join(strings.Fields(strings.Join(wanted, " ")), " ")
}

func (v *visit) wins() {
	won, lost := 0, 0
	var winner rest.Cause
	for _, s := range v.detail.Settings {
		i := slices.IndexFunc(s.Overridden, func(c rest.Claim) bool { return c.Policy == v.Name })
		switch {
		case s.Policy == v.Name:
			won++
		case i < 0:
		case s.Overridden[i].Value == s.Value && s.Value != "***":
			won++
			v.add(Wins, Noted, "%s: %s is set to the same value by %s, which takes precedence", s.Scope, Short(s.Field), Title(s.Policy))
		default:
			if lost, winner = lost+1, cmp.Or(winner, s.Policy); lost <= maxOverridesListed {
				v.add(Wins, Failed, "%s: %s is %s, not %s: %s takes precedence", s.Scope, Short(s.Field), Short(s.Value), Short(s.Overridden[i].Value), Title(s.Policy))
			}
		}
	}
	if lost > 0 {
		v.end(Overridden, getCommand(winner))
		return
	}
	if v.isLeftOut() {
		v.end(NotApplied, proxyCommand("show", v.proxy))
		return
	}
	switch {
	case v.hasUnmatched:
	case won > 0:
		v.add(Wins, OK, "wins the merge: nothing overrides what it sets (settings: %d)", won)
	case len(v.detail.Effect.Resources)+len(v.detail.Effect.Removed) == 0 && v.detail.Rejection == "":
		v.add(Wins, Failed, "it sets nothing on %s, which has no outbound, route or inbound that its entries name", v.proxy.Name)
		v.end(NotApplied, "compare its entries with "+getCommand(v.proxy))
	}
}

// isLeftOut adds the proxy's problems that are about the policy, and reports whether there are any.
func (v *visit) isLeftOut() (found bool) {
	title := api.Key{Type: v.Resource.Type, Name: v.Resource.DisplayName()}.String()
	// A problem of the merged settings names only their type.
	merged := "a " + string(v.Resource.Type) + "'s "
	for _, problem := range v.detail.Problems {
		switch text := strings.TrimPrefix(problem, "a match of "); {
		case !strings.HasPrefix(text, title+" ") && !strings.HasPrefix(text, title+":") && !strings.HasPrefix(text, merged):
		case v.Proxy.Name == "" && strings.HasSuffix(text, " matches nothing"): // it may be meant for the others
			v.add(Wins, Noted, "%s on %s", problem, v.proxy.Name)
			v.unmatched[problem]++
			v.hasUnmatched = true
		default:
			v.add(Wins, Failed, "%s", problem)
			found = true
		}
	}
	return found
}

func (v *visit) acked(ctx context.Context) error {
	first := v.detail
	switch {
	case first.Estimated != "":
		v.add(Acked, Failed, "nothing is known of what %s has: %s", v.proxy.Name, first.Estimated)
		v.end(Unconfirmed, proxyCommand("config", v.proxy))
		return nil
	case first.State == rest.Offline:
		v.add(Acked, Failed, "%s is not connected to zone %s, so it keeps what it had", v.proxy.Name, v.proxy.Zone)
		v.end(NotArriving, "start its Envoy, or read in Envoy's log why it cannot reach the zone")
		return nil
	case !v.isLacking():
	case first.State != rest.Rejected && first.Unread == "":
		select {
		case <-time.After(v.Pause):
		case <-ctx.Done():
		}
		if err := v.read(ctx); err != nil {
			return err
		}
	}
	switch before, now := sum(first), sum(v.detail); {
	case !v.isLacking(), v.detail.State == rest.Synced:
		v.add(Acked, OK, "%s has acknowledged it%s", v.proxy.Name, ackMeaning(v.detail.Transport))
	case v.detail.State == rest.Rejected || now.Rejected > before.Rejected:
		v.rejected(now)
	case v.detail.Unread != "":
		v.add(Acked, Failed, "%s is connected and has not acknowledged it, and its counters cannot be read: %s", v.proxy.Name, v.detail.Unread)
		v.end(NotArriving, "see whether its Envoy is stopped or starved")
	case now.Succeeded > before.Succeeded:
		v.add(Acked, Failed, "%s is still taking it: update_success went from %d to %d in %s", v.proxy.Name, before.Succeeded, now.Succeeded, v.Pause)
		v.end(NotArriving, "kdsctl wait "+arguments(v.Name))
	default:
		v.add(Acked, Failed, "%s has not acknowledged it: update_success stayed at %d for %s, with update_rejected at %d and update_failure at %d%s",
			v.proxy.Name, now.Succeeded, v.Pause, now.Rejected, now.Failed, versions(v.detail))
		v.end(NotArriving, proxyCommand("show", v.proxy))
	}
	return nil
}

// isLacking is false for a proxy that is behind only with other changes.
func (v *visit) isLacking() bool {
	return v.behind != nil || len(v.detail.Effect.Missing) > 0 || v.detail.Unread != "" && v.detail.State == rest.Pending
}

func (v *visit) rejected(counters rest.TypeState) {
	text := fmt.Sprintf("%s is on its last good configuration; rejected: %s", v.proxy.Name, cmp.Or(v.detail.Rejection, "Envoy's log says why"))
	if v.detail.Unread == "" {
		text += fmt.Sprintf(" (update_rejected is %d%s)", counters.Rejected, versions(v.detail))
	}
	next := proxyCommand("show", v.proxy)
	if v.behind != nil && len(v.behind.Causes) > 0 {
		causes := v.behind.Causes
		own := slices.IndexFunc(causes, func(c rest.Cause) bool {
			return c.Type == v.Name.Type && c.Zone == v.Name.Zone && c.Name == v.Resource.DisplayName()
		})
		cause := causes[max(own, 0)]
		if next = "mend it, or: kdsctl rollout undo " + arguments(cause); cause.Zone != "" {
			next += ", against zone " + cause.Zone
		}
		var titles []string
		for _, c := range causes {
			titles = append(titles, Title(c))
		}
		if len(causes) > 1 {
			text += "; the cause is among " + Some(titles)
		} else if own < 0 {
			text += "; the cause is " + titles[0]
		}
	}
	v.add(Acked, Failed, "%s", text)
	v.end(Rejected, next)
}

func sum(detail rest.ProxyDetail) (total rest.TypeState) {
	for _, t := range detail.Types {
		total.Succeeded, total.Rejected, total.Failed = total.Succeeded+t.Succeeded, total.Rejected+t.Rejected, total.Failed+t.Failed
	}
	return total
}

// ackMeaning is for the transports that have no ACK of their own.
func ackMeaning(transport string) string {
	return map[string]string{"rest": ", by the version in its polls", "file": ", by its statistics"}[transport]
}

func versions(detail rest.ProxyDetail) (text string) {
	for _, t := range detail.Types {
		if t.Version != "" && ackMeaning(detail.Transport) != "" {
			text += fmt.Sprintf(", %s version %s", t.Type, t.Version)
		}
	}
	return text
}

func (v *visit) present(context.Context) error {
	switch effect := v.detail.Effect; {
	case len(effect.Resources) == 0 && v.detail.Rejection != "":
		v.add(Present, Noted, "nothing was looked for in /config_dump; %s is held back by another change: %s", v.proxy.Name, v.detail.Rejection)
	case len(effect.Resources) == 0 && len(effect.Removed) > 0:
		v.add(Present, Noted, "it only takes resources away, which is not looked for in /config_dump: %s", Some(effect.Removed))
	case len(effect.Resources) == 0:
		v.add(Present, Noted, "the configuration of %s would be the same without it: what it sets is so anyway, or does not apply to the protocol", v.proxy.Name)
	case v.detail.Unread != "":
		v.add(Present, Noted, "/config_dump was not read: %s", v.detail.Unread)
	case len(effect.Missing) > 0:
		v.add(Present, Failed, "the dynamic part of its /config_dump lacks these, or has them warming or in another form: %s", Some(effect.Missing))
		v.end(NotArriving, proxyCommand("config", v.proxy))
	default:
		v.add(Present, OK, "is in the dynamic part of its /config_dump: %s", Some(effect.Resources))
	}
	return nil
}
