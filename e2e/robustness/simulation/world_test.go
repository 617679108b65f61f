package simulation_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/onsi/gomega/gbytes"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/internal/faultproxy"
	"github.com/kds-mesh/kds/internal/network"
	"github.com/kds-mesh/kds/pkg/global"
	"github.com/kds-mesh/kds/pkg/zone"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/bolt"
)

// world implements trial.World. No timer of its processes is set, so each has its default.
type world struct {
	dir   string
	types *api.Types
	wires *wires
	log   *gbytes.Buffer

	processes map[string]*process
	links     map[history.Item]*faultproxy.Proxy
	proxies   map[history.Item]*proxy
	ports     map[history.Site]schedule.Ports
	running   sync.WaitGroup
	// failure gathers those of the world itself, and of processes that end.
	failure error
}

func (w *world) Client(place string) *client.Client     { return w.processes[place].client }
func (w *world) Link(of history.Item) *faultproxy.Proxy { return w.links[of] }

func (w *world) fail(err error) { w.failure = errors.Join(w.failure, err) }

// Strike takes a stop for a silence on every link.
func (w *world) Strike(f schedule.Fault) (heal func()) {
	switch p := w.processes[f.Place]; f.Kind {
	case schedule.Kill:
		w.fail(p.kill())
		return func() { w.fail(p.start(w.wires, w.types)) }
	case schedule.FullDisk, schedule.StoreErrors:
		if p.failing.Store(100); f.Kind == schedule.StoreErrors {
			p.failing.Store(int32(100 * f.Severity))
		}
		return func() { p.failing.Store(0) }
	case schedule.Stop:
		var heals []func()
		for of, link := range w.links {
			if of.Home == f.Place || of == history.ZoneItem(f.Place) {
				heals = append(heals, link.Partition(faultproxy.ToServer, faultproxy.ToClient))
			}
		}
		return func() {
			for _, heal := range heals {
				heal()
			}
		}
	default:
		panic(f) // the schedule has no others
	}
}

func (w *world) Ask(site history.Site) history.Answer {
	stamp, endpoint, err := w.proxies[site.Caller()].forward(w.ports[site].Outbound)
	for server, ports := range w.ports {
		if err == nil && slices.Contains(ports.Server[:], endpoint) && w.proxies[server.Server()].listensOn(endpoint) {
			return history.Answer{Site: site, Stamp: stamp, Server: server}
		}
	}
	return history.Answer{Site: site, Failure: cmp.Or(err, fmt.Errorf("nobody listens on port %d", endpoint)).Error()}
}

// add prepares a process, and returns its settings but for the store.
func (w *world) add(place string) (*process, global.Common) {
	common := global.Common{APIAddress: w.wires.freeAddress(), Insecure: true, AuditLog: os.DevNull, Logger: slog.New(slog.NewTextHandler(w.log, nil)).With("place", place)}
	p := &process{dir: filepath.Join(w.dir, place), address: w.wires.freeAddress()}
	var err error
	p.client, err = client.New("http://"+common.APIAddress, client.Options{})
	w.fail(err)
	w.processes[place] = p
	return p, common
}

func (w *world) addGlobal() {
	p, common := w.add(history.Global)
	p.run = func(ctx context.Context, data store.Store, onReady func()) error {
		common.Store = data
		return global.Run(ctx, global.Config{Common: common, KDSAddress: p.address, OnReady: func(global.Addresses) { onReady() }})
	}
	w.fail(w.supplySigningKeys(p.dir))
}

// supplySigningKeys spares the global the making of RSA keys, which would take most of a run's time.
func (w *world) supplySigningKeys(dir string) error {
	data, err := bolt.Open(dir, w.types)
	if err != nil {
		return err
	}
	_, err = data.Update(context.Background(), func(tx store.Tx) (err error) {
		for _, mesh := range schedule.Meshes() {
			key := api.Key{Type: api.SecretType, Mesh: mesh, Name: "dataplane-token-signing-key-" + mesh + "-1"}
			if _, err = tx.Put(&api.Resource{Key: key, Spec: &systempb.Secret{Data: wrapperspb.Bytes([]byte("unused"))}}); err != nil {
				break
			}
		}
		return err
	})
	return errors.Join(err, data.Close())
}

func (w *world) addZone(ctx context.Context, name string, lacks []string) {
	p, common := w.add(name)
	common.Features = features.Of(without(features.Supported().Names(), lacks)...)
	link := w.addLink(ctx, history.ZoneItem(name))
	p.run = func(ctx context.Context, data store.Store, onReady func()) error {
		common.Store = data
		return zone.Run(ctx, zone.Config{Common: common, Name: name, Global: "grpc://" + link.Address(), XDSAddress: p.address, OnReady: func(zone.Addresses) { onReady() }})
	}
}

// addLink gives each a latency, without which no fault could fall within an exchange.
func (w *world) addLink(ctx context.Context, of history.Item) *faultproxy.Proxy {
	link, err := faultproxy.StartIn(ctx, w.processes[of.Home].address)
	w.fail(err)
	link.Delay(rand.N(10 * time.Millisecond))
	w.links[of] = link
	return link
}

func (w *world) addSite(ctx context.Context, site history.Site) {
	base := 1000 + 10*len(w.ports)
	w.ports[site] = schedule.Ports{Outbound: base, Caller: base + 1, Application: base + 2, Server: [2]int{base + 3, base + 4}}
	for _, dataplane := range []history.Item{site.Caller(), site.Server()} {
		w.addLink(ctx, dataplane)
		w.proxies[dataplane] = &proxy{nodeID: site.Mesh + "." + dataplane.Name, held: map[envoyproto.Reference]resource{}}
	}
}

func (w *world) startProxies(ctx context.Context, site history.Site, onChange func()) {
	for _, dataplane := range []history.Item{site.Caller(), site.Server()} {
		w.proxies[dataplane].onChange = onChange
		w.running.Go(func() { w.proxies[dataplane].run(ctx, w.links[dataplane].Address()) })
	}
}

// newWorld returns a context too, under which the clients and proxies are on its network.
func newWorld(ctx context.Context, dir string, types *api.Types) (*world, context.Context) {
	w := &world{
		dir: dir, types: types, wires: &wires{listeners: map[string]*listener{}}, log: gbytes.NewBuffer(), processes: map[string]*process{},
		links: map[history.Item]*faultproxy.Proxy{}, proxies: map[history.Item]*proxy{}, ports: map[history.Site]schedule.Ports{},
	}
	return w, network.With(ctx, w.wires.newHost())
}

// close comes after the end of the world's context.
func (w *world) close() {
	w.running.Wait()
	for _, p := range w.processes {
		w.fail(p.kill())
		p.client.Close()
	}
	for _, link := range w.links {
		link.Close()
	}
}
