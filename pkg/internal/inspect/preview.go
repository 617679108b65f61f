package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/pkg/internal/progress"
)

const (
	listedPerZone   = 20
	listedConcerned = 10
)

// Preview builds the proxies of each zone that would get some of the edits, with and without them.
func (s Source) Preview(ctx context.Context, edits []history.Edit) ([]rest.ZonePreview, error) {
	copies := map[*api.Resource]*api.Resource{}
	before, after, shop := s.world(nil, copies), s.world(edits, copies), newWorkshop()
	var previews []rest.ZonePreview
	for _, zone := range before.zones() {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		peer := before.peer(zone)
		concerns := func(e history.Edit) bool {
			return e.Key.Type == api.ZoneType || before.holds(peer, e.Before) || after.holds(peer, e.After)
		}
		if !slices.ContainsFunc(edits, concerns) {
			continue
		}
		from, to := before.of(zone), after.of(zone)
		pins, unpinned := s.splitByPins(zone, edits)
		if len(pins) > 0 {
			to = s.world(unpinned, copies).of(zone)
		} else if maps.EqualFunc(from.byKey, to.byKey, func(a, b *api.Resource) bool { return a == b || a.SameContent(b) }) {
			continue
		}
		preview, err := shop.compare(ctx, from, to)
		if err != nil {
			return nil, err
		}
		preview.Zone, preview.Pins = zone, pins
		previews = append(previews, preview)
	}
	return previews, nil
}

// splitByPins returns a zone's pins on some of the edits, and the other edits.
func (s Source) splitByPins(zone string, edits []history.Edit) (pins []rest.Pin, unpinned []history.Edit) {
	for _, edit := range edits {
		cause := progress.CauseOf(cmp.Or(edit.After, edit.Before), s.Zone)
		if i := slices.IndexFunc(s.Pins[zone], func(p rest.Pin) bool { return p.Resource == cause }); i >= 0 {
			pins = append(pins, s.Pins[zone][i])
		} else {
			unpinned = append(unpinned, edit)
		}
	}
	return pins, unpinned
}

func (w *workshop) compare(ctx context.Context, before, after *view) (rest.ZonePreview, error) {
	var preview rest.ZonePreview
	old := map[api.Key]product{}
	w.moveTo(before)
	for _, proxy := range ownProxies(before) {
		if old[proxy.Key] = w.build(proxy.Key); ctx.Err() != nil {
			return preview, ctx.Err()
		}
	}
	w.moveTo(after)
	for _, proxy := range ownProxies(after) {
		if before.Get(proxy.Key) == nil {
			old[proxy.Key] = product{}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(old), api.Key.Compare) {
		was, now := old[key], w.build(key)
		if ctx.Err() != nil {
			return preview, ctx.Err()
		}
		problems := slices.Clip(now.problems)
		if now.err != nil {
			problems = append(problems, fmt.Sprintf("%s would keep what it has, because no configuration can be built: %v", key, now.err))
		}
		for _, problem := range problems {
			if !slices.Contains(was.problems, problem) && !slices.Contains(preview.Problems, problem) && len(preview.Problems) < listedPerZone {
				preview.Problems = append(preview.Problems, problem)
			}
		}
		if len(differences(was, now)) == 0 {
			preview.Unaffected++
		} else if preview.Affected++; preview.Affected <= listedPerZone {
			preview.Proxies = append(preview.Proxies, key)
		}
	}
	return preview, nil
}

// Concerned returns the proxies that a policy sets something on, or else those that it selects.
// For another resource they are those that would differ without it.
func (s Source) Concerned(ctx context.Context, r *api.Resource) (rest.Concerned, error) {
	found := rest.Concerned{Digest: digestOf(r), Proxies: []rest.Cause{}}
	var err error
	if _, isPolicy := r.Spec.(api.Policy); isPolicy {
		found.Proxies, err = s.concernedByPolicy(ctx, r)
		found.Total = len(found.Proxies)
	} else {
		var zones []rest.ZonePreview
		zones, err = s.Preview(ctx, []history.Edit{{Key: r.Key, Before: r}})
		for _, zone := range zones {
			found.Total += zone.Affected
			for _, key := range zone.Proxies {
				found.Proxies = append(found.Proxies, rest.Cause{Key: key, Zone: zone.Zone})
			}
		}
	}
	found.Proxies = found.Proxies[:min(len(found.Proxies), listedConcerned)]
	return found, err
}

func (s Source) concernedByPolicy(ctx context.Context, r *api.Resource) ([]rest.Cause, error) {
	w, index := s.world(nil, map[*api.Resource]*api.Resource{}), policy.NewIndex()
	overridden, set, selected := []rest.Cause{}, []rest.Cause{}, []rest.Cause{}
	for _, zone := range w.zones() {
		if !w.holds(w.peer(zone), r) {
			continue
		}
		state := w.of(zone)
		held := Find(state, NameOf(r))
		if held == nil {
			continue
		}
		index.Update(state)
		isHeld := func(c policy.Claim) bool { return c.Policy == held }
		for _, proxy := range index.Selected(held) {
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			switch name, settings := (rest.Cause{Key: proxy.Key, Zone: zone}), index.Provenance(proxy.Key).Settings; {
			case slices.ContainsFunc(settings, func(s policy.Setting) bool { return !isHeld(s.Claim) && slices.ContainsFunc(s.Overridden, isHeld) }):
				overridden = append(overridden, name)
			case slices.ContainsFunc(settings, func(s policy.Setting) bool { return isHeld(s.Claim) }):
				set = append(set, name)
			default:
				selected = append(selected, name)
			}
		}
	}
	if len(overridden)+len(set) == 0 {
		return selected, nil
	}
	return append(overridden, set...), nil
}
