package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api/client"
)

// routesPerListener sizes the large route push.
const routesPerListener = 50

// endpointTimes are from the call of apply to the first answer of the new endpoint, at the proxy that
// gets the large push and at one that does not. Push is until the large change is acknowledged.
type endpointTimes struct {
	own, bystander, push samples
}

// endpointSite is a zone whose two proxies call one endpoint, which moves between two backends.
type endpointSite struct {
	zone      *controlPlane
	backends  [2]int
	frontends [2]string
	moves     int
}

// measureEndpoints times a change of endpoint that is written just after a large change of routes or listeners.
func (s *system) measureEndpoints(ctx context.Context) error {
	site, err := s.startEndpointSite(ctx)
	var quiet, routes, listeners endpointTimes
	for i := 1; i <= s.pushes && err == nil; i++ {
		err = errors.Join(site.sample(ctx, &quiet, ""), site.sample(ctx, &routes, bulkRoutes(i)), site.sample(ctx, &listeners, bulkListeners(i)))
	}
	if err != nil {
		return err
	}
	s.report.add(row{work: "an endpoint moves, to the first request there", server: "kds", times: quiet.own})
	behind := func(large string, times endpointTimes) {
		work := fmt.Sprintf("the same behind %s (%s)", large, spell(times.push.median()))
		s.report.add(row{work: work, server: "kds, that proxy", times: times.own, result: ratio(times.own.median(), quiet.own.median(), "quiet")},
			row{work: work, server: "kds, another", times: times.bystander, result: ratio(times.bystander.median(), quiet.bystander.median(), "quiet")})
	}
	behind(fmt.Sprint(s.listeners*routesPerListener, " changed routes"), routes)
	behind(fmt.Sprint(s.listeners, " changed listeners"), listeners)
	return nil
}

func bulkRoutes(edition int) string {
	var rules []string
	for i := range routesPerListener {
		rules = append(rules, fmt.Sprintf("{matches: [{path: {type: Exact, value: /%d/%d}}], default: {backendRefs: [{kind: MeshService, name: bulk}]}}", edition, i))
	}
	return "{type: MeshHTTPRoute, name: bulk, spec: {to: [{targetRef: {kind: MeshService, name: bulk}, rules: [" + strings.Join(rules, ",") + "]}]}}"
}

// bulkListeners edits the one timeout that is part of a listener.
func bulkListeners(edition int) string {
	return fmt.Sprintf("{type: MeshTimeout, name: bulk, spec: {to: [{targetRef: {kind: MeshService, name: bulk}, default: {http: {requestHeadersTimeout: %ds}}}]}}", 10+edition)
}

func httpServer(service string, port int) string {
	return fmt.Sprintf("{type: Dataplane, name: %s, networking: {address: 127.0.0.1, inbound: [{port: %d, tags: {kuma.io/service: %[1]s, kuma.io/protocol: http}}]}}", service, port)
}

func (s *system) startEndpointSite(ctx context.Context) (*endpointSite, error) {
	zone, err := s.startControlPlane(ctx, "kds-zone", "--xds-addr", "--name", "east")
	if err != nil {
		return nil, err
	}
	site := &endpointSite{zone: zone, backends: s.startBackends()}
	if _, err := zone.apply(ctx, httpServer("backend", site.backends[0]), httpServer("bulk", site.backends[0]), bulkRoutes(0), bulkListeners(0)); err != nil {
		return nil, err
	}
	for i, bulk := range []int{s.listeners, 0} {
		var outbounds []string
		for j := range 1 + bulk {
			address, err := s.ports.Pick()
			if err != nil {
				return nil, err
			}
			service := "bulk"
			if j == 0 {
				service, site.frontends[i] = "backend", "http://"+address.String()
			}
			outbounds = append(outbounds, fmt.Sprintf("{port: %d, tags: {kuma.io/service: %s}}", address.Port(), service))
		}
		name := fmt.Sprint("web-", i)
		if _, err := zone.apply(ctx, fmt.Sprintf("{type: Dataplane, name: %s, networking: {address: 127.0.0.1, outbound: [%s]}}", name, strings.Join(outbounds, ","))); err != nil {
			return nil, err
		}
		if err := s.startEnvoy(ctx, zone, name, site.frontends[i]); err != nil {
			return nil, err
		}
	}
	return site, nil
}

// sample writes the large change, if there is one, and moves the endpoint as soon as that is stored.
func (e *endpointSite) sample(ctx context.Context, times *endpointTimes, large string) error {
	pushed := time.Now()
	if large != "" {
		var err error
		if pushed, err = e.zone.apply(ctx, large); err != nil {
			return err
		}
	}
	e.moves++
	move, err := parse(httpServer("backend", e.backends[e.moves%2]))
	if err != nil {
		return err
	}
	began := time.Now()
	applied, err := e.zone.Apply(ctx, move, client.ApplyOptions{})
	if err != nil {
		return err
	}
	var took [2]time.Duration
	for took[0] == 0 || took[1] == 0 {
		for i, frontend := range e.frontends {
			if took[i] != 0 {
				continue
			}
			if answer, err := get(ctx, frontend); err != nil {
				return fmt.Errorf("a request failed: %w", err)
			} else if answer == fmt.Sprint(e.moves%2) {
				took[i] = time.Since(began)
			}
		}
		time.Sleep(200 * time.Microsecond) // leaves the cores to what is measured
	}
	if behind, err := e.zone.ProxiesBehind(ctx, applied.Revision, time.Minute); err != nil || len(behind) > 0 {
		return errors.Join(err, fmt.Errorf("proxies are behind: %v", behind))
	}
	times.own, times.bystander, times.push = append(times.own, took[0]), append(times.bystander, took[1]), append(times.push, time.Since(pushed))
	if large != "" {
		time.Sleep(2 * drainTime) // so that freeing the old version falls into no later sample
	}
	return nil
}
