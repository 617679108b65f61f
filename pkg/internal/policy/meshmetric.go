package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func meshMetricApplier() applier {
	return applier{typ: api.MeshMetricType, proxy: (*builder).addMetrics}
}

// addMetrics opens a port for each Prometheus backend of the merged MeshMetric.
func (b *builder) addMetrics() {
	settings := b.metricSettings()
	address := b.proxy.Spec.(*meshpb.Dataplane).GetNetworking().GetAddress()
	var metrics plain.Metrics
	for _, sink := range settings.Backends {
		if sink.Type != "Prometheus" {
			continue
		}
		if err := b.addMetricsPort(&metrics, address, *sink.Prometheus); err != nil {
			b.problemf("a MeshMetric's port %d stays closed: %v", sink.Prometheus.Port, err)
		}
	}
	if len(metrics.Ports) == 0 {
		return
	}
	sidecar := cmp.Or(settings.Sidecar, &api.ProxyMetrics{})
	filter := cmp.Or(sidecar.Profiles, &api.MetricFilter{})
	metrics.IncludeUnused = valueOr(sidecar.IncludeUnused, false)
	metrics.Profile, metrics.Exclude, metrics.Include = widestProfile(filter.AppendProfiles), filter.Exclude, filter.Include
	for _, application := range settings.Applications {
		metrics.Applications = append(metrics.Applications, plain.Collector{
			Wire: plain.OverHTTP, Host: cmp.Or(application.Address, address), Port: uint16(application.Port), Path: metricsPath(application.Path),
		})
	}
	b.result.Metrics = &metrics
}

func (b *builder) metricSettings() api.Metrics {
	return merged(inboundEntries(b, nil, func(p *api.MeshMetric) []api.Metrics { return []api.Metrics{p.Default} }))
}

// hostTopics files a Dataplane with those, of any mesh, that are taken to share its ports.
func hostTopics(dataplane *api.Resource) []Topic {
	networking := dataplane.Spec.(*meshpb.Dataplane).GetNetworking()
	return []Topic{named(onHost, "", networking.GetAddress()+" "+networking.GetAdvertisedAddress())}
}

// earlierClaim returns the oldest Dataplane at the proxy's address whose MeshMetric asks for a port, or nil if that is
// the proxy. Envoys that are sent one port at once all bind it, and those that then fail to listen crash.
func (b *builder) earlierClaim(port uint32) *api.Resource {
	neighbours := slices.SortedFunc(maps.Values(b.filed[b.dependOn(hostTopics(b.proxy)[0])]), func(x, y *api.Resource) int {
		return cmp.Or(x.Created.Compare(y.Created), x.Compare(y.Key))
	})
	for _, neighbour := range neighbours {
		if neighbour.Key == b.proxy.Key {
			break
		}
		other := &builder{Index: b.Index, proxy: neighbour, topics: b.topics}
		other.selectGeneral()
		for _, sink := range other.metricSettings().Backends {
			if sink.Type == "Prometheus" && sink.Prometheus.Port == port {
				return neighbour
			}
		}
	}
	return nil
}

func metricsPath(path *string) string {
	return "/" + strings.TrimPrefix(valueOr(path, "/metrics"), "/")
}

// addMetricsPort never falls back to plaintext.
func (b *builder) addMetricsPort(metrics *plain.Metrics, ip string, sink api.PrometheusSink) error {
	address, err := socket(ip, sink.Port)
	if err != nil {
		return err
	}
	if owner := b.earlierClaim(sink.Port); owner != nil {
		return fmt.Errorf("%s has the same address and is older; give each a port of its own", owner.Key)
	}
	port := plain.MetricsPort{Address: address, Paths: []string{metricsPath(sink.Path)}}
	switch mode := cmp.Or(sink.TLS, &api.ScrapeTLS{}).Mode; {
	case b.isBound(address):
		return fmt.Errorf("%s is taken", address)
	case mode == "ProvidedTLS":
		return errors.New("the proxy has no certificate for the mode ProvidedTLS")
	case mode == "ActiveMTLSBackend" && b.tlsTerms(b.proxy.Mesh).Stage == identity.Off:
		return errors.New("the mode ActiveMTLSBackend needs mTLS in the mesh")
	case mode == "ActiveMTLSBackend":
		port.TLS = new(b.meshTLS(b.proxy.Mesh, b.dataplaneURIs(), false))
	}
	switch i := slices.IndexFunc(metrics.Ports, func(p plain.MetricsPort) bool { return p.Address == address }); {
	case i < 0:
		metrics.Ports = append(metrics.Ports, port)
	case (metrics.Ports[i].TLS == nil) != (port.TLS == nil):
		return errors.New("an earlier backend has it in another TLS mode")
	default:
		metrics.Ports[i].Paths = append(metrics.Ports[i].Paths, port.Paths...)
	}
	return nil
}

func widestProfile(profiles []api.MetricProfile) []api.MetricMatch {
	switch {
	case slices.Contains(profiles, api.MetricProfile{Name: "All"}):
		return []api.MetricMatch{{Type: "Prefix"}}
	case slices.Contains(profiles, api.MetricProfile{Name: "Basic"}), len(profiles) == 0:
		return basicProfile()
	default:
		return nil
	}
}

// basicProfile keeps the metrics that Kuma's profile of this name does, which its dashboards read.
func basicProfile() []api.MetricMatch {
	var matches []api.MetricMatch
	add := func(matchType, words string) {
		for word := range strings.FieldsSeq(words) {
			matches = append(matches, api.MetricMatch{Type: matchType, Match: word})
		}
	}
	add("Contains", `_rq bytes cancelled circuit_breakers cx_active cx_connect cx_count cx_destroy cx_length_ms cx_total
		days_until_first_cert_expiring denied eject error fail health_check lb_healthy_panic max_duration_reached no_cluster
		no_filter_chain no_route overflow rbac reset rq_time ssl_context_update_by_sds ssl_handshake timeout`)
	add("Prefix", "envoy_control_plane envoy_dns_cares envoy_dns_filter envoy_server")
	add("Exact", "envoy_cluster_membership_degraded envoy_cluster_membership_healthy envoy_cluster_membership_total")
	return matches
}
