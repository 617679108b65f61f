package inspect

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/store"
)

// Rendering is a proxy's xDS resources as ADS sends them, by name. Of secrets it has only the names.
type Rendering struct {
	Listeners  []json.RawMessage `json:"listeners,omitempty"`
	Routes     []json.RawMessage `json:"routes,omitempty"`
	Extensions []json.RawMessage `json:"extensions,omitempty"`
	Clusters   []json.RawMessage `json:"clusters,omitempty"`
	Endpoints  []json.RawMessage `json:"endpoints,omitempty"`
	Secrets    []string          `json:"secrets,omitempty"`
	// Problems says what is left out.
	Problems []string `json:"-"`
}

// Render builds one proxy of a zone's state.
func Render(state store.Snapshot, proxy api.Key) (Rendering, error) {
	shop := newWorkshop()
	shop.moveTo(state)
	built := shop.build(proxy)
	switch {
	case built.err != nil:
		return Rendering{}, fmt.Errorf("no configuration can be built for %s: %w", proxy, built.err)
	case built.config == nil:
		return Rendering{}, fmt.Errorf("there is no %s", proxy)
	}
	r := Rendering{Secrets: slices.Sorted(maps.Keys(built.config[envoyproto.Secret])), Problems: built.problems}
	for t, list := range map[envoyproto.Type]*[]json.RawMessage{
		envoyproto.Listener: &r.Listeners, envoyproto.Route: &r.Routes, envoyproto.Extension: &r.Extensions,
		envoyproto.Cluster: &r.Clusters, envoyproto.Endpoints: &r.Endpoints,
	} {
		for _, name := range slices.Sorted(maps.Keys(built.config[t])) {
			text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(redacted(built.config[t][name].Payload))
			if err != nil {
				return Rendering{}, fmt.Errorf("%s has no form in JSON: %w", name, err)
			}
			*list = append(*list, text)
		}
	}
	return r, nil
}
