package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/bench/internal/simzone"
)

// fanOutLoad is what every contender gets.
type fanOutLoad struct {
	policies []*api.Resource
	// services are by zone.
	services [][]*api.Resource
	// timeout is the latest value of an edit, in seconds. Each edit has a new one.
	timeout *int
}

func policy(number, timeout int) string {
	return fmt.Sprintf(`{type: MeshTimeout, name: policy-%d, spec: {targetRef: {kind: Dataplane, labels: {app: app-%[1]d}},
		to: [{targetRef: {kind: Mesh}, default: {http: {requestTimeout: %ds}}}]}}`, number, timeout)
}

func policies(count, timeout int) []string {
	documents := make([]string, count)
	for i := range documents {
		documents[i] = policy(i, timeout)
	}
	return documents
}

// hasTimeout accepts the policies of the load that have this value.
func hasTimeout(seconds int) func(*api.Resource) bool {
	return func(r *api.Resource) bool {
		spec, ok := r.Spec.(*api.MeshTimeout)
		return ok && strings.HasPrefix(r.DisplayName(), "policy-") && spec.To[0].Default.HTTP.RequestTimeout.Or(0) == time.Duration(seconds)*time.Second
	}
}

func (s *system) newFanOutLoad(zones, servicesEach int) (load fanOutLoad, err error) {
	load.timeout = new(1)
	load.policies, err = parse(policies(s.policies, *load.timeout)...)
	for z := 0; z < zones && err == nil; z++ {
		var documents []string
		for i := range servicesEach {
			documents = append(documents, fmt.Sprintf(`{type: MeshService, name: service-%d, spec: {state: Available,
				selector: {dataplaneTags: {app: app-%[1]d}}, ports: [{port: 80, targetPort: 8080, appProtocol: http}]}}`, z*servicesEach+i))
		}
		var services []*api.Resource
		services, err = parse(documents...)
		load.services = append(load.services, services)
	}
	return load, err
}

func (l fanOutLoad) String() string { return fmt.Sprint(len(l.services), " zones") }

// everything is met by a zone that has every policy, and the services of all others.
func (l fanOutLoad) everything() simzone.Goal {
	return simzone.Goal{
		Count: len(l.policies) + (len(l.services)-1)*len(l.services[0]),
		Wants: func(r *api.Resource) bool { return r.Type == api.MeshServiceType || hasTimeout(1)(r) },
	}
}

// timing sums up the samples of one piece of work on one global.
type timing struct {
	cost
	simzone.Traffic
}

func (t timing) timePerByte() float64 {
	return t.times.median().Seconds() * float64(len(t.times)) / float64(t.Bytes)
}

// sample times work until every zone has met a goal. Its traffic includes what follows, such as ACKs.
func (c *contender) sample(ctx context.Context, into *timing, goal simzone.Goal, work func() (time.Time, error)) error {
	c.zones.TakeTraffic()
	c.zones.Expect(goal)
	err := c.measure(ctx, &into.cost, work, c.zones.Await)
	traffic := c.zones.TakeTraffic()
	into.Bytes, into.Responses = into.Bytes+traffic.Bytes, into.Responses+traffic.Responses
	into.Items, into.Listed = into.Items+traffic.Items, into.Listed+traffic.Listed
	return err
}

// connect has all zones dial at once.
func (c *contender) connect(ctx context.Context, into *timing, goal simzone.Goal) error {
	debug.FreeOSMemory() // so that no server's zones find their buffers ready
	return c.sample(ctx, into, goal, func() (time.Time, error) {
		began := time.Now()
		c.zones.Connect(ctx, c.address)
		return began, nil
	})
}

// edit changes one policy on each of the contenders in turn, so that all meet the same disturbances.
func (l fanOutLoad) edit(ctx context.Context, count int, contenders ...*contender) ([]timing, error) {
	timings := make([]timing, len(contenders))
	for range count {
		*l.timeout++
		edited, err := parse(policy(*l.timeout%len(l.policies), *l.timeout))
		for i := 0; i < len(contenders) && err == nil; i++ {
			c := contenders[i]
			err = c.sample(ctx, &timings[i], simzone.Goal{Count: 1, Wants: hasTimeout(*l.timeout)}, func() (time.Time, error) { return c.write(ctx, edited[0]) })
		}
		if err != nil {
			return nil, err
		}
	}
	return timings, nil
}
