package envoy_test

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// withoutEffect says, by file, why a valid policy changes no proxy, beyond the reasons in whyInert.
func withoutEffect() map[string]string {
	reasons := map[string]string{}
	add := func(reason, page string, numbers ...int) {
		for _, number := range numbers {
			reasons[page+"-"+strconv.Itoa(number)] = reason
		}
	}
	add("proxies push no metrics", "MeshMetric/policies-introduction-new", 1)
	add("proxies push no metrics", "MeshMetric/resources-meshopentelemetrybackend", 1, 2, 3)
	add("proxies have no certificate for ProvidedTLS", "MeshMetric/policies-meshmetric", 9, 10)
	add("it patches what only a transparent proxy has", "MeshProxyPatch/networking-non-mesh-traffic", 1, 2, 3, 4)
	add("it lists every operation for one listener, a filter after the last among them, which no Envoy would take",
		"MeshProxyPatch/policies-meshproxypatch", 3, 4, 5, 6)
	return reasons
}

var _ = Describe("each valid policy in KDS_CORPUS", func() {
	files, _ := filepath.Glob(filepath.Join(os.Getenv("KDS_CORPUS"), "*", "*.yaml"))
	if os.Getenv("KDS_CORPUS") == "" {
		It("is tried", func() { Skip("KDS_CORPUS is not set") })
		return
	}
	var policies int
	It("is tried", func() { Expect(policies).To(BeNumerically(">", 100)) })
	for _, file := range files {
		reader := manifest.NewReader(api.NewTypes(), manifest.Options{})
		if reader.ReadPath(file) != nil || reader.ErrorCount() > 0 {
			continue // package manifest checks which these are
		}
		policy, name := reader.Documents()[0].Resource, filepath.Base(filepath.Dir(file))+"/"+strings.TrimSuffix(filepath.Base(file), ".yaml")
		if _, ok := policy.Spec.(api.Policy); !ok {
			continue
		}
		policies++
		It(name+" selects a proxy and changes it, and real Envoy takes the result", func(ctx context.Context) {
			w := worldFor(policy)
			_, before := w.build(ctx)
			w.add(policy)
			isSelected, after := w.build(ctx)
			expectEnvoyTakes(w.withIdentities(keptHome(after)))
			if reason := cmp.Or(whyInert(policy), withoutEffect()[name]); reason != "" {
				AddReportEntry("no effect", reason, ReportEntryVisibilityFailureOrVerbose)
				Expect(versionsOf(after)).To(Equal(versionsOf(before)), "it has an effect after all")
				return
			}
			Expect(isSelected).To(BeTrue(), "it selects the proxy")
			Expect(maps.Equal(versionsOf(after), versionsOf(before))).To(BeFalse(), "it changes the proxy")
		})
	}
})

func whyInert(policy *api.Resource) string {
	target := policy.Spec.(api.Policy).Target().OrMesh()
	switch d := api.NewTypes().Get(policy.Type); {
	case d.Inert != "":
		return "zones do not apply the type"
	case target.Kind == api.KindMeshGateway:
		return "zones serve no built-in gateway"
	case policy.Labels[api.EffectLabel] == "shadow":
		return "it is a shadow"
	default:
		return ""
	}
}

func versionsOf(config *envoy.Config) map[envoy.Reference]string {
	versions := map[envoy.Reference]string{}
	for reference, resource := range config.All() {
		versions[reference] = resource.Version
	}
	return versions
}

// keptHome points hosts at loopback and files into a temporary folder, since even a validating Envoy opens them.
func keptHome(config *envoy.Config) *envoy.Config {
	GinkgoHelper()
	home, dir, files := envoy.NewConfig(), GinkgoT().TempDir(), 0
	for reference, resource := range config.All() {
		payload := proto.Clone(resource.Payload).(*anypb.Any)
		envoyproto.Visit(payload, func(part proto.Message) bool {
			if address, ok := part.(*corev3.SocketAddress); ok {
				address.Address = "127.0.0.1"
			}
			message := part.ProtoReflect()
			field := message.Descriptor().Fields().ByName("event_log_path")
			if message.Descriptor().Name() == "FileAccessLog" {
				field = message.Descriptor().Fields().ByName("path")
			}
			if field != nil && message.Has(field) {
				files++
				message.Set(field, protoreflect.ValueOfString(filepath.Join(dir, strconv.Itoa(files))))
			}
			return true
		})
		home.Set(reference, &envoy.Resource{Name: resource.Name, Payload: payload})
	}
	return home
}
