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
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"github.com/goccy/go-yaml"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/envoyproto"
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
			expectSameAsWhole(config, proxy)
			again, err := encoder.Config(build(input))
			Expect(err).NotTo(HaveOccurred())
			for name, listener := range config[envoyproto.Listener] {
				Expect(again[envoyproto.Listener][name]).To(BeIdenticalTo(listener), "equal inputs share their bytes")
			}

			model, err := json.Marshal(proxy)
			Expect(err).NotTo(HaveOccurred())
			expectGolden(filepath.Join(dir, "plain.yaml"), model)
			for name, t := range map[string]envoy.Type{"clusters": envoyproto.Cluster, "listeners": envoyproto.Listener, "routes": envoyproto.Route, "extensions": envoyproto.Extension} {
				expectGolden(filepath.Join(dir, name+".yaml"), asJSON(config[t]))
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
	proxy, _ := index.Build(api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"})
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
	static := &bootstrapv3.Bootstrap_StaticResources{Clusters: []*clusterv3.Cluster{{Name: envoy.AdminCluster}}}
	for _, resource := range config[envoyproto.Cluster] {
		static.Clusters = append(static.Clusters, inlined(config, resource).(*clusterv3.Cluster))
	}
	for _, resource := range config[envoyproto.Listener] {
		static.Listeners = append(static.Listeners, inlined(config, resource).(*listenerv3.Listener))
	}
	for _, resource := range config[envoyproto.Secret] {
		static.Secrets = append(static.Secrets, inlined(config, resource).(*tlsv3.Secret))
	}
	program, err := exec.Command("../../../tools/find-envoy.sh").Output()
	Expect(err).NotTo(HaveOccurred())
	bootstrap := protojson.Format(&bootstrapv3.Bootstrap{Node: &corev3.Node{Id: "web", Cluster: "default"}, StaticResources: static})
	path := filepath.Join(GinkgoT().TempDir(), "envoy.json")
	Expect(os.WriteFile(path, []byte(bootstrap), 0o600)).To(Succeed())
	output, err := exec.Command(strings.TrimSpace(string(program)), "--mode", "validate", "--log-level", "error", "-c", path).CombinedOutput()
	Expect(err == nil).To(BeTrueBecause("Envoy takes it, but it says %v: %.2000s", err, output))
}

// inlined returns a resource with the routes and filters that it would subscribe to put in place.
func inlined(config *envoy.Config, resource *envoy.Resource) proto.Message {
	GinkgoHelper()
	message, err := resource.Payload.UnmarshalNew()
	Expect(err).NotTo(HaveOccurred())
	filter := func(name string) *anypb.Any {
		return inlined(config, config[envoyproto.Extension][name]).(*corev3.TypedExtensionConfig).GetTypedConfig()
	}
	envoyproto.Visit(message, func(part proto.Message) bool {
		_, source := envoyproto.Subscription(part)
		switch m := part.(type) {
		case *hcmv3.HttpConnectionManager:
			routes := inlined(config, config[envoyproto.Route][m.GetRds().GetRouteConfigName()])
			m.RouteSpecifier = &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: routes.(*routev3.RouteConfiguration)}
		case *tlsv3.SdsSecretConfig:
			m.SdsConfig = nil
		case *clusterv3.Cluster:
			if source != nil {
				m.ClusterDiscoveryType, m.EdsClusterConfig = nil, nil
			}
		case *listenerv3.Filter:
			if source != nil {
				m.ConfigType = &listenerv3.Filter_TypedConfig{TypedConfig: filter(m.GetName())}
			}
		case *listenerv3.ListenerFilter:
			if source != nil {
				m.ConfigType = &listenerv3.ListenerFilter_TypedConfig{TypedConfig: filter(m.GetName())}
			}
		}
		return true
	})
	return message
}
