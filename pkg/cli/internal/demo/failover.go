package demo

import (
	"context"
	"fmt"
	"time"
)

// crossZones calls from one zone into the other, and then lets west's backend die under load.
func (d *demo) crossZones(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	const settled = 100
	east, west := d.zones[0], d.zones[1]
	d.sayf("\nAll of that ran over mutual TLS, which also lets a call cross zones through their ingresses.")
	for _, z := range d.zones {
		across := startLoad(ctx, z.across)
		_, err := across.await(ctx, "v2 in "+z.other, 1)
		if across.stop(); err != nil {
			return fmt.Errorf("zone %s: %w", z.name, err)
		}
		d.sayf("%s  called the backend of %s, which saw the caller %s", z.name, z.other, across.caller)
	}

	d.sayf("\nNow web in west calls a MeshMultiZoneService, and its own zone answers.")
	calls := startLoad(ctx, west.anywhere)
	defer calls.stop()
	if _, err := calls.await(ctx, "v2 in "+west.name, settled); err != nil {
		return err
	}
	d.sayf("West's backend dies. Nobody tells a control plane.")
	died := time.Now()
	if err := west.backends["v2"].Close(); err != nil {
		return err
	}
	first, err := calls.await(ctx, "v2 in "+east.name, settled)
	if err != nil {
		return err
	}
	counts := calls.stop()
	d.sayf("west  first answer from east after %s; requests: %d to west, %d to east, %d failed",
		first.Sub(died).Round(100*time.Microsecond), counts["v2 in "+west.name], counts["v2 in "+east.name], counts[failure])
	d.sayf("\nWest's Envoy ejected the dead endpoint by itself; the mesh's default retries cover the requests that found it.")
	return nil
}
