package envoy

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func secret(s plain.Secret) *tlsv3.Secret {
	inline := func(pem []byte) *corev3.DataSource {
		return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: pem}}
	}
	if s.Cert != nil {
		return &tlsv3.Secret{Name: s.Name, Type: &tlsv3.Secret_TlsCertificate{
			TlsCertificate: &tlsv3.TlsCertificate{CertificateChain: inline(s.Cert), PrivateKey: inline(s.Key)},
		}}
	}
	return &tlsv3.Secret{Name: s.Name, Type: &tlsv3.Secret_ValidationContext{
		ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: inline(s.Roots)},
	}}
}

// clientSocket is the transport socket of a cluster.
func (m *Messages) clientSocket(end plain.TLS) *corev3.TransportSocket {
	context := &tlsv3.UpstreamTlsContext{CommonTlsContext: commonTLS(end), Sni: end.SNI}
	if end.Outside != nil {
		context.AutoHostSni, context.AllowRenegotiation = end.Outside.HostAsSNI, end.Outside.Renegotiation
	}
	return m.tlsSocket(context)
}

// serverSocket is the transport socket of a filter chain that takes only clients with a certificate.
func (m *Messages) serverSocket(end plain.TLS) *corev3.TransportSocket {
	return m.tlsSocket(&tlsv3.DownstreamTlsContext{CommonTlsContext: commonTLS(end), RequireClientCertificate: wrapperspb.Bool(true)})
}

func (m *Messages) tlsSocket(context validated) *corev3.TransportSocket {
	return &corev3.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: m.pack(context)}}
}

func commonTLS(end plain.TLS) *tlsv3.CommonTlsContext {
	common := &tlsv3.CommonTlsContext{AlpnProtocols: end.ALPN, TlsParams: &tlsv3.TlsParameters{
		TlsMinimumProtocolVersion: tlsVersion(end.MinVersion), TlsMaximumProtocolVersion: tlsVersion(end.MaxVersion), CipherSuites: end.Ciphers,
	}}
	if end.Certificate != "" {
		common.TlsCertificateSdsSecretConfigs = []*tlsv3.SdsSecretConfig{{Name: end.Certificate, SdsConfig: fromADS()}}
	}
	if end.Trust == "" {
		return common
	}
	names := &tlsv3.CertificateValidationContext{}
	kinds := []tlsv3.SubjectAltNameMatcher_SanType{tlsv3.SubjectAltNameMatcher_URI}
	if end.Outside != nil {
		kinds = append(kinds, tlsv3.SubjectAltNameMatcher_DNS, tlsv3.SubjectAltNameMatcher_IP_ADDRESS)
	}
	for _, peer := range end.Peers {
		for _, kind := range kinds {
			names.MatchTypedSubjectAltNames = append(names.MatchTypedSubjectAltNames, &tlsv3.SubjectAltNameMatcher{SanType: kind, Matcher: nameMatcher(peer)})
		}
	}
	common.ValidationContextType = &tlsv3.CommonTlsContext_CombinedValidationContext{
		CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
			DefaultValidationContext: names, ValidationContextSdsSecretConfig: &tlsv3.SdsSecretConfig{Name: end.Trust, SdsConfig: fromADS()},
		},
	}
	return common
}

func tlsVersion(name string) tlsv3.TlsParameters_TlsProtocol {
	return map[string]tlsv3.TlsParameters_TlsProtocol{
		"TLS10": tlsv3.TlsParameters_TLSv1_0, "TLS11": tlsv3.TlsParameters_TLSv1_1, "TLS12": tlsv3.TlsParameters_TLSv1_2, "TLS13": tlsv3.TlsParameters_TLSv1_3,
	}[name]
}

func nameMatcher(name plain.NameMatch) *matcherv3.StringMatcher {
	if name.Prefix {
		return stringMatcher(api.MatchPrefix, name.Value)
	}
	return stringMatcher(api.MatchExact, name.Value)
}
