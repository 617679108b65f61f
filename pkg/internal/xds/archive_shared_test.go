package xds

import (
	"context"
	"log/slog"
	"maps"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = It("sweeps from a shared archive what has been unused for two sweeps", func(ctx context.Context) {
	s := memory.New(api.NewTypes())
	web, gone := api.Key{Type: api.DataplaneType, Mesh: "m", Name: "web"}, api.Key{Type: api.DataplaneType, Mesh: "m", Name: "gone"}
	Expect(s.Update(ctx, func(tx store.Tx) error {
		_, err := tx.Put(&api.Resource{Key: web, Spec: &meshpb.Dataplane{}})
		return err
	})).Error().NotTo(HaveOccurred())
	Expect(s.Status().Update(ctx, func(tx store.Tx) error {
		tx.SetRecord(historyRecord(web), []byte(`{"good": [{"version": "used"}]}`))
		tx.SetRecord(historyRecord(gone), []byte(`{}`))
		tx.SetRecord(resourceRecordPrefix+"used", []byte("x"))
		tx.SetRecord(resourceRecordPrefix+"unused", []byte("x"))

		archive := newSharedArchive(s, nil, slog.New(slog.DiscardHandler))
		unused := archive.sweep(tx, nil)
		Expect(maps.Collect(tx.Records("", ""))).To(HaveLen(4))
		archive.sweep(tx, unused)
		Expect(maps.Collect(tx.Records("", ""))).To(And(HaveLen(2), HaveKey(historyRecord(web)), HaveKey(resourceRecordPrefix+"used")))
		return nil
	})).Error().NotTo(HaveOccurred())
})

var _ = It("keeps in a shared archive what a zone without replicas has stored, as after a restore into PostgreSQL", func(ctx context.Context) {
	z := newSite(1, 3)
	w := z.wires[0]
	Expect(z.server.archive.(*archive).flush(ctx)).To(Succeed())
	shared := newSharedArchive(z.store, envoy.NewEncoder(), w.log)
	Expect(z.store.Status().Update(ctx, func(tx store.Tx) error {
		shared.sweep(tx, shared.sweep(tx, nil))
		return nil
	})).Error().NotTo(HaveOccurred())
	Expect(differ(w.target, shared.get(w.key, "").good)).To(BeFalse())
})
