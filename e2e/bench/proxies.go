package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/bench/internal/simproxy"
	"github.com/kds-mesh/kds/e2e/bench/internal/snapshotcache"
)

// A mesh-wide edit takes seconds.
const meshWideEdits = 6

// proxyServer is a server in the role of a zone, with simulated proxies of its own.
type proxyServer struct {
	*controlPlane
	name    string
	proxies *simproxy.Fleet
}

// crowd is a zone and the snapshot cache under one load.
type crowd struct {
	*system
	load       *proxyLoad
	kds, cache *proxyServer
}

// spent sums up the samples of one piece of work on one server of proxies.
type spent struct {
	cost
	responses int
}

func (s *system) measureProxies(ctx context.Context) error {
	c := &crowd{system: s, load: newProxyLoad(s.proxies, s.services)}
	steps := []func(context.Context) error{c.connect, c.measureMoves, c.measureMeshWide, c.measureIdle, c.measureStall, c.measureChurn}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *crowd) newServer(name string, plane *controlPlane) *proxyServer {
	server := &proxyServer{controlPlane: plane, name: name, proxies: simproxy.New(c.load.names)}
	c.stops = append(c.stops, server.proxies.Disconnect)
	return server
}

// sample times work until the proxies have met a goal and, for kds, until it says that the change is live.
func (p *proxyServer) sample(ctx context.Context, into *spent, goal simproxy.Goal, work func() (time.Time, error)) error {
	p.proxies.TakeResponses()
	p.proxies.Expect(goal)
	err := p.measure(ctx, &into.cost, work, func() (time.Time, error) {
		returned := time.Now()
		arrived, err := p.proxies.Await()
		return slices.MaxFunc([]time.Time{arrived, returned}, time.Time.Compare), err
	})
	into.responses += p.proxies.TakeResponses()
	return err
}

func (c *crowd) connect(ctx context.Context) error {
	zone, err := c.startControlPlane(ctx, "kds-zone", "--xds-addr", "--name", "east", "--insecure")
	if err != nil {
		return err
	}
	resources, err := c.load.resources()
	if err == nil {
		_, err = zone.write(ctx, resources...)
	}
	if err != nil {
		return err
	}
	c.kds = c.newServer("kds", zone)
	c.profile(ctx, zone, "proxies-connect", 5*time.Second)
	if err := c.connectTo(ctx, c.kds); err != nil {
		return err
	}
	// Each proxy that is up becomes an endpoint, which its callers must get.
	for before, now := api.Revision(0), api.Revision(1); before != now; {
		process, err := zone.Process(ctx)
		if err := errors.Join(err, zone.awaitLive(ctx, process.Revision), pause(ctx, time.Second)); err != nil {
			return err
		}
		before, now = now, process.Revision
	}
	if err := c.startCache(ctx); err != nil {
		return err
	}
	return c.connectTo(ctx, c.cache)
}

func (c *crowd) connectTo(ctx context.Context, server *proxyServer) error {
	debug.FreeOSMemory()
	var first spent
	err := server.sample(ctx, &first, c.load.hasPolicy(), func() (time.Time, error) {
		began := time.Now()
		server.proxies.Connect(ctx, server.address)
		return began, nil
	})
	if err == nil {
		c.report.add(first.row(c.load.String()+": all connect", server.name))
	}
	return err
}

// startCache serves the very resources that the proxies of kds have.
func (c *crowd) startCache(ctx context.Context) error {
	content, indexes := snapshotcache.Content{Nodes: map[string][]int{}}, map[*simproxy.Item]int{}
	for name, items := range c.kds.proxies.Holdings() {
		for _, item := range items {
			if _, isListed := indexes[item]; !isListed {
				indexes[item], content.Resources = len(content.Resources), append(content.Resources, item.Encoded)
			}
			content.Nodes[simproxy.NodeID(name)] = append(content.Nodes[simproxy.NodeID(name)], indexes[item])
		}
	}
	path := filepath.Join(c.dir, "snapshots")
	encoded, err := content.Encode()
	apiAddress, apiErr := c.ports.Pick()
	address, addressErr := c.ports.Pick()
	if err := errors.Join(err, apiErr, addressErr, os.WriteFile(path, encoded, 0o600)); err != nil {
		return err
	}
	plane := &controlPlane{url: "http://" + apiAddress.String(), address: address.String()}
	if plane.process, err = c.startRole("snapshot-cache", path, apiAddress.String(), plane.address); err != nil {
		return err
	}
	c.cache = c.newServer("snapshot cache", plane)
	return plane.awaitAPI(ctx, "/ready")
}

// repeatInCache gives the cache the resources that kds has made of the last change.
func (c *crowd) repeatInCache(ctx context.Context, into *spent, goal simproxy.Goal) error {
	var change snapshotcache.Content
	for _, item := range c.kds.proxies.Wanted() {
		change.Resources = append(change.Resources, item.Encoded)
	}
	body, err := change.Encode()
	if err != nil {
		return err
	}
	return c.cache.sample(ctx, into, goal, func() (time.Time, error) { return put(ctx, c.cache.url, body) })
}

func (c *crowd) move(ctx context.Context, into *spent, service int) (simproxy.Goal, error) {
	moved, address := c.load.move(service)
	goal := c.load.hasEndpoint(service, address)
	return goal, c.kds.sample(ctx, into, goal, func() (time.Time, error) { return c.kds.write(ctx, moved) })
}

func (c *crowd) measureMoves(ctx context.Context) error {
	c.profile(ctx, c.kds.controlPlane, "proxies-endpoints", 5*time.Second)
	var own, rival spent
	for i := range c.edits {
		goal, err := c.move(ctx, &own, i%c.services)
		if err == nil {
			err = c.repeatInCache(ctx, &rival, goal)
		}
		if err != nil {
			return err
		}
	}
	work := c.load.String() + ": an endpoint moves"
	moved := own.row(work, c.kds.name)
	moved.result, moved.target = fmt.Sprintf("%s; %d responses each", ratio(rival.cpu, own.cpu, "less CPU"), own.responses/c.edits), "5x"
	c.report.add(moved, rival.row(work, c.cache.name))
	return nil
}

// editPolicy returns once the zone says that the edit is live.
func (c *crowd) editPolicy(ctx context.Context) (time.Time, error) {
	return c.kds.applyAndWait(ctx, c.load.policy())
}

func (c *crowd) measureMeshWide(ctx context.Context) error {
	c.profile(ctx, c.kds.controlPlane, "proxies-mesh-wide", 10*time.Second)
	var own, rival spent
	for range meshWideEdits {
		c.load.timeout++
		err := c.kds.sample(ctx, &own, c.load.hasPolicy(), func() (time.Time, error) { return c.editPolicy(ctx) })
		if err == nil {
			err = c.repeatInCache(ctx, &rival, c.load.hasPolicy())
		}
		if err != nil {
			return err
		}
	}
	work := c.load.String() + ": a mesh-wide policy is live"
	edited := own.row(work, c.kds.name)
	edited.result, edited.target = ratio(own.times.median(), rival.times.median(), "the cache"), "under 1x"
	c.report.add(edited, rival.row(work, c.cache.name))
	return nil
}

// measureIdle also ends the cache, which the further work does not use.
func (c *crowd) measureIdle(ctx context.Context) error {
	work := c.load.String() + idleWork
	own, rival := row{work: work, server: c.kds.name, target: "0.02 cores; 750 MiB"}, row{work: work, server: c.cache.name}
	var failures [3]error
	rival.peak, failures[0] = c.cache.peak()
	c.cache.proxies.Disconnect()
	c.cache.kill()
	own.cores, failures[1] = c.idleCores(ctx, c.kds.process)
	own.peak, failures[2] = c.kds.peak()
	c.report.add(own, rival)
	return errors.Join(append(failures[:], c.kds.proxies.Err())...)
}
