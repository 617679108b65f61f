package presence_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/presence"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestPresence(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "presence")
}

func dataplane(name, labels string, ports ...int) string {
	var inbounds []string
	for _, port := range ports {
		inbounds = append(inbounds, fmt.Sprintf("{port: %d, servicePort: 9000, tags: {kuma.io/service: api}}", port))
	}
	return fmt.Sprintf("{type: Dataplane, name: %s, labels: {%s}, networking: {address: 10.0.0.1, inbound: [%s]}}", name, labels, strings.Join(inbounds, ", "))
}

func key(name string) api.Key {
	return api.Key{Type: api.DataplaneType, Mesh: api.DefaultMesh, Name: name}
}

var _ = Describe("the marks on a proxy", func() {
	const grace = 20 * time.Millisecond
	var (
		s          store.Store
		writer     *writes.Writer
		controller *presence.Controller
	)
	apply := func(document string) store.Outcome {
		GinkgoHelper()
		_, results, err := writer.Apply(context.Background(), fixture.Parse(document), writes.Options{})
		Expect(err).NotTo(HaveOccurred())
		return results[0].Outcome
	}
	marksOf := func(name string) func() string {
		return func() (marks string) {
			for label, value := range s.Snapshot().Get(key(name)).Labels {
				if label == api.PresenceLabel {
					marks += value
				} else if port, ok := strings.CutPrefix(label, api.StartingPortLabelPrefix); ok {
					marks += port
				}
			}
			return marks
		}
	}
	BeforeEach(func() {
		SetDefaultEventuallyTimeout(10 * time.Second)
		s = memory.New(api.NewTypes())
		fixture.Put(s, "{type: Mesh, name: default}")
		writer, controller = &writes.Writer{Store: s, Zone: "east"}, presence.NewController(s, grace, slog.New(slog.DiscardHandler))
		ctx, stop := context.WithCancel(context.Background())
		stopped := make(chan error)
		go func() { stopped <- controller.Run(ctx) }()
		DeferCleanup(func() { stop(); Expect(<-stopped).To(Succeed()) })
		apply(dataplane("a", "", 80))
	})

	It("hold back a new proxy, and then a new inbound, until it listens", func() {
		Expect(marksOf("a")()).To(Equal("starting"))
		Expect(apply(dataplane("a", "", 80))).To(Equal(store.Unchanged))
		controller.Connected(key("a"), "1", map[string]bool{"10.0.0.1:80": true})
		Eventually(marksOf("a")).Should(BeEmpty())
		Expect(apply(dataplane("a", "kds/presence: starting", 80))).To(Equal(store.Unchanged))

		apply(dataplane("a", "", 80, 81))
		Consistently(marksOf("a")).Should(Equal("81"))
		controller.Connected(key("a"), "1", map[string]bool{"10.0.0.1:80": true, "10.0.0.1:81": true})
		Eventually(marksOf("a")).Should(BeEmpty())
	})

	It("say lost only once the last stream is gone, and not of a proxy that is assumed", func() {
		apply(dataplane("elsewhere", "kds/presence: assumed", 80))
		for _, name := range []string{"a", "elsewhere", "other"} {
			controller.Connected(key(name), "1", map[string]bool{"10.0.0.1:80": true})
		}
		controller.Connected(key("a"), "2", nil)
		Eventually(marksOf("a")).Should(BeEmpty())
		controller.Disconnected(key("elsewhere"), "1")
		controller.Disconnected(key("a"), "1")
		Consistently(marksOf("a"), 5*grace).Should(BeEmpty())
		controller.Disconnected(key("a"), "2")
		Eventually(marksOf("a")).Should(Equal("lost"))
		Expect(apply(dataplane("a", "", 80))).To(Equal(store.Unchanged))
		Expect(marksOf("elsewhere")()).To(Equal("assumed"))
	})

	It("blame no proxy for a silence of all", func() {
		controller.Connected(key("a"), "1", map[string]bool{"10.0.0.1:80": true})
		Eventually(marksOf("a")).Should(BeEmpty())
		controller.Disconnected(key("a"), "1")
		Consistently(marksOf("a"), 5*grace).Should(BeEmpty())
		controller.Connected(key("other"), "1", nil)
		Consistently(marksOf("a"), 5*grace).Should(BeEmpty())
	})
})
