package inspect

import (
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
)

// workshop builds proxies from one state after another.
type workshop struct {
	index   *policy.Index
	encoder *envoy.Encoder
	// endpoints are those of the present state, by mesh and cluster.
	endpoints map[[2]string]*envoy.Resource
}

func newWorkshop() *workshop {
	return &workshop{index: policy.NewIndex(), encoder: envoy.NewEncoder()}
}

func (w *workshop) moveTo(state store.Snapshot) {
	w.index.Update(state)
	w.endpoints = map[[2]string]*envoy.Resource{}
}

// product is all that a proxy is sent. Config is nil if there is no such proxy, or with an error.
type product struct {
	config   *envoy.Config
	err      error
	problems []string
}

func (w *workshop) build(key api.Key) product {
	proxy, _ := w.index.Build(key)
	if proxy == nil {
		return product{}
	}
	config, err := w.encoder.Config(proxy)
	if err == nil {
		err = w.addEndpoints(key.Mesh, config)
	}
	if err != nil {
		return product{err: err, problems: proxy.Problems}
	}
	// No certificate is issued. What would be in it stands for its version.
	for _, id := range proxy.Identities {
		config.Set(envoy.Reference{Type: envoyproto.Secret, Name: id.Name}, &envoy.Resource{Name: id.Name, Version: fmt.Sprint(id.URIs, id.Lifetime, string(id.Issuer.Cert))})
	}
	return product{config: config, problems: proxy.Problems}
}

func (w *workshop) addEndpoints(mesh string, config *envoy.Config) (err error) {
	for _, cluster := range config[envoyproto.Cluster] {
		for _, need := range cluster.Needs {
			to, isOurs := plain.ParseDestination(need.Name)
			if need.Type != envoyproto.Endpoints || !isOurs || config.Get(need) != nil {
				continue
			}
			id := [2]string{mesh, need.Name}
			if w.endpoints[id] == nil {
				endpoints, _ := w.index.Endpoints(mesh, to)
				if w.endpoints[id], err = w.encoder.Endpoints(need.Name, endpoints); err != nil {
					return err
				}
			}
			config.Set(need, w.endpoints[id])
		}
	}
	return nil
}

// differences returns, in order, the resources that only one has, or that they have in other versions.
func differences(a, b product) []envoy.Reference {
	var found []envoy.Reference
	for _, config := range []*envoy.Config{a.config, b.config} {
		if config == nil {
			continue
		}
		for reference := range config.All() {
			if x, y := a.config.Get(reference), b.config.Get(reference); x == nil || y == nil || x.Version != y.Version {
				found = append(found, reference)
			}
		}
	}
	slices.SortFunc(found, envoy.Reference.Compare)
	return slices.Compact(found)
}
