package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/freeport"
	"github.com/kds-mesh/kds/pkg/cli/internal/sidecar"
	"github.com/kds-mesh/kds/pkg/global"
	"github.com/kds-mesh/kds/pkg/zone"
)

const (
	anyPort = "127.0.0.1:0"
	// callerHeader is where a backend says which identity its proxy vouched for.
	callerHeader = "X-Caller"
)

type demo struct {
	Config
	dir   string
	ports freeport.Picker

	global    *client.Client
	globalURL string
	zones     []*site
	// layers stop in reverse: the proxies while their zones still answer.
	layers [3][]*task
}

// site is one zone.
type site struct {
	name, url string
	api       *client.Client
	// other is the name of the other zone.
	other string
	// These are the outbounds of web: to the service tag, to the other zone, and to the multi-zone service.
	frontend, across, anywhere netip.AddrPort
	// backends are the applications, by version.
	backends map[string]*http.Server
}

type task struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// launch runs a part of the system, and returns once it has called ready.
func (d *demo) launch(ctx context.Context, layer int, run func(ctx context.Context, ready func()) error) error {
	own, cancel := context.WithCancel(context.WithoutCancel(ctx))
	t, isReady := &task{cancel: cancel, done: make(chan struct{})}, make(chan struct{})
	d.layers[layer] = append(d.layers[layer], t)
	go func() {
		defer close(t.done)
		t.err = run(own, func() { close(isReady) })
	}()
	select {
	case <-isReady:
		return nil
	case <-t.done:
		return errors.New("the demo could not start") // stop reports why
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *demo) stop() error {
	defer d.ports.Close()
	var failures []error
	for _, layer := range slices.Backward(d.layers[:]) {
		for _, t := range layer {
			t.cancel()
		}
		for _, t := range layer {
			<-t.done
			failures = append(failures, t.err)
		}
	}
	return errors.Join(failures...)
}

func (d *demo) start(ctx context.Context) error {
	err := d.launch(ctx, 0, func(ctx context.Context, ready func()) error {
		return global.Run(ctx, global.Config{
			Common: global.Common{DataDir: filepath.Join(d.dir, "global"), APIAddress: anyPort}, KDSAddress: anyPort,
			OnReady: func(addresses global.Addresses) { d.globalURL = "http://" + addresses.API; ready() },
		})
	})
	if err != nil {
		return err
	}
	if d.global, err = client.New(d.globalURL, client.Options{}); err != nil {
		return err
	}
	for _, text := range []string{mesh, permission, multiZoneService, route("v1")} {
		if err := apply(ctx, d.global, text); err != nil {
			return err
		}
	}
	for _, z := range []*site{{name: "east", other: "west"}, {name: "west", other: "east"}} {
		if err := d.startZone(ctx, z); err != nil {
			return err
		}
		if err := d.startProxies(ctx, z); err != nil {
			return err
		}
		d.zones = append(d.zones, z)
	}
	return nil
}

func (d *demo) startZone(ctx context.Context, z *site) error {
	token, err := d.global.CreateToken(ctx, rest.TokenRequest{Grant: rest.Grant{Name: z.name, Role: rest.RoleZone}, ValidFor: "720h"})
	if err != nil {
		return err
	}
	err = d.launch(ctx, 1, func(ctx context.Context, ready func()) error {
		return zone.Run(ctx, zone.Config{
			Common: zone.Common{DataDir: filepath.Join(d.dir, z.name), APIAddress: anyPort}, XDSAddress: anyPort, Join: token.Secret,
			OnReady: func(addresses zone.Addresses) { z.url = "http://" + addresses.API; ready() },
		})
	})
	if err == nil {
		z.api, err = client.New(z.url, client.Options{})
	}
	return err
}

func (d *demo) startProxies(ctx context.Context, z *site) (err error) {
	z.backends = map[string]*http.Server{}
	for _, version := range []string{"v1", "v2"} {
		z.backends[version] = newBackend(version + " in " + z.name)
		application, appErr := d.startBackend(ctx, z.backends[version])
		inbound, portErr := d.ports.Pick()
		if err := errors.Join(appErr, portErr); err != nil {
			return err
		}
		if err := d.startProxy(ctx, z, backendDataplane(version, inbound, application)); err != nil {
			return err
		}
	}
	var inbound, ingress netip.AddrPort
	for _, address := range []*netip.AddrPort{&z.frontend, &z.across, &z.anywhere, &inbound, &ingress} {
		if *address, err = d.ports.Pick(); err != nil {
			return err
		}
	}
	if err := apply(ctx, z.api, meshService); err != nil {
		return err
	}
	if err := d.startProxy(ctx, z, zoneIngress(ingress)); err != nil {
		return err
	}
	return d.startProxy(ctx, z, frontendDataplane(z, inbound))
}

func newBackend(answer string) *http.Server {
	identity := regexp.MustCompile(`URI=(spiffe://[^;,]+)`)
	return &http.Server{ReadHeaderTimeout: stepTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if match := identity.FindStringSubmatch(r.Header.Get("X-Forwarded-Client-Cert")); match != nil {
			w.Header().Set(callerHeader, match[1])
		}
		_, _ = io.WriteString(w, answer+"\n")
	})}
}

func (d *demo) startBackend(ctx context.Context, server *http.Server) (netip.AddrPort, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", anyPort)
	if err != nil {
		return netip.AddrPort{}, err
	}
	return listener.Addr().(*net.TCPAddr).AddrPort(), d.launch(ctx, 0, func(ctx context.Context, ready func()) error {
		context.AfterFunc(ctx, func() { _ = server.Close() })
		ready()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}

func (d *demo) startProxy(ctx context.Context, z *site, text string) error {
	dataplane, err := parse(text)
	if err != nil {
		return err
	}
	return d.launch(ctx, 2, func(ctx context.Context, ready func()) error {
		var log tail
		err := sidecar.Run(ctx, sidecar.Config{
			Options: sidecar.Options{AdminIP: netip.AddrFrom4([4]byte{127, 0, 0, 1})}, Zone: z.api, Proxy: dataplane,
			Envoy: d.Envoy, EnvoyLog: &log, Concurrency: 1, DrainTime: 2 * time.Second, Timeout: stepTimeout,
			Logger: slog.New(slog.DiscardHandler), OnReady: ready,
		})
		if err != nil {
			return fmt.Errorf("proxy %s in zone %s: %w\n%s", dataplane.Name, z.name, err, log)
		}
		return nil
	})
}

// tail keeps the end of Envoy's output, to show if it fails.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-2000, 0):]
	return len(p), nil
}

// routeName returns the name under which the zone holds the route.
func (z *site) routeName(ctx context.Context) (string, error) {
	listing, err := z.api.List(ctx, api.MeshHTTPRouteType, client.ListOptions{})
	if err != nil || len(listing.Resources) == 0 {
		return "", errors.Join(fmt.Errorf("zone %s shows no route", z.name), err)
	}
	return listing.Resources[0].String(), nil
}
