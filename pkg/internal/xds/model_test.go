package xds

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// model is a proxy that behaves as Envoy was seen to. It rejects a resource whose version says "bad".
type model struct {
	sotw bool
	// takesAll is for versions that are hashes, which may spell anything.
	takesAll bool
	// Of clusters and listeners, a warming version waits beside the active one.
	active, warming [typeCount]map[string]*envoy.Resource
	// draining listeners still use their routes.
	draining        []*envoy.Resource
	subscribed      [typeCount]map[string]bool
	awaitsEndpoints map[string]bool
	// heldCDS is the request that waits while a cluster warms.
	heldCDS *input
	outbox  []input
	nacks   int
}

func newModel(sotw bool) *model {
	p := &model{sotw: sotw, awaitsEndpoints: map[string]bool{}}
	for t := range typeCount {
		p.active[t], p.warming[t], p.subscribed[t] = map[string]*envoy.Resource{}, map[string]*envoy.Resource{}, map[string]bool{}
	}
	return p
}

// connect starts a stream, and drops what was not yet sent on the last.
func (p *model) connect() {
	p.outbox, p.heldCDS = nil, nil
	for t := range typeCount {
		in := input{typ: t, subscribe: slices.Sorted(maps.Keys(p.subscribed[t]))}
		if held := p.names(t); p.sotw {
			in.holdsUnnamed = len(held) > 0
		} else {
			in.holds = held
		}
		if t.IsWildcard() || len(in.subscribe) > 0 {
			p.send(in)
		}
	}
}

func (p *model) names(t xdsType) []string {
	all := maps.Clone(p.active[t])
	maps.Copy(all, p.warming[t])
	return slices.Sorted(maps.Keys(all))
}

func (p *model) send(in input) {
	if in.typ == cds && len(p.warming[cds]) > 0 {
		p.heldCDS = &in
		return
	}
	p.outbox = append(p.outbox, in)
}

func (p *model) take(response *push) {
	t, resources, removed := response.typ, response.changed, response.removed
	if p.sotw && t.IsWildcard() {
		resources = response.all
		removed = slices.DeleteFunc(p.names(t), func(name string) bool {
			return slices.ContainsFunc(resources, func(r *envoy.Resource) bool { return r.Name == name })
		})
	}
	for _, name := range removed {
		p.replace(t, name, nil)
	}
	verdict, watched := input{typ: t, nonce: response.nonce}, t.IsWildcard()
	for _, r := range resources {
		if !t.IsWildcard() && !p.subscribed[t][r.Name] {
			continue
		}
		if watched = true; !p.takesAll && strings.Contains(r.Version, "bad") {
			verdict.nack = new(r.Version) // and the rest is applied
			continue
		}
		p.apply(t, r)
	}
	p.resubscribe()
	if verdict.nack != nil {
		p.nacks++
	}
	if watched {
		p.send(verdict)
	}
	if held := p.heldCDS; held != nil && len(p.warming[cds]) == 0 {
		p.heldCDS = nil
		p.send(*held)
	}
}

func (p *model) apply(t xdsType, r *envoy.Resource) {
	current := p.warming[t][r.Name]
	if current == nil {
		current = p.active[t][r.Name]
	}
	switch {
	case !t.IsWildcard():
		p.active[t][r.Name] = r
	case current != nil && current.Version == r.Version:
	default:
		p.warming[t][r.Name] = r
		if t == cds {
			p.awaitsEndpoints[r.Name] = true // a changed cluster warms again, and asks for nothing
		}
	}
	if t == eds {
		delete(p.awaitsEndpoints, r.Name)
	}
	for _, ownerType := range []xdsType{cds, lds} {
		for _, name := range slices.Sorted(maps.Keys(p.warming[ownerType])) {
			owner := p.warming[ownerType][name]
			if !p.awaitsEndpoints[name] && !slices.ContainsFunc(owner.Needs, func(need envoy.Reference) bool { return p.active[need.Type][need.Name] == nil }) {
				p.replace(ownerType, name, owner)
			}
		}
	}
}

func (p *model) replace(t xdsType, name string, next *envoy.Resource) {
	if old := p.active[t][name]; t == lds && old != nil {
		p.draining = append(p.draining, old)
	}
	delete(p.warming[t], name)
	if p.active[t][name] = next; next == nil {
		delete(p.active[t], name)
	}
}

func (p *model) finishDraining() {
	p.draining = nil
	p.resubscribe()
}

func (p *model) resubscribe() {
	owners := slices.Clone(p.draining)
	for _, resources := range []map[string]*envoy.Resource{p.active[cds], p.warming[cds], p.active[lds], p.warming[lds]} {
		owners = slices.AppendSeq(owners, maps.Values(resources))
	}
	for _, t := range []xdsType{eds, sds, rds, ecds} {
		needed, in := map[string]bool{}, input{typ: t}
		for _, owner := range owners {
			for _, need := range owner.Needs {
				if need.Type == t {
					needed[need.Name] = true
				}
			}
		}
		for _, name := range slices.Sorted(maps.Keys(needed)) {
			if !p.subscribed[t][name] {
				in.subscribe = append(in.subscribe, name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(p.subscribed[t])) {
			if !needed[name] {
				in.unsubscribe = append(in.unsubscribe, name)
				delete(p.active[t], name)
			}
		}
		if p.subscribed[t] = needed; len(in.subscribe)+len(in.unsubscribe) > 0 {
			p.send(in)
		}
	}
}

// dangling returns a reference on which a request would fail now, or nil.
func (p *model) dangling() error {
	for _, listener := range append(slices.Collect(maps.Values(p.active[lds])), p.draining...) {
		var clusters []string
		for _, need := range listener.Needs {
			clusters = append(clusters, p.active[need.Type][need.Name].Clusters...)
		}
		for _, name := range clusters {
			if p.active[cds][name] == nil {
				return fmt.Errorf("listener %s sends to cluster %s, which is not active", listener.Name, name)
			}
		}
	}
	return nil
}

func versionsOf(resources map[string]*envoy.Resource) map[string]string {
	versions := map[string]string{}
	for name, r := range resources {
		versions[name] = r.Version
	}
	return versions
}
