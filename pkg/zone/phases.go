package zone

import (
	"cmp"
	"context"
	"time"

	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/progress"
	"github.com/kds-mesh/kds/pkg/internal/watermark"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// DefaultMutualTLSSoak is the default of Config.MutualTLSSoak.
const DefaultMutualTLSSoak = 2 * time.Second

// assemblePhases needs z.proxies, and the marks of all the zone's other controllers.
func (z *zone) assemblePhases(config Config, others ...*progress.Mark) *identity.Driver {
	z.watermark = &watermark.Zone{Name: z.name, Store: z.Store, Proxies: z.proxies}
	driver := identity.NewDriver(identity.Config{
		Store: z.Store, Zone: z.name, Gate: z.watermark, Others: others, Soak: cmp.Or(config.MutualTLSSoak, DefaultMutualTLSSoak),
		IsReplica: z.Replicas != nil, Logger: z.Logger, Registerer: z.Metrics,
	})
	z.watermark.Controllers = append(progress.Controllers{&driver.Progress}, others...)
	return driver
}

// forgettingPhases keeps the zone from staying in the phase of a global that has been replaced by one without phases.
func (z *zone) forgettingPhases(callback reconcile.SyncCallback) reconcile.SyncCallback {
	return func(ctx context.Context, batch reconcile.Batch) error {
		if batch.First && !batch.Peer.Features.HasFeature(features.Watermark) {
			if _, err := z.Store.Update(ctx, func(tx store.Tx) error { identity.ForgetGlobal(tx); return nil }); err != nil {
				return &reconcile.FatalError{Err: err}
			}
		}
		return callback(ctx, batch)
	}
}
