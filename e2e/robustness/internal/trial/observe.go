package trial

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
	"github.com/kds-mesh/kds/internal/loop"
)

const (
	firstRetry, longestRetry = 20 * time.Millisecond, 5 * time.Second
	longestPoll              = 5 * time.Minute
)

// retrying calls try until it is done, and waits ever longer after each failure.
func retrying(ctx context.Context, try func() (done bool, err error)) {
	for delay := firstRetry; ctx.Err() == nil; {
		switch done, err := try(); {
		case done:
			return
		case err == nil:
			delay = firstRetry
		default:
			loop.Rest(ctx, delay)
			delay = min(2*delay, longestRetry)
		}
	}
}

// Watch starts to record the change feed of a place.
func (t *Trial) Watch(ctx context.Context, place string) {
	cursor := ""
	t.observers.Go(func() {
		retrying(ctx, func() (bool, error) {
			events, err := t.world.Client(place).Watch(ctx, "", "", cursor, longestPoll)
			if client.HasStatus(err, http.StatusGone) {
				t.record(func(h *history.History, _ history.Moment) { h.Rewound = append(h.Rewound, place) })
			}
			if err == nil || client.HasStatus(err, http.StatusGone) {
				cursor = events.Cursor
			}
			for _, event := range events.Items {
				s, isOurs := sightingOf(place, event.Key, event.Labels)
				if event.Deleted {
					s.Stamp = history.Absent
				}
				// No schedule deletes a secret, though kds makes them.
				if isOurs || event.Deleted && event.Type == api.SecretType {
					t.sighting(s)
				}
			}
			return false, err
		})
	})
}

func sightingOf(place string, key api.Key, labels map[string]string) (s history.Sighting, isOurs bool) {
	stamp, err := strconv.Atoi(labels[schedule.StampLabel])
	s = history.Sighting{Place: place, Item: history.Item{Home: labels[schedule.HomeLabel], Key: key}, Stamp: history.Stamp(stamp)}
	if isOurs = err == nil; isOurs {
		s.Item.Name = labels[schedule.NameLabel]
	}
	s.IsCopy = (place == history.Global) == (labels[api.OriginLabel] == string(api.OriginZone))
	s.IsLost = labels[api.PresenceLabel] == api.PresenceLost
	return s, isOurs
}

// read returns what a place holds of an item, under whatever name.
func (t *Trial) read(ctx context.Context, place string, item history.Item) (history.Sighting, error) {
	listing, err := t.world.Client(place).List(ctx, item.Type,
		client.ListOptions{Mesh: item.Mesh, Labels: map[string]string{schedule.HomeLabel: item.Home, schedule.NameLabel: item.Name}})
	if len(listing.Resources) == 0 {
		return history.Sighting{Place: place, Item: item}, err
	}
	s, _ := sightingOf(place, item.Key, listing.Resources[0].Labels)
	return s, err
}

// follow waits for a write as `kdsctl wait` does, and looks into each zone as soon as it is said to be live there.
func (t *Trial) follow(ctx context.Context, w history.Write, revision api.Revision) {
	if w.Item.Type == api.ZoneType {
		return
	}
	query := rest.ProgressQuery{Revision: revision, Resources: []api.Key{w.Item.Key}, Seen: "none", Timeout: longestPoll.String()}
	checked := map[string]bool{}
	retrying(ctx, func() (bool, error) {
		progress, err := t.world.Client(history.Global).Progress(ctx, query)
		for _, zone := range progress.Zones {
			if zone.State.IsDone() && !checked[zone.Zone] {
				checked[zone.Zone] = true
				t.observers.Go(func() { t.check(ctx, w, zone.Zone) })
			}
		}
		query.Seen = progress.Digest
		return progress.Final || client.HasStatus(err, http.StatusNotFound), err
	})
}

func (t *Trial) check(ctx context.Context, w history.Write, zone string) {
	if site := (history.Site{Zone: zone, Mesh: w.Item.Mesh}); w.Item == site.Route() && slices.Contains(t.fleet.Sites, site) {
		answer := t.world.Ask(site)
		if answer.Failure != "" {
			t.Answered(answer)
			return
		}
		// The feed may not have told yet that the zone has given the proxy up.
		if caller, err := t.read(ctx, zone, site.Caller()); err == nil {
			t.sighting(caller)
			t.claim(history.Claim{Write: w.Stamp, Zone: zone, Found: answer.Stamp, AtProxy: true})
		}
	}
	if found, err := t.read(ctx, zone, w.Item); err == nil {
		t.claim(history.Claim{Write: w.Stamp, Zone: zone, Found: found.Stamp})
	}
}
