package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/internal/rawconfig"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// compiledConfig is an EnvoyConfig as it was read for the first proxy that it selects.
type compiledConfig struct {
	config *rawconfig.Config
	err    error
	// backends are by the index of their cluster.
	backends []*api.BackendRef
}

func (x *Index) compile(r *api.Resource) *compiledConfig {
	if x.compiled[r.Key] != nil {
		return x.compiled[r.Key]
	}
	c := &compiledConfig{}
	spec, _ := api.MarshalSpec(r.Spec) // it has been stored like this
	var problems envoyproto.Problems
	c.config, problems = rawconfig.Compile(spec)
	c.err = problems.Err()
	for _, cluster := range r.Spec.(*api.EnvoyConfig).Clusters {
		c.backends = append(c.backends, cluster.Backend())
	}
	x.compiled[r.Key] = c
	return c
}

// addEnvoyConfigs comes after the mesh's own listeners and clusters.
func (b *builder) addEnvoyConfigs() {
	for _, r := range b.general {
		switch {
		case r.Type != api.EnvoyConfigType:
		case b.proxy.Labels[api.CarriedLabel] != "":
			// It chose its own labels, and an EnvoyConfig may hold the keys of others.
			b.problemf("envoyconfig/%s is left out, because the proxy wrote its own Dataplane; apply that, and start kuma-dp with --name", r.DisplayName())
		default:
			b.result.EnvoyConfigs = append(b.result.EnvoyConfigs, b.envoyConfig(r))
		}
	}
	slices.SortFunc(b.result.EnvoyConfigs, func(x, y plain.EnvoyConfig) int { return cmp.Compare(x.Name, y.Name) })
}

func (b *builder) envoyConfig(r *api.Resource) plain.EnvoyConfig {
	result := plain.EnvoyConfig{Name: "envoyconfig/" + r.DisplayName(), Backends: map[string]plain.Cluster{}, Secrets: map[string][]byte{}}
	if r.Source.Peer == "" {
		result.Name = "this zone's envoyconfig/" + r.Name
	}
	compiled := b.compile(r)
	if compiled.err != nil {
		// Another release may have stored what this one refuses.
		result.Config, result.Fault = &rawconfig.Config{}, compiled.err.Error()
		return result
	}
	result.Config = compiled.config
	for _, use := range result.Config.SecretUses {
		secret := b.get(api.Key{Type: api.SecretType, Mesh: r.Mesh, Name: use.Name})
		if err := CheckSecretForProxies(use.Name, secret); err != nil {
			result.Fault = cmp.Or(result.Fault, err.Error())
			continue
		}
		result.Secrets[use.Name] = secret.Spec.(*systempb.Secret).GetData().GetValue()
	}
	for i, ref := range compiled.backends {
		if ref == nil {
			continue
		}
		name := result.Config.Resources[envoyproto.Cluster][i].Name
		if s, err := b.resolve(*ref, r); err != nil {
			b.problemf("%s: cluster %s has no endpoints: %v", result.Name, name, err)
		} else {
			result.Backends[name] = b.borrowCluster(s)
		}
	}
	return result
}

// borrowCluster returns the cluster of a service without giving it to the proxy, which would check its health twice.
func (b *builder) borrowCluster(s service) plain.Cluster {
	protocol := cmp.Or(s.protocol, plain.TCP)
	_, wanted := b.clusters[b.destination(s, protocol)]
	to := b.addCluster(s, protocol)
	cluster := b.clusters[to]
	if !wanted {
		delete(b.clusters, to)
	}
	return cluster
}

// CheckSecretForProxies returns why an EnvoyConfig may not use the Secret of a name, which
// is nil if there is none. Only an admin can label a Secret, so nobody else can lay one open.
func CheckSecretForProxies(name string, secret *api.Resource) error {
	switch {
	case secret == nil:
		return fmt.Errorf("there is no Secret %s; write it, with the label %s: \"true\"", name, api.EnvoyConfigLabel)
	case secret.Labels[api.EnvoyConfigLabel] != "true":
		return fmt.Errorf("the Secret %s is not meant for proxies; if it is, label it %s: \"true\"", name, api.EnvoyConfigLabel)
	default:
		return nil
	}
}
