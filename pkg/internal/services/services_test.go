package services_test

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/services"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func dataplane(name, service string, port int, state string) string {
	return fmt.Sprintf(`{type: Dataplane, name: %s, networking: {address: 10.0.0.1, inbound: [
		{port: %d, state: %s, tags: {kuma.io/service: %s, kuma.io/protocol: http}}]}}`, name, port, state, service)
}

var _ = Describe("the controller", func() {
	var s store.Store
	start := func(grace time.Duration) {
		SetDefaultEventuallyTimeout(30 * time.Second)
		s = memory.New(api.NewTypes())
		fixture.Put(s, "{type: Mesh, name: default, meshServices: {mode: Exclusive}}")
		ctx, stop := context.WithCancel(context.Background())
		stopped := make(chan error)
		go func() { stopped <- services.NewController(s, "east", grace, slog.New(slog.DiscardHandler)).Run(ctx) }()
		DeferCleanup(func() {
			stop()
			Expect(<-stopped).To(Succeed())
		})
	}
	service := func(name string) func() string {
		return func() string {
			r := s.Snapshot().Get(api.Key{Type: api.MeshServiceType, Mesh: "default", Name: name})
			if r == nil {
				return ""
			}
			spec, err := api.MarshalSpec(r.Spec)
			Expect(err).NotTo(HaveOccurred())
			return string(spec)
		}
	}

	It("generates a service per tag, with the ports of all its inbounds", func() {
		start(time.Hour)
		fixture.Put(s, dataplane("a", "web", 81, "NotReady"), dataplane("b", "web", 80, "Ready"), dataplane("c", "not_a_label", 80, "Ready"))
		Eventually(service("web")).Should(Equal(`{"state":"Available","selector":{"dataplaneTags":{"kuma.io/service":"web"}},"ports":[` +
			`{"name":"80","port":80,"targetPort":80,"appProtocol":"http"},{"name":"81","port":81,"targetPort":81,"appProtocol":"http"}],` +
			`"identities":[{"type":"ServiceTag","value":"web"}]}`))
		Expect(service("not_a_label")()).To(BeEmpty())
	})

	It("lets a written service win, writes its state, and generates one again when it is deleted", func() {
		start(time.Hour)
		fixture.Put(s, dataplane("a", "web", 80, "Ready"))
		Eventually(service("web")).ShouldNot(BeEmpty())
		fixture.Put(s, "{type: MeshService, name: web, spec: {selector: {dataplaneRef: {name: a}}, ports: [{port: 443, targetPort: 80}]}}")
		Eventually(service("web")).Should(And(ContainSubstring(`"port":443`), ContainSubstring(`"state":"Available"`)))
		fixture.Delete(s, api.MeshServiceType, "web")
		Eventually(service("web")).Should(ContainSubstring(`"port":80`))
	})

	It("keeps a service while its last proxy may be restarting", func() {
		start(time.Hour)
		fixture.Put(s, dataplane("a", "web", 80, "Ready"))
		Eventually(service("web")).Should(ContainSubstring(`"Available"`))
		fixture.Delete(s, api.DataplaneType, "a")
		Eventually(service("web")).Should(And(ContainSubstring(`"Unavailable"`), ContainSubstring(`"port":80`)))
	})

	DescribeTable("keeps a port for the grace, while other ports go on", func(grace time.Duration, kept OmegaMatcher) {
		start(grace)
		fixture.Put(s, dataplane("a", "web", 80, "Ready"), dataplane("b", "web", 81, "Ready"))
		Eventually(service("web")).Should(ContainSubstring(`"port":81`))
		fixture.Put(s, dataplane("b", "web", 82, "Ready"))
		Eventually(service("web")).Should(And(ContainSubstring(`"port":80`), ContainSubstring(`"port":82`), kept))
	},
		Entry("within it", time.Hour, ContainSubstring(`"port":81`)),
		Entry("after it", time.Millisecond, Not(ContainSubstring(`"port":81`))),
	)

	It("deletes it after the grace, and leaves another zone's alone", func() {
		start(time.Millisecond)
		fixture.Put(s, dataplane("a", "web", 80, "Ready"), `{type: MeshService, name: remote, spec: {state: Available},
			labels: {kuma.io/origin: global, kuma.io/zone: west, kuma.io/managed-by: meshservice-generator}}`)
		Eventually(service("web")).ShouldNot(BeEmpty())
		fixture.Delete(s, api.DataplaneType, "a")
		Eventually(service("web")).Should(BeEmpty())
		Expect(service("remote")()).To(Equal(`{"state":"Available"}`))
	})

	It("follows the mode of the mesh", func() {
		start(time.Hour)
		fixture.Put(s, dataplane("a", "web", 80, "Ready"))
		Eventually(service("web")).ShouldNot(BeEmpty())
		fixture.Put(s, "{type: Mesh, name: default}")
		Eventually(service("web")).Should(BeEmpty())
	})
})
