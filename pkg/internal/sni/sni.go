// Package sni spells the TLS server names by which a ZoneIngress or ZoneEgress
// tells services apart. The formats are Kuma's, so either side may be Kuma.
package sni

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
)

const (
	// MeshKey stands among the tags of a name, so no tag of that key can be asked for.
	MeshKey = "mesh"

	maxLength     = 255
	maxPartLength = 62
)

// OfResource names a port of a MeshService, MeshMultiZoneService or MeshExternalService.
func OfResource(r *api.Resource, port uint32) string {
	name, suffix := r.DisplayName(), "ms"
	switch {
	case r.Type == api.MeshMultiZoneServiceType:
		suffix = "mzms"
	case r.Type == api.MeshExternalServiceType:
		suffix = "mes"
	case r.Namespace() != "":
		name += "." + r.Namespace()
	}
	hash := fnv.New64a()
	hash.Write([]byte(name + ";" + r.Mesh + ";"))
	return fmt.Sprintf("a%016x.%s.%d.%s.%s", hash.Sum64(), shorten(name), port, shorten(r.Mesh), suffix)
}

func shorten(part string) string {
	if len(part) > maxPartLength {
		return part[:maxPartLength] + "x"
	}
	return part
}

// OfTags names the inbounds that have some tags, among them the service tag.
func OfTags(mesh string, tags map[string]string) string {
	rest := maps.Clone(tags)
	delete(rest, meshpb.ServiceTag)
	rest[MeshKey] = mesh
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(rest)) {
		pairs = append(pairs, key+"="+rest[key])
	}
	return tags[meshpb.ServiceTag] + "{" + strings.Join(pairs, ",") + "}"
}

// ParseTags is the reverse of OfTags. The tags are nil for any other name.
func ParseTags(name string) (mesh string, tags map[string]string) {
	service, pairs, found := strings.Cut(strings.TrimSuffix(name, "}"), "{")
	if !found {
		return "", nil
	}
	tags = map[string]string{meshpb.ServiceTag: service}
	for pair := range strings.SplitSeq(pairs, ",") {
		key, value, _ := strings.Cut(pair, "=")
		tags[key] = value
	}
	mesh = tags[MeshKey]
	delete(tags, MeshKey)
	return mesh, tags
}

// IsUsable reports whether Envoy can both send and match a name.
func IsUsable(name string) bool { return len(name) <= maxLength && !strings.Contains(name, "*") }

// InZone is how a ZoneEgress lists a MeshService. Its server name is the same in
// every zone, so the caller adds the zone as an ALPN value.
func InZone(name, zone string) string { return name + "@" + zone }

// CutZone is the reverse of InZone. The zone is "" for any other name.
func CutZone(listed string) (name, zone string) {
	name, zone, _ = strings.Cut(listed, "@")
	return name, zone
}

// ZoneALPN tells a ZoneEgress which zone a connection is for.
func ZoneALPN(zone string) string { return "kds-zone-" + zone }
