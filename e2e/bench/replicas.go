package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/internal/pgserver"
)

const failovers = 6

func (s *system) measureReplicas(ctx context.Context) error {
	server, err := pgserver.New()
	if err != nil {
		return err
	}
	s.stops = append(s.stops, func() { _ = server.Close() }) // only a temporary folder can stay behind
	fanOut := s.part("fan-out")
	if err := fanOut.measureSharedFanOut(ctx, server); err != nil {
		return err
	}
	fanOut.stop()
	return s.measureFailover(ctx, server)
}

// startReplicas starts a global or a zone on a new database.
func (s *system) startReplicas(ctx context.Context, server *pgserver.Server, count int, program, addressFlag string, flags ...string) ([]*controlPlane, error) {
	database, err := server.NewDatabase()
	replicas := make([]*controlPlane, count)
	for i := 0; i < count && err == nil; i++ {
		replicas[i], err = s.part(fmt.Sprint(database, "-", i)).startControlPlane(ctx, program, addressFlag, append(flags, "--insecure", "--store", server.URL(database))...)
	}
	return replicas, err
}

func (s *system) measureSharedFanOut(ctx context.Context, server *pgserver.Server) error {
	load, err := s.newFanOutLoad(s.zones, max(s.services/s.zones, 1))
	if err != nil {
		return err
	}
	bolt, err := s.startGlobal(ctx, load)
	if err != nil {
		return err
	}
	bolt.name = "kds, bbolt"
	contenders := []*contender{bolt}
	for i, name := range []string{"PostgreSQL, 1 replica", "PostgreSQL, 2 replicas"} {
		// The zones are on the first replica, and the edits go through the last.
		replicas, err := s.startReplicas(ctx, server, i+1, "kds-global", "--kds-addr")
		if err != nil {
			return err
		}
		c, err := s.newContender(name, replicas[0], load)
		c.write = func(ctx context.Context, policy *api.Resource) (time.Time, error) {
			return replicas[i].write(ctx, policy)
		}
		if _, applyErr := c.Apply(ctx, load.policies, client.ApplyOptions{}); err != nil || applyErr != nil {
			return errors.Join(err, applyErr)
		}
		contenders = append(contenders, c)
	}
	for _, c := range contenders {
		if err := c.connect(ctx, &timing{}, load.everything()); err != nil {
			return err
		}
	}
	timings, err := load.edit(ctx, s.edits, contenders...)
	for i, measured := range timings {
		edited := measured.row(load.String()+": an edit, by store", contenders[i].name)
		if i > 0 {
			edited.result, edited.target = ratio(measured.times.median(), timings[0].times.median(), "bbolt"), "2x"
		}
		s.report.add(edited)
	}
	return err
}

// measureFailover times from SIGKILL of the replica at one end of a link until an edit made after that is stored in the zone.
func (s *system) measureFailover(ctx context.Context, server *pgserver.Server) error {
	globals, err := s.startReplicas(ctx, server, 3, "kds-global", "--kds-addr")
	if err != nil {
		return err
	}
	var addresses []string
	for _, global := range globals {
		addresses = append(addresses, "grpc://"+global.address)
	}
	zones, err := s.startReplicas(ctx, server, 2, "kds-zone", "--xds-addr", "--name", "east", "--global", strings.Join(addresses, ","))
	if err != nil {
		return err
	}
	if _, err := globals[0].apply(ctx, policies(s.policies, 1)...); err != nil {
		return err
	}
	edits := 1
	deliver := func(global, zone *controlPlane) error {
		edits++
		if _, err := global.apply(ctx, policy(0, edits)); err != nil {
			return err
		}
		return zone.explain(until(ctx, func() error { return zone.holds(ctx, hasTimeout(edits)) }))
	}
	for _, end := range []struct {
		name     string
		replicas []*controlPlane
	}{{"global", globals}, {"zone", zones}} {
		var times samples
		for round := range failovers {
			// The link has lasted, and the kill falls at another point between two heartbeats each time.
			if err := errors.Join(deliver(globals[0], zones[0]), pause(ctx, 1200*time.Millisecond+time.Duration(round)*500*time.Millisecond/failovers)); err != nil {
				return err
			}
			victim, err := holderAmong(ctx, end.replicas)
			if err != nil {
				return err
			}
			began := time.Now()
			victim.kill()
			if err := deliver(otherThan(victim, globals), otherThan(victim, zones)); err != nil {
				return err
			}
			times = append(times, time.Since(began))
			if err := s.restart(ctx, victim); err != nil {
				return err
			}
		}
		s.report.add(row{work: "failover: from SIGKILL to the next edit in the zone", server: "the " + end.name + "'s replica", times: times, target: "2 s"})
	}
	return nil
}

func (c *controlPlane) holds(ctx context.Context, isWanted func(*api.Resource) bool) error {
	listing, err := c.List(ctx, api.MeshTimeoutType, client.ListOptions{NameContains: "policy-0"})
	if err == nil && !slices.ContainsFunc(listing.Resources, isWanted) {
		return errors.New("the edit has not arrived")
	}
	return err
}

func holderAmong(ctx context.Context, replicas []*controlPlane) (*controlPlane, error) {
	for _, replica := range replicas {
		if links, err := replica.metric(ctx, "kds_connected_peers"); err != nil || links > 0 {
			return replica, err
		}
	}
	return nil, errors.New("no replica holds the link")
}

func otherThan(victim *controlPlane, replicas []*controlPlane) *controlPlane {
	if replicas[0] == victim {
		return replicas[1]
	}
	return replicas[0]
}
