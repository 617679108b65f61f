package progress

import (
	"cmp"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

// CauseOf names a resource alike in every process that holds it. Here is this zone's name, or "" on the global.
func CauseOf(r *api.Resource, here string) rest.Cause {
	cause := rest.Cause{Key: api.Key{Type: r.Type, Mesh: r.Mesh, Name: r.DisplayName()}, Zone: here}
	// The origin does not tell: in a zone, that of another zone's resource is the global too.
	if r.Source.Peer != "" {
		cause.Zone = r.Zone()
	}
	return cause
}

// CompareCauses orders by key and zone.
func CompareCauses(a, b rest.Cause) int { return cmp.Or(a.Compare(b.Key), cmp.Compare(a.Zone, b.Zone)) }
