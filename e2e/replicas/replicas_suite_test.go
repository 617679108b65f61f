//go:build postgres

// Package replicas_test runs globals and zones as several replicas on real PostgreSQL, and breaks them.
package replicas_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/internal/faultproxy"
	"github.com/kds-mesh/kds/internal/pgserver"
)

var (
	bed    testbed.Testbed
	server *pgserver.Server
)

func TestReplicas(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "replicas")
}

var _ = BeforeSuite(func() {
	bed.Setup()
	var err error
	server, err = pgserver.New()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Close)
})

const noWait = time.Duration(0)

func newDatabase() string {
	GinkgoHelper()
	name, err := server.NewDatabase()
	Expect(err).NotTo(HaveOccurred())
	return name
}

// replica reaches the database through a proxy of its own.
type replica struct {
	*testbed.ControlPlane
	database   string
	toDatabase *faultproxy.Proxy
}

type group []replica

func startGroup(size int, start func(flags ...string) *testbed.ControlPlane) (replicas group) {
	GinkgoHelper()
	database := newDatabase()
	for range size {
		proxy, err := faultproxy.Start(server.Address)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(proxy.Close)
		replicas = append(replicas, replica{start("--store", server.URLThrough(proxy.Address(), database)), database, proxy})
	}
	return replicas
}

func (r replica) cutOff() {
	GinkgoHelper()
	r.toDatabase.Redirect("")
	Eventually(r.Metric).WithArguments("kds_database_up").Should(BeZero())
}

func (r replica) reconnect() {
	GinkgoHelper()
	r.toDatabase.Redirect(server.Address)
	Eventually(r.Metric).WithArguments("kds_database_up").Should(Equal(1.0))
}

func (g group) addresses(scheme string) string {
	var addresses []string
	for _, r := range g {
		addresses = append(addresses, scheme+r.Address)
	}
	return strings.Join(addresses, ",")
}

func (g group) without(left replica) group {
	return slices.DeleteFunc(slices.Clone(g), func(r replica) bool { return r == left })
}

// theOne waits until a metric is set on exactly one replica.
func (g group) theOne(metric string) replica {
	GinkgoHelper()
	var found group
	Eventually(func() int {
		found = slices.DeleteFunc(slices.Clone(g), func(r replica) bool { return r.Metric(metric) == 0 })
		return len(found)
	}).Should(Equal(1), metric)
	return found[0]
}

func (g group) leader() replica { GinkgoHelper(); return g.theOne("kds_replica_leader") }

// awaitLive waits, as `kdsctl wait` does, until a revision is live on every proxy.
func (r replica) awaitLive(revision api.Revision) {
	GinkgoHelper()
	Eventually(func() ([]rest.Proxy, error) {
		return r.Client.ProxiesBehind(context.Background(), revision, 5*time.Second)
	}).Should(BeEmpty())
}

// The mesh is not the default one, which has a policy of retries.
const (
	plainMesh  = "{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*']}"
	mutualMesh = "{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*'], mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}"
	allowAll   = "{type: MeshTrafficPermission, mesh: shop, name: all, spec: {from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}}"
)

// stamp makes each request say which edition of the configuration its proxy has.
func stamp(edition string) string {
	return fmt.Sprintf(`{type: MeshHTTPRoute, mesh: shop, name: stamp, spec: {to: [{targetRef: {kind: MeshService, name: api}, rules: [{matches: [{path: {type: PathPrefix, value: /}}],
		default: {filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-edition, value: %s}]}}]}}]}]}}`, edition)
}
