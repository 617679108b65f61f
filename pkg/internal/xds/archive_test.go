package xds

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

// overtaken is a store in which another writer comes just before each write of status.
type overtaken struct {
	store.Store
	other func()
}

func (o overtaken) Status() store.Store { return overtaken{o.Store.Status(), o.other} }

func (o overtaken) Update(ctx context.Context, change func(store.Tx) error) (api.Revision, error) {
	o.other()
	return o.Store.Update(ctx, change)
}

var _ = Describe("the archive", func() {
	var s store.Store
	web, gone := api.Key{Type: api.DataplaneType, Mesh: "default", Name: "web"}, api.Key{Type: api.DataplaneType, Mesh: "default", Name: "gone"}
	BeforeEach(func() {
		s = memory.New(api.NewTypes())
		fixture.Put(s, "{type: Dataplane, name: web, networking: {address: 10.0.0.1, inbound: [{port: 80, tags: {kuma.io/service: web}}]}}")
	})
	open := func(isReplica bool) *archive {
		return newArchive(Config{Store: s, IsReplica: isReplica, Logger: slog.New(slog.DiscardHandler)}, envoy.NewEncoder())
	}
	// withCluster is an entry whose config is one cluster.
	withCluster := func(name string) archived {
		GinkgoHelper()
		payload, err := anypb.New(&clusterv3.Cluster{Name: name})
		Expect(err).NotTo(HaveOccurred())
		good := envoy.NewConfig()
		good[cds][name], err = envoy.NewEncoder().Decode(payload)
		Expect(err).NotTo(HaveOccurred())
		return archived{history: history{good: good}}
	}
	save := func(a *archive, key api.Key, cluster string) {
		GinkgoHelper()
		a.put(key, withCluster(cluster))
		Expect(a.flush(context.Background())).To(Succeed())
	}
	resources := func() map[string][]byte { return maps.Collect(s.Status().Snapshot().Records(resourceRecordPrefix, "")) }

	DescribeTable("is read by a zone on the other backend, as after a restore", func(ctx SpecContext, fromReplica bool) {
		save(open(fromReplica), web, "backend")
		restored := open(!fromReplica)
		Expect(restored.sweep(ctx, time.Now())).To(Succeed())
		Expect(restored.sweep(ctx, time.Now().Add(2*historyGrace))).To(Succeed())
		Expect(restored.get(web, "").good[cds]).To(HaveKey("backend"))
	}, Entry("from PostgreSQL", true), Entry("from bbolt", false))

	It("gives what another replica has written since", func() {
		one, other := open(true), open(true)
		save(one, web, "old")
		save(other, web, "new")
		Expect(one.get(web, "").good[cds]).To(And(HaveLen(1), HaveKey("new")))
	})

	It("decodes once what proxies share", func() {
		save(open(false), web, "backend")
		save(open(false), gone, "backend")
		a := open(false)
		first := a.get(web, "")
		Expect(a.get(gone, "").good[cds]["backend"]).To(BeIdenticalTo(first.good[cds]["backend"]))
		Expect(a.encoder.Encodes()).To(BeEquivalentTo(1))
	})

	DescribeTable("frees what is unused once its time is up", func(ctx SpecContext, isReplica bool, atFirst int) {
		a, began := open(isReplica), time.Now()
		save(a, web, "replaced")
		save(a, web, "current")
		save(a, gone, "of-a-deleted-proxy")
		sweptAfter := func(elapsed time.Duration) map[string][]byte {
			Expect(a.sweep(ctx, began.Add(elapsed))).To(Succeed())
			return resources()
		}
		Expect(sweptAfter(0)).To(HaveLen(atFirst))
		Expect(sweptAfter(sharedGrace)).To(HaveLen(2))
		Expect(a.get(gone, "").good).NotTo(BeNil())
		sweptAfter(historyGrace)
		Expect(a.get(gone, "").good).To(BeNil())
		Expect(sweptAfter(historyGrace + sharedGrace)).To(HaveLen(1))
		Expect(open(isReplica).get(web, "").good[cds]).To(HaveKey("current"))
	}, Entry("alone", false, 2), Entry("with replicas", true, 3))

	It("spares what another replica takes up during a sweep", func(ctx SpecContext) {
		one, other, began := open(true), open(true), time.Now()
		save(one, web, "earlier")
		save(one, web, "later")
		save(one, gone, "old")
		Expect(one.sweep(ctx, began)).To(Succeed())
		one.store = overtaken{s, func() {
			save(other, web, "earlier")
			save(other, gone, "new")
		}}
		Expect(one.sweep(ctx, began.Add(historyGrace))).To(Succeed())
		Expect(open(true).get(web, "").good[cds]).To(HaveKey("earlier"))
		Expect(open(true).get(gone, "").good[cds]).To(HaveKey("new"))
	})

	It("does not grow with the number of changes", func(ctx SpecContext) {
		a := open(false)
		stopped, stop := context.WithCancel(ctx)
		stop()
		for i := range 100 {
			a.put(web, withCluster(fmt.Sprint(i, strings.Repeat("x", minSweepBytes/4))))
			a.run(stopped)
			Expect(len(resources())).To(BeNumerically("<=", 5))
		}
		Expect(open(false).get(web, "").good[cds]).To(HaveKey(HavePrefix("99x")))
	})
})
