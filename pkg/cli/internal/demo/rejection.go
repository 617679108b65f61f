package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

// echoListener is valid. Only Envoy can tell that its port is taken.
func echoListener(port int) string {
	return fmt.Sprintf(`type: EnvoyConfig
name: echo
labels: {to-zone.kds/east: "true"}
spec:
  targetRef: {kind: MeshSubset, tags: {kuma.io/service: web}}
  listeners:
    - name: echo
      address: {socket_address: {address: 127.0.0.1, port_value: %d}}
      filter_chains:
        - filters: [{name: echo, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.network.echo.v3.Echo}}]
`, port)
}

// rejectAndUndo applies, under load, a change that Envoy rejects.
func (d *demo) rejectAndUndo(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	const settled = 100
	east := d.zones[0]
	taken, err := new(net.ListenConfig).Listen(ctx, "tcp", anyPort)
	if err != nil {
		return err
	}
	defer func() { _ = taken.Close() }()
	calls := startLoad(ctx, east.frontend)
	defer calls.stop()
	text := echoListener(taken.Addr().(*net.TCPAddr).Port)
	d.sayf("\nLast, a mistake: a listener on a port that is taken. As `kdsctl apply --wait`, while web in east goes on calling:\n\n%s", indent(text))
	resource, err := parse(text)
	if err != nil {
		return err
	}
	applied, err := d.global.Apply(ctx, []*api.Resource{resource}, client.ApplyOptions{})
	if err := d.await(ctx, applied, err, rest.Rejected); err != nil {
		return err
	}
	if _, err := calls.await(ctx, "v2 in "+east.name, calls.answers("v2 in "+east.name)+settled); err != nil {
		return err
	}
	d.sayf("\nThe proxy keeps its last good configuration. As `kdsctl rollout undo envoyconfig echo`:\n")
	applied, err = d.global.Undo(ctx, rest.Undo{Resource: &resource.Key}, client.ApplyOptions{})
	if err := d.await(ctx, applied, err, rest.Synced); err != nil {
		return err
	}
	counts := calls.stop()
	if counts[failure] > 0 {
		return fmt.Errorf("%d requests failed", counts[failure])
	}
	d.sayf("\nThe change is undone. Meanwhile %d requests were answered, and none failed.", counts["v2 in "+east.name])
	return nil
}

// await shows where the result of a write has come, and fails unless that is the expected state.
func (d *demo) await(ctx context.Context, applied rest.Applied, failed error, expected rest.State) error {
	if failed != nil {
		return failed
	}
	progress, err := d.global.Wait(ctx, rest.ProgressQuery{Revision: applied.Revision}, nil)
	if err != nil || progress.State != expected {
		return errors.Join(err, fmt.Errorf("revision %d is %s, not %s", applied.Revision, progress.State, expected))
	}
	for _, zone := range progress.Zones {
		d.sayf("%s  %s", zone.Zone, zone.State)
		for _, proxy := range zone.Behind {
			d.sayf("  %s %s %s: %s", proxy.Name, proxy.State, causes(proxy), strings.TrimSpace(proxy.Reason))
		}
	}
	return nil
}

func causes(proxy rest.ProxyProgress) string {
	names := make([]string, len(proxy.Causes))
	for i, cause := range proxy.Causes {
		names[i] = cause.String()
	}
	return strings.Join(names, ", ")
}
