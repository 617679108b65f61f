package mirror

import (
	"context"
	"os"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

func TestMirror(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "mirror")
}

// recorder is a stream that keeps what is sent on it.
type recorder struct {
	discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
	requests []*discoveryv3.DeltaDiscoveryRequest
}

func (r *recorder) Send(request *discoveryv3.DeltaDiscoveryRequest) error {
	r.requests = append(r.requests, request)
	return nil
}

var _ = Describe("the files", func() {
	var (
		e      *exchange
		zone   *recorder
		folder envoy.Folder
	)
	const name = "../up"
	endpoints := envoy.Reference{Type: envoyproto.Endpoints, Name: name}
	BeforeEach(func() {
		zone, folder = &recorder{}, envoy.Folder(GinkgoT().TempDir())
		// An Envoy that takes every file, and reads none that nothing names.
		stats := func(context.Context, string) (string, error) {
			return `cluster_manager.cds.version_text: "` + e.files.versions[cds] + "\"\n", nil
		}
		e = &exchange{stream: zone, files: newFiles(folder), reader: &Envoy{Page: stats, Log: &Log{}}, subscribed: map[envoy.Reference]bool{}}
	})
	respond := func(t envoy.Type, message proto.Message, removed ...string) {
		GinkgoHelper()
		response := &discoveryv3.DeltaDiscoveryResponse{TypeUrl: t.URL(), Nonce: t.String(), RemovedResources: removed}
		if message != nil {
			payload, err := anypb.New(message)
			Expect(err).NotTo(HaveOccurred())
			response.Resources = []*discoveryv3.Resource{{Name: name, Version: "1", Resource: payload}}
		}
		zone.requests = nil
		e.take(response)
		Expect(e.advance(context.Background())).Error().NotTo(HaveOccurred())
	}
	cluster := func() proto.Message {
		return &clusterv3.Cluster{Name: name, EdsClusterConfig: &clusterv3.Cluster_EdsClusterConfig{EdsConfig: envoy.Delta.Source(endpoints)}}
	}

	It("of a cluster come after its endpoints, which go once nothing reads them", func() {
		respond(cds, cluster())
		Expect(zone.requests).To(ConsistOf(HaveField("ResourceNamesSubscribe", ConsistOf(name))))
		Expect(os.ReadDir(string(folder))).To(BeEmpty())

		respond(envoyproto.Endpoints, &endpointv3.ClusterLoadAssignment{ClusterName: name})
		Expect(zone.requests).To(ConsistOf(HaveField("ResponseNonce", "CDS"), HaveField("ResponseNonce", "EDS")))
		Expect(os.ReadDir(string(folder))).To(HaveLen(2))
		Expect(os.ReadFile(folder.Path(envoy.Reference{Type: cds}))).To(ContainSubstring(folder.Path(endpoints)))

		respond(cds, nil, name)
		Expect(zone.requests).To(ContainElement(HaveField("ResourceNamesUnsubscribe", ConsistOf(name))))
		Expect(folder.Path(endpoints)).NotTo(BeAnExistingFile())
	})

	It("are refused if Envoy could not watch them all", func() {
		e.files.limit = 0
		respond(cds, cluster())
		Expect(zone.requests).To(ConsistOf(HaveField("ErrorDetail.Message", ContainSubstring("raise fs.inotify.max_user_instances"))))
		Expect(os.ReadDir(string(folder))).To(BeEmpty())
	})
})
