package offers_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/offers"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestOffers(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "offers")
}

// proxies acknowledge when a spec says so.
type proxies struct {
	mu      sync.Mutex
	through map[string]api.Revision
	changed broadcast.Signal
}

func (p *proxies) Changed() <-chan struct{} { return p.changed.Next() }

func (p *proxies) Acknowledged(key api.Key) api.Revision {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.through[key.Name]
}

func instance(name, tags string) string {
	return fmt.Sprintf(`{type: Dataplane, name: %s, networking: {address: 10.0.0.1, inbound: [{port: 80, tags: {kuma.io/service: api, %s}}]}}`, name, tags)
}

var _ = Describe("Controller", func() {
	var (
		s          store.Store
		envoys     *proxies
		controller *offers.Controller
	)
	// settle returns once the controller has nothing more to write.
	settle := func() api.Revision {
		GinkgoHelper()
		for {
			revision := s.Snapshot().Cursor().Revision
			Expect(progress.Controllers{&controller.Progress}.Await(context.Background(), revision)).Error().NotTo(HaveOccurred())
			if s.Snapshot().Cursor().Revision == revision {
				return revision
			}
		}
	}
	acknowledge := func(name string) {
		revision := settle()
		envoys.mu.Lock()
		envoys.through[name] = revision
		envoys.mu.Unlock()
		envoys.changed.Notify()
	}
	ingress := func(name string) func() *meshpb.ZoneIngress {
		return func() *meshpb.ZoneIngress {
			return s.Snapshot().Get(api.Key{Type: api.ZoneIngressType, Name: name}).Spec.(*meshpb.ZoneIngress)
		}
	}
	lists := func(instances int, tags OmegaMatcher) OmegaMatcher {
		return HaveField("AvailableServices", ConsistOf(And(HaveField("Instances", BeEquivalentTo(instances)), HaveField("Tags", tags))))
	}

	BeforeEach(func() {
		s, envoys = memory.New(api.NewTypes()), &proxies{through: map[string]api.Revision{}}
		fixture.Put(s, `{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}`, instance("first", "version: v1"),
			`{type: ZoneIngress, name: quick, networking: {address: 10.0.0.8, port: 1}}`, `{type: ZoneIngress, name: stuck, networking: {address: 10.0.0.9, port: 1}}`)
		controller = offers.NewController(s, envoys, time.Hour, slog.New(slog.DiscardHandler))
		ctx, cancel := context.WithCancel(context.Background())
		DeferCleanup(cancel)
		go func(c *offers.Controller) { _ = c.Run(ctx) }(controller)
		acknowledge("quick")
		Eventually(ingress("quick")).Should(lists(1, HaveKeyWithValue("version", "v1")))
	})

	It("publishes on each ingress what that one has acknowledged", func() {
		Expect(ingress("quick")().GetServerNames().GetServed()).To(Equal([]string{"api{mesh=default,version=v1}", "api{mesh=default}"}))
		Expect(ingress("stuck")()).To(And(HaveField("AvailableServices", BeEmpty()), HaveField("ServerNames.Served", BeEmpty()), HaveField("ServerNames.Coming", HaveLen(2))))
	})

	It("counts another instance at once, and writes nothing for a change that alters no offer", func() {
		fixture.Put(s, instance("second", "version: v1"))
		before := settle()
		Expect(ingress("quick")()).To(lists(2, HaveKey("version")))
		fixture.Put(s, strings.Replace(instance("second", "version: v1"), "10.0.0.1", "10.0.0.2", 1))
		Expect(settle()).To(Equal(before + 1))
	})

	It("says that it has acted on a number of instances only once a long list, which rests between such changes, has it", func() {
		var others []string
		for i := range 300 {
			others = append(others, strings.Replace(instance(fmt.Sprint("other", i), ""), ": api", fmt.Sprint(": other", i), 1))
		}
		fixture.Put(s, others...)
		acknowledge("quick")
		Eventually(ingress("quick")).Should(HaveField("AvailableServices", HaveLen(301)))
		for count := 2; count < 5; count++ {
			fixture.Put(s, instance(fmt.Sprint("more", count), "version: v1"))
			settle()
			Expect(ingress("quick")().GetAvailableServices()[0].GetInstances()).To(BeEquivalentTo(count))
		}
	})

	It("keeps an instance in its service while its new subset is on its way", func() {
		fixture.Put(s, instance("first", "version: v2"))
		settle()
		Expect(ingress("quick")()).To(And(lists(1, Not(HaveKey("version"))), HaveField("ServerNames.Leaving", ConsistOf("api{mesh=default,version=v1}"))))
		acknowledge("quick")
		Eventually(ingress("quick")).Should(lists(1, HaveKeyWithValue("version", "v2")))
	})

	It("serves a subset of three tags only when a route names it", func() {
		const name = "api{a=1,b=2,c=3,mesh=default}"
		fixture.Put(s, instance("first", "a: '1', b: '2', c: '3'"))
		settle()
		Expect(ingress("quick")().GetServerNames().GetComing()).To(And(ContainElement("api{a=1,c=3,mesh=default}"), Not(ContainElement(name))))
		fixture.Put(s, `{type: MeshTCPRoute, name: narrow, spec: {to: [{targetRef: {kind: MeshService, name: api},
			rules: [{default: {backendRefs: [{kind: MeshServiceSubset, name: api, tags: {a: '1', b: '2', c: '3'}}]}}]}]}}`)
		settle()
		Expect(ingress("quick")().GetServerNames().GetComing()).To(ContainElement(name))
	})
})
