package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/naming"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

const (
	otlpPort       = 4317
	unknownService = "unknown"
	workloadLabel  = "kuma.io/workload"
)

// otelCollector resolves where a signal, "logs" or "traces", goes.
func (b *builder) otelCollector(ref api.Collector, signal string) (plain.Collector, error) {
	if ref.BackendRef == nil {
		server, err := naming.ParseServer(ref.Endpoint, otlpPort)
		return plain.Collector{Wire: plain.OverGRPC, Host: server.Host, Port: server.Port}, err
	}
	found, err := b.findCollector(*ref.BackendRef)
	if err != nil {
		return plain.Collector{}, err
	}
	endpoint := cmp.Or(found.Endpoint, &api.CollectorEndpoint{})
	collector := plain.Collector{Wire: plain.OverGRPC, Host: valueOr(endpoint.Address, "127.0.0.1"), Port: uint16(valueOr(endpoint.Port, otlpPort))}
	if found.Protocol == "http" {
		if collector.Wire, collector.Path = plain.OverHTTP, path.Join("/", endpoint.Path, "v1", signal); collector.Port == 443 {
			return b.overHTTPS(collector)
		}
	}
	return collector, nil
}

// findCollector takes the oldest of several matches.
func (b *builder) findCollector(ref api.CollectorRef) (*api.MeshOpenTelemetryBackend, error) {
	matches := slices.DeleteFunc(slices.Collect(b.list(api.MeshOpenTelemetryBackendType, b.proxy.Mesh)),
		func(r *api.Resource) bool { return !inventory.HasLabels(r, ref.Labels) })
	if len(matches) == 0 {
		return nil, fmt.Errorf("no MeshOpenTelemetryBackend has the labels %s", pairs(ref.Labels))
	}
	oldest := slices.MinFunc(matches, func(x, y *api.Resource) int { return cmp.Or(x.Created.Compare(y.Created), cmp.Compare(x.Name, y.Name)) })
	return oldest.Spec.(*api.MeshOpenTelemetryBackend), nil
}

func (b *builder) httpCollector(url string) (plain.Collector, error) {
	isSecure, port := strings.HasPrefix(strings.ToLower(url), "https://"), uint16(80)
	if isSecure {
		port = 443
	}
	server, err := naming.ParseServer(url, port)
	collector := plain.Collector{Wire: plain.OverHTTP, Host: server.Host, Port: server.Port, Path: server.Path}
	if err != nil || !isSecure {
		return collector, err
	}
	return b.overHTTPS(collector)
}

// overHTTPS verifies the collector by its name and the public roots.
func (b *builder) overHTTPS(collector plain.Collector) (plain.Collector, error) {
	roots, err := b.externalRoots(nil)
	if err != nil {
		return collector, errors.New("the zone's host has no CA bundle to verify the collector with; SSL_CERT_FILE names one")
	}
	b.addSecret(plain.Secret{Name: systemTrust, Roots: roots})
	collector.Wire = plain.OverHTTPS
	collector.TLS = &plain.TLS{Trust: systemTrust, Peers: []plain.NameMatch{{Value: collector.Host}}, MaxVersion: "TLS13", Outside: &plain.Outside{}}
	if _, err := netip.ParseAddr(collector.Host); err != nil {
		collector.TLS.SNI = collector.Host
	}
	return collector, nil
}

// ownService is what the proxy calls itself in logs and spans.
func (b *builder) ownService() string {
	var services []string
	for _, tags := range b.proxy.Spec.(*meshpb.Dataplane).TagSets() {
		if name := tags[meshpb.ServiceTag]; name != "" {
			services = append(services, name)
		}
	}
	if len(services) == 0 {
		return cmp.Or(b.proxy.Labels[workloadLabel], unknownService)
	}
	return slices.Min(services)
}

// workloadID is Kuma's identifier of the proxy's Workload, or "".
func (b *builder) workloadID() string {
	if name := b.proxy.Labels[workloadLabel]; name != "" {
		return strings.Join([]string{"kri", "wl", b.proxy.Mesh, b.proxy.Zone(), b.proxy.Namespace(), name, ""}, "_")
	}
	return ""
}

// whereabouts go with each span, and with each log that is sent to OpenTelemetry.
func (b *builder) whereabouts() []plain.Attribute {
	return slices.DeleteFunc([]plain.Attribute{
		{Key: "kuma.mesh", Value: b.proxy.Mesh}, {Key: "kuma.zone", Value: b.proxy.Zone()}, {Key: "kuma.workload", Value: b.workloadID()},
	}, func(a plain.Attribute) bool { return a.Value == "" })
}

// pairs spells labels or tags for a message.
func pairs(set map[string]string) string {
	var parts []string
	for key, value := range set {
		parts = append(parts, key+": "+value)
	}
	slices.Sort(parts)
	return "{" + strings.Join(parts, ", ") + "}"
}
