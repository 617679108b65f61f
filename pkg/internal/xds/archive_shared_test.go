package xds

import (
	"context"
	"log/slog"
	"maps"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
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
