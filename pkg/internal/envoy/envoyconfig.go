package envoy

import (
	"cmp"
	"fmt"
	"slices"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/internal/rawconfig"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// addEnvoyConfigs puts users' own resources beside the mesh's. It comes last, because
// they are shared between proxies, and nothing may change them.
func (m *Messages) addEnvoyConfigs(proxy *plain.Proxy) {
	if len(proxy.EnvoyConfigs) == 0 {
		return
	}
	var claims rawconfig.Claims
	claims.Add("the mesh", m.asRawConfig(proxy.Identities))
	added := map[Reference]bool{}
	for _, config := range proxy.EnvoyConfigs {
		if config.Fault != "" {
			m.fail(fmt.Errorf("%s: %s", config.Name, config.Fault))
			continue
		}
		if err := claims.Add(config.Name, config.Config).Err(); err != nil {
			m.fail(fmt.Errorf("%s: %w", config.Name, err))
		}
		for t := range envoyproto.TypeCount {
			for _, r := range config.Config.Resources[t] {
				if name := (Reference{Type: t, Name: r.Name}); !added[name] {
					added[name] = true
					m.addRaw(r, config)
				}
			}
		}
	}
}

func (m *Messages) asRawConfig(identities []plain.Identity) *rawconfig.Config {
	config := &rawconfig.Config{}
	config.Resources[envoyproto.Listener] = asRaw(slices.Concat(m.Listeners, m.FixedListeners))
	config.Resources[envoyproto.Route] = asRaw(m.Routes)
	config.Resources[envoyproto.Cluster] = asRaw(m.Clusters)
	config.Resources[envoyproto.Endpoints] = asRaw(m.Endpoints)
	secrets := slices.Clone(m.Secrets)
	for _, identity := range identities {
		secrets = append(secrets, &tlsv3.Secret{Name: identity.Name})
	}
	config.Resources[envoyproto.Secret] = asRaw(secrets)
	return config
}

func asRaw[M validated](messages []M) []rawconfig.Resource {
	resources := make([]rawconfig.Resource, len(messages))
	for i, message := range messages {
		resources[i] = rawconfig.Resource{Name: nameOf(message), Message: message}
	}
	return resources
}

func (m *Messages) addRaw(r rawconfig.Resource, config plain.EnvoyConfig) {
	switch message := r.Message.(type) {
	case *listenerv3.Listener:
		m.FixedListeners = append(m.FixedListeners, message)
	case *routev3.RouteConfiguration:
		m.Routes = append(m.Routes, message)
	case *corev3.TypedExtensionConfig:
		m.Extensions = append(m.Extensions, message)
	case *endpointv3.ClusterLoadAssignment:
		m.Endpoints = append(m.Endpoints, message)
	case *tlsv3.Secret:
		filled, _ := fillSecret(message, config.Secrets) // a Secret that is missing is a fault
		m.Secrets = append(m.Secrets, filled)
	case *clusterv3.Cluster:
		if backend, ok := config.Backends[r.Name]; ok {
			message = overlay(m.cluster(backend), message)
		}
		m.Clusters = append(m.Clusters, message)
	}
}

// overlay gives a cluster of the mesh each field that the user has set, the name too.
func overlay(mesh, user *clusterv3.Cluster) *clusterv3.Cluster {
	if eds := mesh.GetEdsClusterConfig(); eds != nil {
		eds.ServiceName = cmp.Or(eds.GetServiceName(), mesh.GetName())
	}
	for field, value := range user.ProtoReflect().Range {
		mesh.ProtoReflect().Set(field, value)
	}
	return mesh
}

// fillSecret returns a copy with the bytes of each Secret in place of its name, and whether it had them all.
func fillSecret(secret *tlsv3.Secret, data map[string][]byte) (filled *tlsv3.Secret, complete bool) {
	filled, complete = proto.CloneOf(secret), true
	envoyproto.Visit(filled, func(m proto.Message) bool {
		name, isSecret := envoyproto.SecretOf(m)
		if isSecret {
			bytes, found := data[name]
			m.(*corev3.DataSource).Specifier, complete = &corev3.DataSource_InlineBytes{InlineBytes: bytes}, complete && found
		}
		return isSecret
	})
	return filled, complete
}

// RawSecrets encodes the secrets of EnvoyConfigs that are in no doubt, so that
// certificates are renewed beneath a configuration that cannot be built.
func (e *Encoder) RawSecrets(proxy *plain.Proxy) []*Resource {
	owners := map[string]int{}
	for _, s := range proxy.Secrets {
		owners[s.Name]++
	}
	var secrets []*Resource
	for _, config := range proxy.EnvoyConfigs {
		for _, r := range config.Config.Resources[envoyproto.Secret] {
			owners[r.Name]++
			filled, complete := fillSecret(r.Message.(*tlsv3.Secret), config.Secrets)
			if resource, err := e.encode(filled); complete && err == nil {
				secrets = append(secrets, resource)
			}
		}
	}
	return slices.DeleteFunc(secrets, func(secret *Resource) bool { return owners[secret.Name] > 1 })
}
