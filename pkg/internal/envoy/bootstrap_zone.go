package envoy

import (
	"errors"
	"math"
	"net/netip"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	injectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/credential_injector/v3"
	codecv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/upstream_codec/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	genericv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/injected_credentials/generic/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	// ZoneServerName is the name that a proxy asks for in TLS, at whatever address it dials its zone.
	ZoneServerName = "kds-zone"

	zoneCluster = "kds_zone"
	tokenSecret = "kds_token"
)

// Credentials let a proxy and its zone trust each other. Of the three forms of the token, one is set.
type Credentials struct {
	// CA is the zone's own, as PEM.
	CA    string
	Token string
	// TokenFile holds a token, which Envoy reads at its start.
	TokenFile string
	// RenewedFile holds what TokenResponse returns. Envoy reads it again after each RenewedCheck. If that
	// is zero it watches the file, which costs an inotify instance, of which a user often has only 128.
	RenewedFile  string
	RenewedCheck time.Duration
}

// TokenResponse returns the content of Credentials.RenewedFile.
func TokenResponse(token string) ([]byte, error) {
	packed, err := pack(Credentials{Token: token}.secret())
	if err != nil {
		return nil, err
	}
	return protojson.Marshal(&discoveryv3.DiscoveryResponse{Resources: []*anypb.Any{packed}})
}

func (c Credentials) secret() *tlsv3.Secret {
	source := &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: c.Token}}
	if c.TokenFile != "" {
		source.Specifier = &corev3.DataSource_Filename{Filename: c.TokenFile}
	}
	return &tlsv3.Secret{Name: tokenSecret, Type: &tlsv3.Secret_GenericSecret{GenericSecret: &tlsv3.GenericSecret{Secret: source}}}
}

// filters put the token on each request. Unlike gRPC metadata, that works for
// REST too, can be renewed, and is left out of /config_dump.
func (c Credentials) filters() ([]*hcmv3.HttpFilter, error) {
	secret := &tlsv3.SdsSecretConfig{Name: tokenSecret}
	if c.RenewedFile != "" {
		file := &corev3.PathConfigSource{Path: c.RenewedFile}
		if c.RenewedCheck > 0 {
			file.PollInterval = durationpb.New(c.RenewedCheck)
		}
		secret.SdsConfig = &corev3.ConfigSource{ConfigSourceSpecifier: &corev3.ConfigSource_PathConfigSource{PathConfigSource: file}}
	}
	generic, err := pack(&genericv3.Generic{Credential: secret, HeaderValuePrefix: "Bearer "})
	if err != nil {
		return nil, err
	}
	injector, injectorErr := pack(&injectorv3.CredentialInjector{
		Credential: &corev3.TypedExtensionConfig{Name: "envoy.http.injected_credentials.generic", TypedConfig: generic},
	})
	codec, err := pack(&codecv3.UpstreamCodec{})
	return []*hcmv3.HttpFilter{
		{Name: "envoy.filters.http.credential_injector", ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: injector}},
		{Name: "envoy.filters.http.upstream_codec", ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: codec}},
	}, errors.Join(injectorErr, err)
}

func (c Credentials) socket(protocol string) (*corev3.TransportSocket, error) {
	packed, err := pack(&tlsv3.UpstreamTlsContext{Sni: ZoneServerName, CommonTlsContext: &tlsv3.CommonTlsContext{
		AlpnProtocols: []string{protocol},
		TlsParams:     &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3},
		ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{
			TrustedCa: &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: c.CA}},
			MatchTypedSubjectAltNames: []*tlsv3.SubjectAltNameMatcher{{
				SanType: tlsv3.SubjectAltNameMatcher_DNS, Matcher: &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: ZoneServerName}},
			}},
		}},
	}})
	return &corev3.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: packed}}, err
}

func (b Bootstrap) zoneCluster() (*clusterv3.Cluster, error) {
	// Each new stream goes to the next address, so a proxy leaves a replica that fails or refuses it.
	var addresses []*endpointv3.LbEndpoint
	hasName := false
	for _, replica := range append([]Replica{{b.ZoneHost, b.ZonePort}}, b.Replicas...) {
		_, err := netip.ParseAddr(replica.Host)
		hasName = hasName || err != nil
		addresses = append(addresses, &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: socketAddress(replica.Host, replica.Port)}}})
	}
	// Outside ADS each subscription is a request of its own, and the defaults allow 1,024.
	unlimited := wrapperspb.UInt32(math.MaxInt32)
	zone := &clusterv3.Cluster{
		Name: zoneCluster, ConnectTimeout: durationpb.New(5 * time.Second),
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC},
		LoadAssignment:       &endpointv3.ClusterLoadAssignment{ClusterName: zoneCluster, Endpoints: []*endpointv3.LocalityLbEndpoints{{LbEndpoints: addresses}}},
		CircuitBreakers: &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{
			{MaxConnections: unlimited, MaxPendingRequests: unlimited, MaxRequests: unlimited},
		}},
	}
	if hasName {
		// A logical cluster is one host whatever the name resolves to, so all of a proxy's streams share a connection.
		zone.ClusterDiscoveryType, zone.DnsLookupFamily = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_LOGICAL_DNS}, clusterv3.Cluster_V4_PREFERRED
		if b.Transport.isAggregated() {
			zone.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STRICT_DNS}
		}
	}
	protocol, version := "h2", &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig{
		ProtocolConfig: &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
			MaxConcurrentStreams: unlimited,
			// Without pings, a proxy would never notice a zone that vanished without closing.
			ConnectionKeepalive: &corev3.KeepaliveSettings{Interval: durationpb.New(30 * time.Second), Timeout: durationpb.New(15 * time.Second)},
		}},
	}
	if b.Transport == REST {
		// Each poll has a connection, and Envoy writes them all before it goes on with any handshake.
		zone.ConnectTimeout = durationpb.New(pollTimeout / 2)
		// The zone takes HTTP/2 for gRPC.
		protocol, version.ProtocolConfig = "http/1.1", &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: &corev3.Http1ProtocolOptions{}}
	}
	options := &upstreamhttpv3.HttpProtocolOptions{UpstreamProtocolOptions: &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: version}}
	var filtersErr, socketErr error
	if b.Credentials != nil {
		options.HttpFilters, filtersErr = b.Credentials.filters()
		zone.TransportSocket, socketErr = b.Credentials.socket(protocol)
	}
	packed, err := pack(options)
	zone.TypedExtensionProtocolOptions = map[string]*anypb.Any{string(packed.MessageName()): packed}
	return zone, errors.Join(filtersErr, socketErr, err)
}
