package inspect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// dump holds the dynamic resources that are active in an Envoy: not static, not warming, not rejected. Nil means unknown.
type dump map[envoy.Reference]json.RawMessage

type dumped struct {
	Cluster   json.RawMessage `json:"cluster"`
	Endpoints json.RawMessage `json:"endpoint_config"`
	Secret    json.RawMessage `json:"secret"`
	Route     json.RawMessage `json:"route_config"`
	Extension json.RawMessage `json:"ecds_filter"`
	Active    struct {
		Listener json.RawMessage `json:"listener"`
	} `json:"active_state"`
}

func parseDump(text []byte) (dump, error) {
	var page struct {
		Configs []struct {
			Clusters   []dumped `json:"dynamic_active_clusters"`
			Endpoints  []dumped `json:"dynamic_endpoint_configs"`
			Secrets    []dumped `json:"dynamic_active_secrets"`
			Listeners  []dumped `json:"dynamic_listeners"`
			Routes     []dumped `json:"dynamic_route_configs"`
			Extensions []dumped `json:"ecds_filters"`
		} `json:"configs"`
	}
	if err := json.Unmarshal(text, &page); err != nil {
		return nil, fmt.Errorf("its /config_dump cannot be read: %w", err)
	}
	active := dump{}
	for _, c := range page.Configs {
		for _, d := range slices.Concat(c.Clusters, c.Endpoints, c.Secrets, c.Listeners, c.Routes, c.Extensions) {
			for t, body := range [envoyproto.TypeCount]json.RawMessage{d.Cluster, d.Endpoints, d.Secret, d.Active.Listener, d.Route, d.Extension} {
				var named struct {
					Name        string `json:"name"`
					ClusterName string `json:"cluster_name"`
				}
				if json.Unmarshal(body, &named) == nil {
					active[envoy.Reference{Type: envoyproto.Type(t), Name: cmp.Or(named.Name, named.ClusterName)}] = body
				}
			}
		}
	}
	return active, nil
}

// lacks reports whether a resource is known not to be active as it should be.
func (d dump) lacks(reference envoy.Reference, wanted *envoy.Resource) bool {
	body, found := d[reference]
	switch {
	case d == nil:
		return false
	case !found:
		return true
	case reference.Type == envoyproto.Endpoints, reference.Type == envoyproto.Secret:
		return false // Envoy rebuilds the one and hides the other
	}
	has := &anypb.Any{}
	if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(body, has) != nil {
		return false
	}
	return !proto.Equal(normalized(has), normalized(wanted.Payload))
}

// normalized leaves out what Envoy hides and what a transport rewrites, and packs everything in one way.
func normalized(payload *anypb.Any) *anypb.Any {
	payload = redacted(payload)
	envoyproto.Visit(payload, func(m proto.Message) bool {
		switch m := m.(type) {
		case *corev3.ConfigSource:
			m.Reset()
		case *luav3.Lua:
			m.SharedVmId = "" // Envoy before 1.40 drops it, which costs only memory
		}
		return true
	})
	return payload
}

var statPattern = regexp.MustCompile(`(?m)^(cluster_manager\.cds|cluster\..*|sds\..*|listener_manager\.lds|http\..*\.rds\..*|extension_config_discovery\..*)` +
	`\.(update_success|update_rejected|update_failure|version_text): (.*)$`)

// addStats takes types in the order of envoyproto.
func addStats(types []rest.TypeState, stats []byte) {
	prefixes := []string{"cluster_manager.", "cluster.", "sds.", "listener_manager.", "http.", "extension_config_discovery."}
	matches, hasVersion := statPattern.FindAllStringSubmatch(string(stats), -1), map[string]bool{}
	for _, match := range matches {
		hasVersion[match[1]] = hasVersion[match[1]] || match[2] == "version_text"
	}
	for _, match := range matches {
		t := slices.IndexFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(match[1], prefix) })
		// A cluster that looks up a host name counts that in the same way, and has no version.
		if envoyproto.Type(t) == envoyproto.Endpoints && !hasVersion[match[1]] {
			continue
		}
		count, _ := strconv.ParseUint(match[3], 10, 64)
		switch match[2] {
		case "update_success":
			types[t].Succeeded += count
		case "update_rejected":
			types[t].Rejected += count
		case "update_failure":
			types[t].Failed += count
		default:
			if envoyproto.Type(t).IsWildcard() {
				types[t].Version = strings.Trim(match[3], `"`)
			}
		}
	}
}
