package global

import (
	"context"
	"fmt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/reconcile"
)

// prepareRollouts comes before any zone is served.
func (g *global) prepareRollouts(generator *reconcile.SnapshotGenerator) error {
	driver, err := rollout.NewDriver(rollout.Config{Store: g.Store, Gate: g.watermark, Logger: g.Logger, Registerer: g.Metrics, OnRollback: g.auditRollback})
	if err != nil {
		return err
	}
	g.writer.Rollouts = driver
	generator.HoldBack(driver.Holds)
	return nil
}

func (g *global) auditRollback(ctx context.Context, staged, revision api.Revision) {
	g.Audit.RecordWrite(ctx, auth.Actor{Name: "rollout"}, fmt.Sprintf("rollout/%d", staged), string(rest.Abort), revision)
}
