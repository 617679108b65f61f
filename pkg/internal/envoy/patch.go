package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// PatchOutcome is what one modification did to one proxy.
type PatchOutcome struct {
	plain.Patch
	Matched bool
	// Err keeps the proxy's configuration from being built.
	Err error
}

// TryPatches returns the outcome of each modification, up to the first that fails.
func TryPatches(proxy *plain.Proxy) []PatchOutcome {
	if proxy.Patches == nil {
		return nil
	}
	return spell(proxy).patched
}

// UnmatchedPatches names the modifications that find nothing to work on in a proxy.
func UnmatchedPatches(proxy *plain.Proxy) []string {
	var problems []string
	for _, outcome := range TryPatches(proxy) {
		if !outcome.Matched && outcome.Err == nil {
			problems = append(problems, outcome.Title+": "+outcome.Place.Field()+" matches nothing")
		}
	}
	return problems
}

// patcher applies modifications to the messages of one proxy.
type patcher struct {
	*Messages
	listeners, clusters map[string]plain.Traits
	// matched is about the modification at hand.
	matched bool
}

// patch fails the whole configuration if a modification does: that may have been what guards a port.
func (m *Messages) patch(proxy *plain.Proxy) {
	if proxy.Patches == nil || m.err != nil {
		return
	}
	p := newPatcher(m, proxy)
	for _, edit := range proxy.Patches.Edits {
		p.matched = false
		err := p.apply(edit.ProxyPatch)
		if m.patched = append(m.patched, PatchOutcome{edit, p.matched, err}); err != nil {
			m.fail(fmt.Errorf("%s: %s: %w", edit.Title, edit.Place.Field(), err))
			return
		}
	}
	p.dropUnusedRoutes()
}

func newPatcher(m *Messages, proxy *plain.Proxy) *patcher {
	p := &patcher{Messages: m, listeners: maps.Clone(proxy.Patches.Listeners), clusters: maps.Clone(proxy.Patches.Clusters)}
	for _, port := range cmp.Or(proxy.Metrics, &plain.Metrics{}).Ports {
		p.listeners[port.Address.String()] = plain.Traits{Origin: "prometheus"}
	}
	for _, cluster := range m.Clusters {
		use, _, _ := strings.Cut(cluster.GetName(), ":")
		if origin := map[string]string{forLogs: "meshaccesslog", forTraces: "mesh-trace", forMetrics: "prometheus"}[use]; origin != "" {
			p.clusters[cluster.GetName()] = plain.Traits{Origin: origin}
		}
	}
	return p
}

func (p *patcher) apply(edit api.ProxyPatch) error {
	switch {
	case edit.Cluster != nil:
		return patchResources(p, &p.Clusters, p.clusters, "proxy-template-modifications", edit.Cluster.Operation, edit.Cluster.PatchContent,
			api.ListenerMatch{EnvoyMatch: *cmp.Or(edit.Cluster.Match, &api.EnvoyMatch{})})
	case edit.Listener != nil:
		return patchResources(p, &p.Listeners, p.listeners, "mesh-proxy-patch", edit.Listener.Operation, edit.Listener.PatchContent,
			*cmp.Or(edit.Listener.Match, &api.ListenerMatch{}))
	case edit.NetworkFilter != nil:
		var failures []error
		for _, listener := range p.listenersOf(edit.NetworkFilter.Match) {
			for _, chain := range chainsOf(listener) {
				failures = append(failures, patchFilters(p, &chain.Filters, *edit.NetworkFilter))
			}
		}
		return cmp.Or(append(failures, nil)...)
	case edit.HTTPFilter != nil:
		return eachManager(p.listenersOf(edit.HTTPFilter.Match), func(_ string, manager *hcmv3.HttpConnectionManager) error {
			return patchFilters(p, &manager.HttpFilters, *edit.HTTPFilter)
		})
	default:
		return p.patchHosts(*edit.VirtualHost)
	}
}

func isNamed(wanted *string, name string, aliases ...string) bool {
	return wanted == nil || *wanted == name || slices.Contains(aliases, *wanted)
}

func meets(match api.ListenerMatch, name string, traits plain.Traits) bool {
	return isNamed(match.Name, name, traits.Names...) && isNamed(match.Origin, traits.Origin) && inventory.MatchTags(traits.Tags, match.Tags)
}

type resourceMessage interface {
	*clusterv3.Cluster | *listenerv3.Listener | *routev3.VirtualHost
	proto.Message
	GetName() string
}

func patchResources[M resourceMessage](p *patcher, list *[]M, traits map[string]plain.Traits, origin, operation string, content api.PatchContent,
	match api.ListenerMatch,
) error {
	err := patchList(p, list, operation, content, func(name string) bool { return meets(match, name, traits[name]) })
	if operation == "Add" && err == nil {
		traits[(*list)[len(*list)-1].GetName()] = plain.Traits{Origin: origin}
	}
	return err
}

// patchList lets an added message take the place of one with its name.
func patchList[M resourceMessage](p *patcher, list *[]M, operation string, content api.PatchContent, isMatch func(name string) bool) error {
	if operation == "Add" {
		added, err := newMessage[M](content)
		if err != nil {
			return err
		}
		if added.GetName() == "" {
			return errors.New("value.name is required")
		}
		*list, p.matched = append(slices.DeleteFunc(*list, func(m M) bool { return m.GetName() == added.GetName() }), added), true
		return nil
	}
	p.matched = p.matched || slices.ContainsFunc(*list, func(m M) bool { return isMatch(m.GetName()) })
	if operation == "Remove" {
		*list = slices.DeleteFunc(*list, func(m M) bool { return isMatch(m.GetName()) })
		return nil
	}
	for i, message := range *list {
		if !isMatch(message.GetName()) {
			continue
		}
		edited, err := editedResource(message, content)
		if err != nil {
			return fmt.Errorf("%s: %w", message.GetName(), err)
		}
		(*list)[i] = edited
	}
	return nil
}

func (p *patcher) listenersOf(match *api.FilterMatch) []*listenerv3.Listener {
	match = cmp.Or(match, &api.FilterMatch{})
	wanted := api.ListenerMatch{EnvoyMatch: api.EnvoyMatch{Origin: match.Origin, Name: match.ListenerName}, Tags: match.ListenerTags}
	return slices.DeleteFunc(slices.Clone(p.Listeners), func(l *listenerv3.Listener) bool { return !meets(wanted, l.GetName(), p.listeners[l.GetName()]) })
}

// eachManager stops at the first error.
func eachManager(listeners []*listenerv3.Listener, edit func(listener string, manager *hcmv3.HttpConnectionManager) error) (err error) {
	for _, listener := range listeners {
		envoyproto.Visit(listener, func(part proto.Message) bool {
			manager, ok := part.(*hcmv3.HttpConnectionManager)
			if ok && err == nil {
				err = edit(listener.GetName(), manager)
			}
			return ok
		})
	}
	return err
}

func (p *patcher) patchHosts(edit api.ResourcePatch[api.VirtualHostMatch]) error {
	match, done := cmp.Or(edit.Match, &api.VirtualHostMatch{}), map[*routev3.RouteConfiguration]bool{}
	listeners := p.listenersOf(&api.FilterMatch{EnvoyMatch: api.EnvoyMatch{Origin: match.Origin}})
	return eachManager(listeners, func(listener string, manager *hcmv3.HttpConnectionManager) error {
		routes, traits := p.routesOf(manager), p.listeners[listener]
		// The chains of an inbound share their routes.
		if routes == nil || done[routes] || !isNamed(match.RouteConfigurationName, routes.GetName(), traits.Routes...) {
			return nil
		}
		done[routes] = true
		return patchList(p, &routes.VirtualHosts, edit.Operation, edit.PatchContent, func(name string) bool {
			return isNamed(match.Name, name) || name == "all" && isNamed(match.Name, name, traits.Hosts...)
		})
	})
}

func (p *patcher) routesOf(manager *hcmv3.HttpConnectionManager) *routev3.RouteConfiguration {
	for _, routes := range p.Routes {
		if routes.GetName() == manager.GetRds().GetRouteConfigName() {
			return routes
		}
	}
	return manager.GetRouteConfig()
}

// dropUnusedRoutes takes out those whose listener or filter was removed.
func (p *patcher) dropUnusedRoutes() {
	var used []Reference
	for _, listener := range slices.Concat(p.Listeners, p.FixedListeners) {
		used = append(used, envoyproto.References(listener)...)
	}
	p.Routes = slices.DeleteFunc(p.Routes, func(routes *routev3.RouteConfiguration) bool {
		return !slices.Contains(used, Reference{Type: envoyproto.Route, Name: routes.GetName()})
	})
}
