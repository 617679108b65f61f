package xds

import (
	"context"
	"errors"
	"log/slog"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = Describe("what a zone remembers of a proxy", func() {
	const brokenPatch = `{type: MeshProxyPatch, name: broken, spec: {default: {appendModifications: [
		{cluster: {operation: Patch, jsonPatches: [{op: add, path: /connectTimeout, value: soon}]}}]}}}`
	var (
		s      store.Store
		server *Server
		key    = api.Key{Type: api.DataplaneType, Mesh: "default", Name: "one"}
		log    = slog.New(slog.DiscardHandler)
	)
	dataplane := func(service, labels string) string {
		return "{type: Dataplane, name: one, labels: {" + labels + "}, networking: {address: 10.0.0.1, inbound: [{port: 80, servicePort: 81, tags: {kuma.io/service: " + service + "}}]}}"
	}
	connect := func() *stream {
		GinkgoHelper()
		connected := &stream{server: server, key: key, log: log, transport: &delta{}}
		server.attach(connected)
		connected.resume()
		Expect(connected.refresh()).To(Succeed())
		return connected
	}
	BeforeEach(func() {
		s = memory.New(api.NewTypes())
		fixture.Put(s, "{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}", dataplane("vault", ""))
		server = NewServer(Config{Store: s, Logger: log})
	})

	DescribeTable("is the fallback of that workload alone, after a restart of the zone too",
		func(ctx SpecContext, deleted bool, successor string, inherits bool) {
			first := connect()
			server.archive.put(key, archived{history: history{good: first.target}, workload: first.workload})
			Expect(server.archive.flush(ctx)).To(Succeed())
			if deleted {
				fixture.Delete(s, key.Type, key.Name)
				Eventually(time.Now).Should(BeTemporally(">", first.workload.Created.Add(time.Millisecond)))
			}
			fixture.Put(s, successor, brokenPatch)
			server = NewServer(Config{Store: s, Logger: log})
			second := connect()
			Expect(second.status.BuildError).NotTo(BeEmpty())
			Expect([]bool{second.target != nil, second.machine.good != nil}).To(HaveEach(inherits))
		},
		Entry("edited", false, dataplane("web", ""), true),
		Entry("back as it was", true, dataplane("vault", ""), true),
		Entry("not of another service that takes the name", true, dataplane("web", ""), false),
		Entry("not of one that writes itself", true, dataplane("vault", api.CarriedLabel+": 'true'"), false),
	)

	It("is stored whole by the write after one that failed", func(ctx SpecContext) {
		entry := archived{history: history{good: connect().target}}
		server.archive.store = unwritable{s}
		server.archive.put(key, entry)
		Expect(server.archive.flush(ctx)).NotTo(Succeed())
		server.archive.store = s
		server.archive.put(key, entry)
		Expect(server.archive.flush(ctx)).To(Succeed())
		Expect(newArchive(server.config, envoy.NewEncoder()).get(key, "").good).NotTo(BeNil())
	})

	It("does not include a right to new certificates once it is deleted", func() {
		connected := connect()
		Expect(connected.identities).To(HaveLen(1))
		fixture.Delete(s, key.Type, key.Name)
		server.update(s.Snapshot())
		Expect(connected.refresh()).To(Succeed())
		Expect(connected.identities).To(BeEmpty())
		Expect(connected.target).NotTo(BeNil())
	})
})

type unwritable struct{ store.Store }

func (u unwritable) Status() store.Store { return u }

func (unwritable) Update(context.Context, func(store.Tx) error) (api.Revision, error) {
	return 0, errors.New("the disk is full")
}
