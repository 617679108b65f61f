//go:build interop

package interop_test

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

const (
	exclusiveMesh = "{type: Mesh, name: default, meshServices: {mode: Exclusive}}"
	securedMesh   = "{type: Mesh, name: secured, networking: {outbound: {passthrough: false}}, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}"
	// The data is "opensesame".
	secret      = "{type: Secret, mesh: default, name: password, data: b3BlbnNlc2FtZQ==}"
	legacyRetry = `{type: Retry, mesh: default, name: old, sources: [{match: {kuma.io/service: "*"}}],
  destinations: [{match: {kuma.io/service: "*"}}], conf: {http: {numRetries: 2}}}`
)

func timeout(name string, origin api.Origin, idle string) string {
	return fmt.Sprintf(`{type: MeshTimeout, mesh: default, name: %s, labels: {kuma.io/origin: %s},
  spec: {targetRef: {kind: Mesh}, to: [{targetRef: {kind: Mesh}, default: {idleTimeout: %s}}]}}`, name, origin, idle)
}

func service(name string, port int) string {
	return fmt.Sprintf(`{type: MeshService, mesh: default, name: %s, labels: {kuma.io/origin: zone},
  spec: {selector: {dataplaneTags: {app: %[1]s}}, ports: [{port: %d, targetPort: 8080, appProtocol: http}]}}`, name, port)
}

// dataplane names ports of the testbed, because a zone may dial them.
func dataplane(name string) string {
	return fmt.Sprintf(`{type: Dataplane, mesh: default, name: %s, networking: {address: 127.0.0.1, admin: {port: %d},
  inbound: [{port: %d, servicePort: %d, tags: {kuma.io/service: %[1]s}}]}}`, name, bed.Port(), bed.Port(), bed.Port())
}

// find returns a function, for Eventually, that gives the resource of a display name, or nil.
func find(plane *testbed.ControlPlane, typ api.Type, name string) func() *api.Resource {
	return func() *api.Resource {
		all := plane.List(typ)
		if i := slices.IndexFunc(all, func(r *api.Resource) bool { return r.DisplayName() == name }); i >= 0 {
			return all[i]
		}
		return nil
	}
}

// specOf is like find, and gives the spec as JSON, or "".
func specOf(plane *testbed.ControlPlane, typ api.Type, name string) func() string {
	return func() string { return specText(find(plane, typ, name)()) }
}

func specText(r *api.Resource) string {
	if r == nil {
		return ""
	}
	text, err := api.MarshalSpec(r.Spec)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

func remove(plane *testbed.ControlPlane, typ api.Type, name string) {
	GinkgoHelper()
	Expect(plane.Client.Delete(context.Background(), api.Key{Type: typ, Mesh: "default", Name: name})).Error().NotTo(HaveOccurred())
}

// contents maps each resource of some types to what stamp says of it.
func contents(plane *testbed.ControlPlane, stamp func(*api.Resource) string, types ...api.Type) map[string]string {
	all := map[string]string{}
	for _, typ := range types {
		for _, r := range plane.List(typ) {
			all[r.String()] = stamp(r)
		}
	}
	return all
}

func modified(r *api.Resource) string { return r.Modified.String() }

// everyday are the types that the specs and Kuma's defaults write.
func everyday() []api.Type {
	return []api.Type{
		api.MeshType, api.SecretType, api.DataplaneType, api.MeshServiceType,
		api.MeshTimeoutType, api.MeshRetryType, api.MeshCircuitBreakerType,
	}
}

func linkOf(plane *testbed.ControlPlane, zone string) func() rest.Link {
	return func() rest.Link { return plane.Link(zone) }
}

func awaitState(plane *testbed.ControlPlane, zone string, state rest.State) {
	GinkgoHelper()
	Eventually(linkOf(plane, zone)).Should(HaveField("State", state))
}

// ourZone starts a kds zone on a plaintext link, and waits until it is synced.
func ourZone(name, globalURL string) *testbed.ControlPlane {
	GinkgoHelper()
	// Specs cut the link in quick succession, which would take the default wait up to a minute.
	zone := bed.Zone(name, "--insecure", "--global", globalURL, "--reconnect-backoff", "200ms", "--max-backoff", "1s")
	awaitState(zone, name, rest.Synced)
	return zone
}

func plaintext(global *testbed.ControlPlane) string { return "grpc://" + global.Address }
