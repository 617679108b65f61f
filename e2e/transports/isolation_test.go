package transports_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

const secretURL = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret"

// client speaks xDS as a proxy would.
type client struct {
	zone  *testbed.ControlPlane
	tls   *tls.Config
	token string
	node  *corev3.Node
}

// secrets asks for some by name. It returns the text of the first answer, and what waits for the stream to end.
func (c client) secrets(ctx context.Context, transport string, names ...string) (answer string, end func() error, err error) {
	if transport == "rest" {
		for _, name := range names {
			part, err := c.poll(ctx, name)
			if err != nil {
				return "", nil, err
			}
			answer += part
		}
		return answer, func() error { _, err := c.poll(ctx, names[0]); return err }, nil
	}
	var request, response proto.Message = &discoveryv3.DiscoveryRequest{Node: c.node, TypeUrl: secretURL, ResourceNames: names}, &discoveryv3.DiscoveryResponse{}
	if strings.HasSuffix(transport, "delta") {
		request, response = &discoveryv3.DeltaDiscoveryRequest{Node: c.node, TypeUrl: secretURL, ResourceNamesSubscribe: names}, &discoveryv3.DeltaDiscoveryResponse{}
	}
	conn, err := grpc.NewClient("passthrough:///"+c.zone.Address, grpc.WithTransportCredentials(credentials.NewTLS(c.tls)))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(conn.Close)
	stream, err := conn.NewStream(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.token), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, map[string]string{
		"delta":      discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResources_FullMethodName,
		"sotw":       discoveryv3.AggregatedDiscoveryService_StreamAggregatedResources_FullMethodName,
		"grpc":       "/envoy.service.secret.v3.SecretDiscoveryService/StreamSecrets",
		"grpc-delta": "/envoy.service.secret.v3.SecretDiscoveryService/DeltaSecrets",
	}[transport])
	Expect(err).NotTo(HaveOccurred())
	Expect(stream.SendMsg(request)).To(Succeed())
	err = stream.RecvMsg(response)
	wire, _ := proto.Marshal(response)
	return string(wire), func() error { return stream.RecvMsg(response) }, err
}

func (c client) poll(ctx context.Context, name string) (string, error) {
	body, err := protojson.Marshal(&discoveryv3.DiscoveryRequest{Node: c.node, ResourceNames: []string{name}})
	Expect(err).NotTo(HaveOccurred())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+c.zone.Address+"/v3/discovery:secrets", bytes.NewReader(body))
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set("Authorization", "Bearer "+c.token)
	// For a name that the proxy has, an answer takes less than the wait that this asks for.
	request.Header.Set("X-Envoy-Expected-Rq-Timeout-Ms", "40000")
	if !strings.HasPrefix(name, strings.TrimPrefix(c.node.GetId(), "default.")) {
		request.Header.Del("X-Envoy-Expected-Rq-Timeout-Ms")
	}
	response, err := (&http.Transport{TLSClientConfig: c.tls, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		return "", errors.New(response.Status + ": " + string(text))
	}
	return string(text), err
}

var _ = Describe("one proxy", Ordered, ContinueOnFailure, func() {
	var zone *testbed.ControlPlane
	as := func(name string) client {
		roots := x509.NewCertPool()
		Expect(roots.AppendCertsFromPEM([]byte(zone.Kdsctl("ca").OK()))).To(BeTrue())
		token := zone.Kdsctl("token", "create", "proxy", name).OK()
		return client{zone, &tls.Config{RootCAs: roots}, strings.TrimSpace(token), &corev3.Node{Id: "default." + name}}
	}
	BeforeAll(func() {
		zone = bed.Zone("east")
		for _, name := range []string{"ann", "bob"} {
			zone.Apply(caller(name, bed.Port(), name+"s-service"), fmt.Sprintf(`{type: EnvoyConfig, name: %s, spec: {targetRef: {kind: Dataplane, name: %[1]s},
				secrets: [{name: %[1]s-key, generic_secret: {secret: {inline_string: known-to-%[1]s}}}]}}`, name))
		}
	})

	for _, transport := range []string{"delta", "sotw", "grpc", "grpc-delta", "rest"} {
		It("gets nothing of another's over "+transport, func(ctx SpecContext) {
			By("asking for the other's key by name, while the other has it")
			ann, bob := as("ann"), as("bob")
			anns, _, err := ann.secrets(ctx, transport, "ann-key")
			Expect(anns, err).To(ContainSubstring("known-to-ann"))
			bobs, end, err := bob.secrets(ctx, transport, "bob-key", "ann-key")
			Expect(bobs, err).To(And(ContainSubstring("known-to-bob"), Not(ContainSubstring("known-to-ann"))))

			By("claiming to be the other in its metadata")
			bob.node.Metadata, err = structpb.NewStruct(map[string]any{"dataplane.mesh": "default", "dataplane.name": "ann"})
			Expect(err).NotTo(HaveOccurred())
			_, _, err = bob.secrets(ctx, transport, "ann-key")
			Expect(err).To(MatchError(ContainSubstring("is for dataplane/bob, not dataplane/ann")))

			By("going on after its token is revoked")
			for _, id := range tokensOf(zone, "bob")() {
				zone.Kdsctl("token", "revoke", id).OK()
			}
			Expect(end()).To(MatchError(ContainSubstring("the token is revoked")))
		}, SpecTimeout(time.Minute))
	}

	It("gets none of another's files", func() {
		dir, token := GinkgoT().TempDir(), testbed.File("token", as("bob").token)
		copyOf := func(name string) testbed.Result {
			return zone.Kdsctl("proxy", "bootstrap", name, "--transport", "file", "--dir", dir, "--proxy-token-file", token)
		}
		Expect(copyOf("ann")).To(And(HaveField("Code", 2), HaveField("Stderr", ContainSubstring("is for dataplane/bob, not dataplane/ann"))))
		Expect(os.ReadDir(dir)).To(BeEmpty())
		copyOf("bob").OK()
		Expect(os.ReadFile(filepath.Join(dir, "cds.json"))).To(And(ContainSubstring("bobs-service"), Not(ContainSubstring("anns-service"))))
	})

	It("gets nothing in plaintext", func() {
		Expect(http.Post("http://"+zone.Address+"/v3/discovery:clusters", "application/json", strings.NewReader("{}"))).Error().To(HaveOccurred())
		Eventually(zone.Log).Should(ContainSubstring("the port takes only TLS"))
	})

	It("is told what is wrong with a poll", func() {
		polls := &http.Client{Transport: &http.Transport{TLSClientConfig: as("bob").tls, DisableKeepAlives: true}}
		for body, reason := range map[string]string{
			"<poll/>": "must be a DiscoveryRequest", `{"resource_names": ["a", "b"]}`: "one name in resource_names",
			`{"type_url": "other"}`: "SDS serves only", `{"resource_names": ["a"]}`: "node.id must be", strings.Repeat(" ", 1<<20+1): "at most 1 MiB",
		} {
			Expect(polls.Post("https://"+zone.Address+"/v3/discovery:secrets", "application/json", strings.NewReader(body))).To(
				And(Not(HaveHTTPStatus(http.StatusOK)), HaveHTTPBody(ContainSubstring(reason))))
		}
	})
})
