package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

var errNotAZone = errors.New("this is the global's API; a proxy belongs to a zone, so give --api the address of that zone")

// Options shape a bootstrap.
type Options struct {
	Delta   bool
	AdminIP netip.Addr
	// AdminPort 0 means the Dataplane's, or else none.
	AdminPort uint16
	// XDSAddress is the zone's HOST:PORT. Locate fills it in if it is empty.
	XDSAddress string
}

// Locate asks the zone where it serves proxies.
func (o Options) Locate(ctx context.Context, zone *client.Client) (Options, error) {
	process, err := zone.Process(ctx)
	switch {
	case err != nil:
		return o, err
	case process.Mode != api.OriginZone:
		return o, errNotAZone
	case o.XDSAddress != "":
		return o, nil
	}
	host, port, err := net.SplitHostPort(process.XDSAddress)
	if net.ParseIP(host).IsUnspecified() {
		host = zone.Host()
	}
	o.XDSAddress = net.JoinHostPort(host, port)
	return o, err
}

func (o Options) adminPortOf(dataplane *api.Resource) uint16 {
	return cmp.Or(o.AdminPort, uint16(dataplane.Spec.(*meshpb.Dataplane).GetNetworking().GetAdmin().GetPort()))
}

// Bootstrap returns the bootstrap of a Dataplane's Envoy, as JSON.
func (o Options) Bootstrap(dataplane *api.Resource) ([]byte, error) {
	host, digits, splitErr := net.SplitHostPort(o.XDSAddress)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if splitErr != nil || portErr != nil {
		return nil, fmt.Errorf("the zone's xDS address must be HOST:PORT, not %q", o.XDSAddress)
	}
	bootstrap := envoy.Bootstrap{Mesh: dataplane.Mesh, Name: dataplane.Name, ZoneHost: host, ZonePort: uint16(port), Delta: o.Delta}
	if adminPort := o.adminPortOf(dataplane); adminPort != 0 {
		bootstrap.Admin = netip.AddrPortFrom(o.AdminIP, adminPort)
	}
	return bootstrap.JSON()
}
