// Package inventory finds a zone's Dataplanes by tag, label or name without a
// scan. It is not safe for concurrent use.
package inventory

import (
	"iter"
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
)

// Term is one fact about a Dataplane that a selector can ask for. The term that
// has only a mesh is true of every Dataplane in it.
type Term struct {
	Mesh       string
	Facet      Facet
	Key, Value string
}

// Facet is the part of a Dataplane that a Term is about.
type Facet uint8

// The facets.
const (
	Any Facet = iota
	Tag
	Label
	// Name is the display name, or the stored one.
	Name
)

// Terms returns all that is true of a Dataplane. It is nil for nil.
func Terms(dataplane *api.Resource) []Term {
	if dataplane == nil {
		return nil
	}
	mesh := dataplane.Mesh
	terms := []Term{{Mesh: mesh}, {mesh, Name, "", dataplane.Name}, {mesh, Label, api.DisplayNameLabel, dataplane.DisplayName()}}
	if dataplane.DisplayName() != dataplane.Name {
		terms = append(terms, Term{mesh, Name, "", dataplane.DisplayName()})
	}
	for key, value := range dataplane.Labels {
		if key != api.DisplayNameLabel {
			terms = append(terms, Term{mesh, Label, key, value})
		}
	}
	for _, tags := range dataplane.Spec.(*meshpb.Dataplane).TagSets() {
		for key, value := range tags {
			if term := (Term{mesh, Tag, key, value}); !slices.Contains(terms, term) {
				terms = append(terms, term)
			}
		}
	}
	return terms
}

// Narrowest picks from a selector's pairs the term that is likely true of the fewest Dataplanes.
func Narrowest(mesh string, facet Facet, pairs map[string]string) Term {
	best, bestRank := Term{Mesh: mesh}, 0
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		rank := 2
		switch key {
		case meshpb.ServiceTag, api.DisplayNameLabel:
			rank = 3
		case api.ZoneLabel, api.MeshLabel, api.OriginLabel, api.EnvLabel, api.ProxyTypeLabel, api.NamespaceLabel, meshpb.ProtocolTag:
			rank = 1
		}
		if rank > bestRank && pairs[key] != "*" {
			best, bestRank = Term{mesh, facet, key, pairs[key]}, rank
		}
	}
	return best
}

// MatchTags reports whether tags has all of wanted, where "*" stands for any value.
func MatchTags(tags, wanted map[string]string) bool {
	for key, value := range wanted {
		if found, ok := tags[key]; !ok || (value != "*" && found != value) {
			return false
		}
	}
	return true
}

// HasLabels takes an absent display name to be the name, so that one selector
// finds a resource in its own zone and as a copy in others.
func HasLabels(r *api.Resource, wanted map[string]string) bool {
	for key, value := range wanted {
		found, ok := r.Labels[key]
		if key == api.DisplayNameLabel {
			found, ok = r.DisplayName(), true
		}
		if !ok || found != value {
			return false
		}
	}
	return true
}

// Inventory is a set of Dataplanes.
type Inventory struct {
	byTerm Buckets[Term]
}

// New returns an empty inventory.
func New() *Inventory { return &Inventory{Buckets[Term]{}} }

// Replace swaps one version of a Dataplane for another. Either may be nil.
func (i *Inventory) Replace(old, current *api.Resource) {
	i.byTerm.Remove(old, Terms(old))
	i.byTerm.Add(current, Terms(current))
}

// With yields the Dataplanes of which a term is true, in no order.
func (i *Inventory) With(term Term) iter.Seq[*api.Resource] { return maps.Values(i.byTerm[term]) }

// Buckets files resources under topics.
type Buckets[T comparable] map[T]map[api.Key]*api.Resource

// Add files a resource under each topic.
func (b Buckets[T]) Add(r *api.Resource, topics []T) {
	for _, topic := range topics {
		if b[topic] == nil {
			b[topic] = map[api.Key]*api.Resource{}
		}
		b[topic][r.Key] = r
	}
}

// Remove is the reverse of Add.
func (b Buckets[T]) Remove(r *api.Resource, topics []T) {
	for _, topic := range topics {
		if delete(b[topic], r.Key); len(b[topic]) == 0 {
			delete(b, topic)
		}
	}
}
