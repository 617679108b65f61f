package wire_test

import (
	"encoding/json"
	"os"
	"path/filepath"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
)

type (
	request  = discoveryv3.DeltaDiscoveryRequest
	response = discoveryv3.DeltaDiscoveryResponse
	item     = discoveryv3.Resource
)

func testdata(name string) []byte {
	GinkgoHelper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	Expect(err).NotTo(HaveOccurred())
	return content
}

func observedRequest(name string) *request {
	GinkgoHelper()
	message := &request{}
	Expect(proto.Unmarshal(testdata(name+".binpb"), message)).To(Succeed())
	return message
}

func observedItem(sender api.Origin, typ api.Type) *item {
	GinkgoHelper()
	message := &item{}
	Expect(proto.Unmarshal(testdata(string(sender)+"-"+string(typ)+".binpb"), message)).To(Succeed())
	return message
}

// expectLikeObserved compares an item of kds with Kuma's for the same resource.
func expectLikeObserved(ours, theirs *item) {
	GinkgoHelper()
	Expect(ours.GetResource().GetTypeUrl()).To(Equal(theirs.GetResource().GetTypeUrl()))
	Expect(ours.GetVersion()).To(MatchRegexp(`^[0-9a-f]{64}$`))
	var got, want kdspb.KumaResource
	Expect(ours.GetResource().UnmarshalTo(&got)).To(Succeed())
	Expect(theirs.GetResource().UnmarshalTo(&want)).To(Succeed())
	// Kuma leaves the display name off what it does not rename, which means the same.
	if got.GetMeta().GetLabels()[api.DisplayNameLabel] == got.GetMeta().GetName() {
		delete(got.GetMeta().GetLabels(), api.DisplayNameLabel)
	}
	// No Envoy runs here, and Kuma keeps no such mark.
	if got.GetMeta().GetLabels()[api.PresenceLabel] == api.PresenceStarting {
		delete(got.GetMeta().GetLabels(), api.PresenceLabel)
	}
	Expect(proto.Equal(got.GetMeta(), want.GetMeta())).To(BeTrue(), "%v is not %v", got.GetMeta(), want.GetMeta())
	Expect(got.GetSpec().GetTypeUrl()).To(Equal(want.GetSpec().GetTypeUrl()))
	if want.GetSpec().GetTypeUrl() == "" {
		Expect(got.GetSpec().GetValue()).To(MatchJSON(want.GetSpec().GetValue()))
		return
	}
	// Kuma writes a map's entries in any order, so its bytes are put in order first.
	spec, err := want.GetSpec().UnmarshalNew()
	Expect(err).NotTo(HaveOccurred())
	Expect(proto.MarshalOptions{Deterministic: true}.Marshal(spec)).To(Equal(got.GetSpec().GetValue()))
}

type subscriberStream interface {
	Send(*request) error
	Recv() (*response, error)
}

// fetch subscribes to a type as Kuma does, and returns the item of a name, and the response, not yet answered, that held it.
func fetch(stream subscriberStream, subscription *request, typ api.Type, name string) (*item, *response) {
	GinkgoHelper()
	subscription.TypeUrl = string(typ)
	Expect(stream.Send(subscription)).To(Succeed())
	message, err := stream.Recv()
	Expect(err).NotTo(HaveOccurred())
	Expect(message.GetTypeUrl()).To(Equal(string(typ)))
	var found *item
	Expect(message.GetResources()).To(ContainElement(HaveField("Name", name), &found))
	return found, message
}

type publisherStream interface {
	Send(*response) error
	Recv() (*request, error)
}

// publish answers each subscription as Kuma does, with the observed item if the type is among types, until all those are ACKed.
func publish(stream publisherStream, sender api.Origin, types ...api.Type) {
	GinkgoHelper()
	unacknowledged := map[string]bool{}
	for _, typ := range types {
		unacknowledged[string(typ)] = true
	}
	for len(unacknowledged) > 0 {
		message, err := stream.Recv()
		Expect(err).NotTo(HaveOccurred())
		if message.GetResponseNonce() != "" {
			Expect(message.GetErrorDetail()).To(BeNil())
			delete(unacknowledged, message.GetTypeUrl())
			continue
		}
		Expect(message.GetResourceNamesSubscribe()).To(ConsistOf("*"))
		// Kuma reads these from every subscription.
		Expect(message.GetNode().GetMetadata().GetFields()).To(And(HaveKey("version"), HaveKey("features"), HaveKey("control-plane-id")))
		// A Kuma global looks up store.type in the config before an admin query, and panics if there is no store.
		var config struct{ Store map[string]string }
		Expect(json.Unmarshal([]byte(message.GetNode().GetMetadata().GetFields()["config"].GetStringValue()), &config)).To(Succeed())
		Expect(config.Store).NotTo(BeNil())
		answer := &response{TypeUrl: message.GetTypeUrl(), Nonce: message.GetTypeUrl()}
		if unacknowledged[message.GetTypeUrl()] {
			answer.Resources = []*item{observedItem(sender, api.Type(message.GetTypeUrl()))}
		}
		Expect(stream.Send(answer)).To(Succeed())
	}
}
