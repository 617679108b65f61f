package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/e2e/bench/internal/floor"
	"github.com/kds-mesh/kds/e2e/bench/internal/simzone"
)

// contender is a server in the role of the global, with simulated zones of its own.
type contender struct {
	*controlPlane
	name  string
	zones *simzone.Fleet
	// write stores a policy, and returns when the call began.
	write func(context.Context, *api.Resource) (time.Time, error)
}

func (s *system) newContender(name string, plane *controlPlane, load fanOutLoad) (*contender, error) {
	zones, err := simzone.New(load.services)
	if err == nil {
		s.stops = append(s.stops, zones.Disconnect)
	}
	return &contender{controlPlane: plane, name: name, zones: zones}, err
}

func (s *system) startGlobal(ctx context.Context, load fanOutLoad) (*contender, error) {
	plane, err := s.startControlPlane(ctx, "kds-global", "--kds-addr", "--insecure")
	if err != nil {
		return nil, err
	}
	if _, err := plane.Apply(ctx, load.policies, client.ApplyOptions{}); err != nil {
		return nil, err
	}
	c, err := s.newContender("kds", plane, load)
	c.write = func(ctx context.Context, policy *api.Resource) (time.Time, error) { return plane.write(ctx, policy) }
	return c, err
}

// startFloor serves the very bytes that the zones of model have got, and repeats the edit that they got last.
func (s *system) startFloor(ctx context.Context, load fanOutLoad, model *contender) (*contender, error) {
	var items []floor.Item
	for _, item := range model.zones.Seen() {
		items = append(items, floor.Item{Type: item.Resource.Type, Zone: item.Resource.Zone(), Encoded: item.Encoded})
	}
	path := filepath.Join(s.dir, "floor")
	apiAddress, apiErr := s.ports.Pick()
	address, err := s.ports.Pick()
	if err := errors.Join(apiErr, err, floor.Save(path, items)); err != nil {
		return nil, err
	}
	plane := &controlPlane{url: "http://" + apiAddress.String(), address: address.String()}
	if plane.process, err = s.startRole("kds-floor", path, apiAddress.String(), plane.address); err != nil {
		return nil, err
	}
	c, err := s.newContender("floor", plane, load)
	c.write = func(ctx context.Context, policy *api.Resource) (time.Time, error) {
		return put(ctx, plane.url+"/"+string(policy.Type), model.zones.Wanted()[0].Encoded)
	}
	return c, errors.Join(err, c.awaitAPI(ctx, "/"))
}

func (s *system) startKumaGlobal(ctx context.Context, name string, load fanOutLoad, settings ...string) (*contender, error) {
	plane, err := s.startKuma(api.OriginGlobal, settings...)
	if err != nil {
		return nil, err
	}
	c, err := s.newContender(name, plane, load)
	c.write = plane.putInKuma
	err = errors.Join(err, c.awaitAPI(ctx, "/meshes/default"))
	for i := 0; i < len(load.policies) && err == nil; i++ {
		_, err = c.write(ctx, load.policies[i])
	}
	return c, err
}

func (c *controlPlane) awaitAPI(ctx context.Context, path string) error {
	return c.explain(until(ctx, func() error { _, err := get(ctx, c.url+path); return err }))
}

// put returns when the call began.
func put(ctx context.Context, url string, body []byte) (time.Time, error) {
	began := time.Now()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, bytes.NewReader(body))
	if err != nil {
		return began, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return began, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s answered %s: %s", url, response.Status, answer)
	}
	return began, err
}
