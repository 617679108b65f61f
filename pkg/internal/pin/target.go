package pin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
)

var errUnknown = errors.New("the global has sent this zone no such resource, or has deleted it and no version is kept")

// find returns the pin that a user means by a name: one that is stored, or a new one for a synced resource.
func find(state store.Reader, named api.Key) (*pin, error) {
	if err := checkPinnable(state, named); err != nil {
		return nil, err
	}
	pins := load(state)
	found := slices.DeleteFunc(slices.Clone(pins), func(p *pin) bool { return !p.goesBy(named) })
	consider := func(r, latest *api.Resource) {
		isPinned := slices.ContainsFunc(pins, func(p *pin) bool { return p.covers(r) })
		if p := (&pin{Pin: rest.Pin{Resource: progress.CauseOf(r, "")}, Key: r.Key, Namespace: r.Namespace(), decoded: latest}); !isPinned && p.goesBy(named) {
			found = append(found, p)
		}
	}
	for r := range state.List(named.Type, named.Mesh) {
		if r.Source.Peer != "" {
			consider(r, r)
		}
	}
	if len(found) == 0 {
		for r := range deleted(state, named.Type, named.Mesh) {
			if r.Source = sourceOf(r.Key); state.Get(r.Key) == nil {
				consider(r, nil)
			}
		}
	}
	if len(found) == 0 && state.Get(named) != nil {
		return nil, errors.New("it is this zone's own: change it with `kdsctl apply` or `kdsctl rollout undo`")
	}
	return only(found, errUnknown)
}

func only(found []*pin, ifNone error) (*pin, error) {
	switch len(found) {
	case 0:
		return nil, ifNone
	case 1:
		return found[0], nil
	}
	names := make([]string, len(found))
	for i, p := range found {
		if names[i] = p.Key.Name; p.Resource.Zone != "" {
			names[i] += " (of zone " + p.Resource.Zone + ")"
		}
	}
	return nil, fmt.Errorf("%d resources go by this name; use one of their stored names: %s", len(found), strings.Join(names, ", "))
}

func (p *pin) goesBy(named api.Key) bool {
	return named.Type == p.Key.Type && named.Mesh == p.Key.Mesh &&
		slices.Contains([]string{p.Key.Name, p.Resource.Name, p.Resource.Name + "." + p.Namespace}, named.Name)
}
