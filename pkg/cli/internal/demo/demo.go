// Package demo runs a whole system on loopback with mTLS, shifts its traffic, fails it over and undoes a mistake:
// a global, two zones that join it with tokens, small backends and real Envoys.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

const stepTimeout = 30 * time.Second

// Config sets up the demo.
type Config struct {
	Envoy string
	Out   io.Writer
	// Stay keeps the system up afterwards, until ctx ends.
	Stay bool
	// Kdsctl is how the commands to try call this program.
	Kdsctl string
}

// Run plays the demo. It leaves no process or file behind.
func Run(ctx context.Context, config Config) (err error) {
	dir, err := os.MkdirTemp("", "kds-demo-")
	if err != nil {
		return err
	}
	d := &demo{Config: config, dir: dir}
	defer func() {
		if err = errors.Join(err, d.stop(), os.RemoveAll(dir)); ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = nil
		}
	}()
	d.sayf("Starting a global, the zones east and west, and eight Envoys on loopback.")
	if err := d.start(ctx); err != nil {
		return err
	}
	if err := d.shiftTraffic(ctx); err != nil {
		return err
	}
	if err := d.crossZones(ctx); err != nil {
		return err
	}
	if err := d.rejectAndUndo(ctx); err != nil || !d.Stay {
		return err
	}
	return d.stay(ctx)
}

func (d *demo) sayf(format string, args ...any) { fmt.Fprintf(d.Out, format+"\n", args...) }

func (d *demo) shiftTraffic(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	loads := make([]*load, len(d.zones))
	for i, z := range d.zones {
		loads[i] = startLoad(ctx, z.frontend)
		defer loads[i].stop()
	}
	const settled = 200
	for i, l := range loads {
		if _, err := l.await(ctx, "v1 in "+d.zones[i].name, settled); err != nil {
			return err
		}
	}
	d.sayf("In each zone, web calls backend without a pause and without retries. Version v1 answers.\n")
	d.sayf("Applying on the global:\n\n%s", indent(route("v2")))
	began := time.Now()
	if err := apply(ctx, d.global, route("v2")); err != nil {
		return err
	}
	failed := 0
	for i, z := range d.zones {
		first, err := loads[i].await(ctx, "v2 in "+z.name, settled)
		if err != nil {
			return fmt.Errorf("zone %s: %w", z.name, err)
		}
		counts := loads[i].stop()
		received, err := z.routeName(ctx)
		if err != nil {
			return err
		}
		d.sayf("%s  got %s; first answer from v2 after %s; requests: %d to v1, %d to v2, %d failed",
			z.name, received, first.Sub(began).Round(100*time.Microsecond), counts["v1 in "+z.name], counts["v2 in "+z.name], counts[failure])
		failed += counts[failure]
	}
	if failed > 0 {
		return fmt.Errorf("%d requests failed", failed)
	}
	d.sayf("\nThe change is live in both zones, and no request failed.")
	return nil
}

func (d *demo) stay(ctx context.Context) error {
	file := filepath.Join(d.dir, "back-to-v1.yaml")
	if err := os.WriteFile(file, []byte(route("v1")), 0o600); err != nil {
		return err
	}
	east := d.zones[0]
	d.sayf("\nIt stays up until Ctrl-C. In another terminal, try:\n")
	d.sayf("  curl http://%s/", east.frontend)
	d.sayf("  curl http://%s/    # from west, answered by east", d.zones[1].anywhere)
	d.sayf("  %s --api %s zone list", d.Kdsctl, d.globalURL)
	d.sayf("  %s --api %s status", d.Kdsctl, d.globalURL)
	d.sayf("  %s --api %s proxy list", d.Kdsctl, east.url)
	d.sayf("  %s --api %s get meshhttproute backend -o yaml", d.Kdsctl, east.url)
	d.sayf("  %s --api %s apply --wait -f %s", d.Kdsctl, d.globalURL, file)
	<-ctx.Done()
	return nil
}
