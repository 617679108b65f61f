package kube

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/httpapi"
	"github.com/kds-mesh/kds/pkg/internal/watermark"
	"github.com/kds-mesh/kds/store/memory"
)

// tracker calls live all that is not pending, and notes what it is asked about.
type tracker struct {
	httpapi.Tracker
	obstacles, pending string
	asked              []string
}

func (t *tracker) Obstacles() string { return t.obstacles }

func (t *tracker) Matrix(_ context.Context, query watermark.MatrixQuery) (matrix rest.Matrix, err error) {
	for _, key := range query.Keys {
		row := rest.MatrixRow{Key: key, State: rest.Synced}
		if t.asked = append(t.asked, key.Name); key.Name == t.pending {
			row.State, row.Counts = rest.Pending, map[rest.State]int{rest.Pending: 1}
		}
		matrix.Rows = append(matrix.Rows, row)
	}
	return matrix, nil
}

type trackedRole struct {
	httpapi.Role
	tracker *tracker
}

func (r trackedRole) Tracker() httpapi.Tracker { return r.tracker }

type emptyCache struct{ cache.Cache }

func (emptyCache) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return apierrors.NewNotFound(schema.GroupResource{}, "")
}

func (meshNamespaces) GroupVersionKindFor(runtime.Object) (schema.GroupVersionKind, error) {
	return corev1.SchemeGroupVersion.WithKind("Pod"), nil
}

var _ = It("reports on what has changed or is under way, and on all only when the obstacles change", func(ctx context.Context) {
	c, t := zoneEast(), &tracker{}
	c.Store, c.Role = memory.New(c.types), trackedRole{tracker: t}
	r := newReporter(&view{c, emptyCache{}}, newVerdicts())
	judge := func(name string, generation int64) {
		key := api.Key{Type: api.MeshTimeoutType, Mesh: "default", Name: name}
		r.verdicts.set(slotOf(key), verdict{generation: generation, key: key})
	}
	round := func() []string {
		t.asked = nil
		r.markDue()
		Expect(r.reportDue(ctx)).To(Equal(t.pending != ""))
		return t.asked
	}
	for i := range 1000 {
		judge(fmt.Sprint(i, ".shop"), 1)
	}
	Expect(round()).To(HaveLen(1000))
	Expect(round()).To(BeEmpty())

	t.pending = "7.shop"
	judge("7.shop", 2)
	r.edited.add(spot{api.MeshTimeoutType, client.ObjectKey{Namespace: "shop", Name: "8"}})
	Expect(round()).To(ConsistOf("7.shop", "8.shop"))
	t.pending = ""
	Expect(round()).To(ConsistOf("7.shop"))
	Expect(round()).To(BeEmpty())

	r.verdicts.set(slot{api.MeshTimeoutType, "9.shop"}, verdict{})
	t.obstacles = "a rejection"
	Expect(round()).To(HaveLen(999))
})

var _ = It("repeats an Event only when the API server would soon drop it", func(ctx context.Context) {
	c := zoneEast()
	c.Logger = slog.New(slog.DiscardHandler)
	in, refused := newIntake(&view{Cluster: c}), &change{intent: intent{source: &corev1.Pod{}, faults: []string{"no"}}}
	in.tell(ctx, refused)
	in.tell(ctx, refused)
	Expect(in.events).To(HaveLen(1))
	in.told[refused.slot] = notice{in.told[refused.slot].text, time.Now().Add(-45 * time.Minute)}
	in.tell(ctx, refused)
	Expect(in.events).To(HaveLen(2))
})
