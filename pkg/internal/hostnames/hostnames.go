// Package hostnames looks up the host names under which other zones advertise their
// ingresses, since an endpoint must be an IP address. The answers are kept in the
// zone's store, so they outlast a restart and an outage of the name server.
package hostnames

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/store"
)

const (
	// Refresh is how often a name is looked up again. DNS tells nobody of a change.
	Refresh = 10 * time.Second

	lookUpTimeout = 5 * time.Second
	keyPrefix     = "addresses-of."
)

// Key is that of the Config that holds the addresses of a host name.
func Key(host string) api.Key {
	return api.Key{Type: api.ConfigType, Name: keyPrefix + strings.ToLower(host)}
}

// Addresses reads the Config at a Key, which may be nil.
func Addresses(config *api.Resource) []netip.Addr {
	if config == nil {
		return nil
	}
	var addresses []netip.Addr
	for text := range strings.FieldsSeq(config.Spec.(*systempb.Config).GetConfig()) {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// Resolver does nothing while every address is an IP address.
type Resolver struct {
	Store store.Store
	// LookUp is net.Resolver.LookupNetIP.
	LookUp  func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Refresh time.Duration
	Logger  *slog.Logger
}

// Run follows the store until ctx ends.
func (r *Resolver) Run(ctx context.Context) error {
	var state store.Snapshot
	var due <-chan time.Time
	advertised := map[api.Key]string{}
	for isDue := true; ctx.Err() == nil; {
		next := r.Store.Snapshot()
		for old, current := range store.Diff(state, next, api.ZoneIngressType, api.MeshZoneAddressType) {
			key, host := cmp.Or(current, old).Key, hostOf(current)
			isDue = isDue || advertised[key] != host
			if advertised[key] = host; host == "" {
				delete(advertised, key)
			}
		}
		if state = next; isDue {
			if err := r.record(ctx, r.lookUpAll(ctx, advertised)); err != nil && ctx.Err() == nil {
				r.Logger.Error("cannot store the addresses of other zones' ingresses", "error", err)
			}
			if isDue, due = false, nil; len(advertised) > 0 {
				due = time.After(r.Refresh)
			}
		}
		select {
		case <-ctx.Done():
		case <-state.Next():
		case <-due:
			isDue = true
		}
	}
	return nil
}

// hostOf returns the host name that another zone advertises, or "".
func hostOf(r *api.Resource) (host string) {
	if r == nil || r.Source.Peer == "" {
		return ""
	}
	switch spec := r.Spec.(type) {
	case *meshpb.ZoneIngress:
		host = spec.GetNetworking().GetAdvertisedAddress()
	case *api.MeshZoneAddress:
		host = spec.Address
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return ""
	}
	return host
}

// lookUpAll returns the text for the Key of each host, which is "" if there was no answer.
func (r *Resolver) lookUpAll(ctx context.Context, advertised map[api.Key]string) map[api.Key]string {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	hosts := slices.Compact(slices.Sorted(maps.Values(advertised)))
	texts := make([]string, len(hosts))
	var lookUps sync.WaitGroup
	for i, host := range hosts {
		lookUps.Go(func() {
			addresses, _ := r.LookUp(ctx, "ip", host) // the callers' problems name a host that has no address
			texts[i] = spell(addresses)
		})
	}
	lookUps.Wait()
	answers := map[api.Key]string{}
	for i, host := range hosts {
		answers[Key(host)] = texts[i]
	}
	return answers
}

// spell prefers IPv4, as the clusters that Envoy resolves do.
func spell(addresses []netip.Addr) string {
	hasIPv4 := slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Unmap().Is4() })
	var texts []string
	for _, address := range addresses {
		if address = address.Unmap(); address.Is4() == hasIPv4 {
			texts = append(texts, address.String())
		}
	}
	slices.Sort(texts)
	return strings.Join(texts, " ")
}

// record keeps the last addresses of a host that got no answer.
func (r *Resolver) record(ctx context.Context, answers map[api.Key]string) error {
	_, err := r.Store.Update(ctx, func(tx store.Tx) error {
		for _, config := range slices.Collect(tx.List(api.ConfigType, "")) {
			if _, wanted := answers[config.Key]; !wanted && strings.HasPrefix(config.Name, keyPrefix) {
				tx.Delete(config.Key)
			}
		}
		for key, text := range answers {
			if text == "" {
				continue
			}
			if _, err := tx.Put(&api.Resource{Key: key, Spec: &systempb.Config{Config: text}}); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}
