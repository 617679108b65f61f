package envoy_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"github.com/goccy/go-yaml"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/plain"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store/memory"
)

// Each folder of testdata has in.yaml, with a Dataplane "web", and that proxy's
// plain configuration and Envoy resources. UPDATE_GOLDEN=1 rewrites those.
var _ = Describe("the golden files", func() {
	inputs, _ := filepath.Glob("testdata/*/in.yaml")
	It("are there", func() { Expect(inputs).NotTo(BeEmpty()) })

	for _, input := range inputs {
		dir := filepath.Dir(input)
		It("of "+dir+" are current, and real Envoy takes them", func() {
			proxy := build(input)
			encoder := envoy.NewEncoder()
			config, err := encoder.Config(proxy)
			Expect(err).NotTo(HaveOccurred())
			again, err := encoder.Config(build(input))
			Expect(err).NotTo(HaveOccurred())
			for name, listener := range config.Listeners {
				Expect(again.Listeners[name]).To(BeIdenticalTo(listener), "equal inputs share their bytes")
			}

			model, err := json.Marshal(proxy)
			Expect(err).NotTo(HaveOccurred())
			expectGolden(filepath.Join(dir, "plain.yaml"), model)
			for name, resources := range map[string]map[string]*envoy.Resource{"clusters": config.Clusters, "listeners": config.Listeners, "routes": config.Routes} {
				expectGolden(filepath.Join(dir, name+".yaml"), asJSON(resources))
			}
			expectEnvoyTakes(config)
		})
	}
})

func build(input string) *plain.Proxy {
	text, err := os.ReadFile(input)
	Expect(err).NotTo(HaveOccurred())
	s, index := memory.New(api.NewTypes()), policy.NewIndex()
	fixture.Put(s, string(text))
	index.Update(s.Snapshot())
	proxy, _ := index.Build("default", "web")
	return proxy
}

func asJSON(resources map[string]*envoy.Resource) []byte {
	var items [][]byte
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		item, err := protojson.Marshal(resources[name].Payload)
		Expect(err).NotTo(HaveOccurred())
		items = append(items, item)
	}
	return slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]"))
}

func expectGolden(path string, jsonText []byte) {
	GinkgoHelper()
	actual, err := yaml.JSONToYAML(jsonText)
	Expect(err).NotTo(HaveOccurred())
	if os.Getenv("UPDATE_GOLDEN") != "" {
		Expect(os.WriteFile(path, actual, 0o600)).To(Succeed())
	}
	Expect(os.ReadFile(path)).To(MatchYAML(actual))
}

// expectEnvoyTakes makes the resources static, which is the form that Envoy can validate without a server.
func expectEnvoyTakes(config *envoy.Config) {
	GinkgoHelper()
	static := &bootstrapv3.Bootstrap_StaticResources{}
	for _, resource := range config.Clusters {
		cluster := &clusterv3.Cluster{}
		Expect(resource.Payload.UnmarshalTo(cluster)).To(Succeed())
		cluster.ClusterDiscoveryType, cluster.EdsClusterConfig = nil, nil
		static.Clusters = append(static.Clusters, cluster)
	}
	for _, resource := range config.Listeners {
		listener := &listenerv3.Listener{}
		Expect(resource.Payload.UnmarshalTo(listener)).To(Succeed())
		static.Listeners = append(static.Listeners, listener)
		if resource.Needs == "" {
			continue
		}
		filter, manager, routes := listener.GetFilterChains()[0].GetFilters()[0].GetTypedConfig(), &hcmv3.HttpConnectionManager{}, &hcmv3.HttpConnectionManager_RouteConfig{}
		Expect(filter.UnmarshalTo(manager)).To(Succeed())
		routes.RouteConfig = &routev3.RouteConfiguration{}
		Expect(config.Routes[resource.Needs].Payload.UnmarshalTo(routes.RouteConfig)).To(Succeed())
		manager.RouteSpecifier = routes
		Expect(filter.MarshalFrom(manager)).To(Succeed())
	}
	program, err := exec.Command("../../../tools/find-envoy.sh").Output()
	Expect(err).NotTo(HaveOccurred())
	bootstrap := protojson.Format(&bootstrapv3.Bootstrap{StaticResources: static})
	output, err := exec.Command(strings.TrimSpace(string(program)), "--mode", "validate", "--config-yaml", bootstrap).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
}
