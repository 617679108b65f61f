package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

var errNotAZone = errors.New("this is the global's API; a proxy belongs to a zone, so give --api the address of that zone")

// Options shape a bootstrap.
type Options struct {
	// Transport is delta ADS if it is empty.
	Transport envoy.Transport
	// Folder is for the transport envoy.Files.
	Folder  envoy.Folder
	AdminIP netip.Addr
	// AdminPort 0 means the resource's, or else none.
	AdminPort uint16
	// XDSAddress is the zone's HOST:PORT, or one for each replica with commas. Locate fills it in if it is empty.
	XDSAddress string
	// TokenLifetime is DefaultTokenLifetime if it is zero.
	TokenLifetime time.Duration
	// Credentials are nil for a zone that takes none. Locate fills in the CA.
	Credentials *envoy.Credentials
}

// Locate asks the zone where and how it serves proxies.
func (o Options) Locate(ctx context.Context, zone *client.Client) (Options, error) {
	process, err := zone.Process(ctx)
	switch {
	case err != nil:
		return o, err
	case process.Mode != api.OriginZone:
		return o, errNotAZone
	case !process.XDSInsecure:
		authority, err := zone.CA(ctx)
		if err != nil {
			return o, err
		}
		o.Credentials = &envoy.Credentials{CA: string(authority)}
	}
	if o.XDSAddress != "" {
		return o, nil
	}
	host, port, err := net.SplitHostPort(process.XDSAddress)
	if net.ParseIP(host).IsUnspecified() {
		host = zone.Host()
	}
	o.XDSAddress = net.JoinHostPort(host, port)
	if o.TakesReplicas() {
		o.XDSAddress = strings.Join(append([]string{o.XDSAddress}, process.XDSReplicas...), ",")
	}
	return o, err
}

// TakesReplicas reports whether the transport has one stream, which can therefore go to any replica of the zone.
func (o Options) TakesReplicas() bool {
	return o.Transport == "" || o.Transport == envoy.Delta || o.Transport == envoy.StateOfTheWorld
}

func (o Options) adminPortOf(proxy *api.Resource) uint16 {
	var admin *meshpb.Networking_Admin
	switch spec := proxy.Spec.(type) {
	case *meshpb.Dataplane:
		admin = spec.GetNetworking().GetAdmin()
	case *meshpb.ZoneIngress:
		admin = spec.GetNetworking().GetAdmin()
	case *meshpb.ZoneEgress:
		admin = spec.GetNetworking().GetAdmin()
	}
	return cmp.Or(o.AdminPort, uint16(admin.GetPort()))
}

// SplitAddresses reads a HOST:PORT, or several with commas.
func SplitAddresses(addresses string) (replicas []envoy.Replica, ok bool) {
	for address := range strings.SplitSeq(addresses, ",") {
		host, digits, splitErr := net.SplitHostPort(strings.TrimSpace(address))
		number, portErr := strconv.ParseUint(digits, 10, 16)
		if splitErr != nil || portErr != nil || host == "" {
			return nil, false
		}
		replicas = append(replicas, envoy.Replica{Host: host, Port: uint16(number)})
	}
	return replicas, true
}

// Bootstrap describes the bootstrap of a proxy's Envoy.
func (o Options) Bootstrap(proxy *api.Resource) (envoy.Bootstrap, error) {
	zone, ok := SplitAddresses(o.XDSAddress)
	if !ok {
		return envoy.Bootstrap{}, fmt.Errorf("the zone's xDS address must be HOST:PORT, not %q", o.XDSAddress)
	}
	bootstrap := envoy.Bootstrap{
		Proxy: proxy.Key, ZoneHost: zone[0].Host, ZonePort: zone[0].Port, Replicas: zone[1:],
		Transport: cmp.Or(o.Transport, envoy.Delta), Folder: o.Folder, Credentials: o.Credentials,
	}
	if adminPort := o.adminPortOf(proxy); adminPort != 0 {
		bootstrap.Admin = netip.AddrPortFrom(o.AdminIP, adminPort)
	}
	return bootstrap, nil
}
