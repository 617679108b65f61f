package rawconfig

import (
	"crypto/sha256"
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// hoist takes routes, TCP proxies and certificates out of what holds them. An edit of one then
// drains no listener, and Envoy watches the files of a certificate only if it came over SDS.
func (c *compiler) hoist() {
	for _, r := range c.Resources[envoyproto.Listener] {
		listener := r.Message.(*listenerv3.Listener)
		for _, chain := range listener.GetFilterChains() {
			c.hoistFrom(chain, r.Field, "kds:listener:"+r.Name+chainKey(listener, chain))
		}
		c.hoistFrom(listener, r.Field, "kds:listener:"+r.Name+":default")
	}
	for _, r := range c.Resources[envoyproto.Cluster] {
		c.hoistFrom(r.Message, r.Field, "kds:cluster:"+r.Name)
	}
}

// chainKey tells a chain from the others of its listener, wherever it stands among them.
func chainKey(listener *listenerv3.Listener, chain *listenerv3.FilterChain) string {
	if listener.GetFilterChainMatcher() != nil {
		return ":chain:" + chain.GetName()
	}
	match, _ := proto.MarshalOptions{Deterministic: true}.Marshal(chain.GetFilterChainMatch())
	if len(match) == 0 {
		return ""
	}
	return fmt.Sprintf(":%.6x", sha256.Sum256(match))
}

func (c *compiler) hoistFrom(owner proto.Message, field, prefix string) {
	counts := map[string]int{}
	add := func(typ envoyproto.Type, kind string, message proto.Message, name *string) string {
		counts[kind]++
		*name = fmt.Sprintf("%s:%s-%d", prefix, kind, counts[kind])
		c.Resources[typ] = append(c.Resources[typ], Resource{Name: *name, Message: message, Field: field})
		return *name
	}
	addSecret := func(kind string, secret *tlsv3.Secret) *tlsv3.SdsSecretConfig {
		return &tlsv3.SdsSecretConfig{Name: add(envoyproto.Secret, kind, secret, &secret.Name), SdsConfig: ads()}
	}
	envoyproto.Visit(owner, func(m proto.Message) (changed bool) {
		switch m := m.(type) {
		case *hcmv3.HttpConnectionManager:
			if routes := m.GetRouteConfig(); routes != nil {
				name := add(envoyproto.Route, "routes", routes, &routes.Name)
				m.RouteSpecifier, changed = &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: name, ConfigSource: ads()}}, true
			}
		case *listenerv3.Filter:
			if config := m.GetTypedConfig(); config.MessageIs(&tcpproxyv3.TcpProxy{}) {
				extension := &corev3.TypedExtensionConfig{TypedConfig: config}
				source := &corev3.ExtensionConfigSource{ConfigSource: ads(), TypeUrls: []string{config.GetTypeUrl()}}
				m.Name = add(envoyproto.Extension, "tcp", extension, &extension.Name)
				m.ConfigType, changed = &listenerv3.Filter_ConfigDiscovery{ConfigDiscovery: source}, true
			}
		case *tlsv3.CommonTlsContext:
			for _, certificate := range m.GetTlsCertificates() {
				reference := addSecret("certificate", &tlsv3.Secret{Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: certificate}})
				m.TlsCertificateSdsSecretConfigs, m.TlsCertificates, changed = append(m.TlsCertificateSdsSecretConfigs, reference), nil, true
			}
			if roots := m.GetValidationContext(); isRenewable(roots) {
				reference := addSecret("roots", &tlsv3.Secret{Type: &tlsv3.Secret_ValidationContext{ValidationContext: roots}})
				m.ValidationContextType, changed = &tlsv3.CommonTlsContext_ValidationContextSdsSecretConfig{ValidationContextSdsSecretConfig: reference}, true
			}
		}
		return changed
	})
}

func isRenewable(roots *tlsv3.CertificateValidationContext) bool { return roots.GetTrustedCa() != nil }
