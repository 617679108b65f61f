package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func policy(number, timeout int) string {
	return fmt.Sprintf(`{type: MeshTimeout, name: policy-%d, spec: {targetRef: {kind: Dataplane, labels: {app: app-%[1]d}},
		to: [{targetRef: {kind: Mesh}, default: {http: {requestTimeout: %ds}}}]}}`, number, timeout)
}

// measureFanOut runs a real global, with --insecure, against simulated zones. Each is
// the product's own client, which decodes, validates and stores in memory.
func (s *system) measureFanOut(ctx context.Context) error {
	global, err := s.startControlPlane(ctx, "kds-global", "--kds-addr", "--insecure")
	if err != nil {
		return err
	}
	var policies []string
	for i := range s.policies {
		policies = append(policies, policy(i, 1))
	}
	if _, err := global.apply(ctx, policies...); err != nil {
		return err
	}
	zones, err := s.fillZones(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	s.connect(ctx, zones, global.address)
	if err := until(ctx, func() error { return s.checkSynced(ctx, global, zones) }); err != nil {
		return err
	}
	s.report.add(row{work: "first sync", server: "kds", times: samples{time.Since(began)}})
	var edits samples
	for i := range s.edits {
		elapsed, err := timeEdit(ctx, global, zones, i%s.policies, i+2)
		if err != nil {
			return err
		}
		edits = append(edits, elapsed)
	}
	cores, idleErr := s.idleCores(ctx, global.process)
	peak, err := global.peak()
	s.report.add(row{work: "an edit reaches the last zone", server: "kds", times: edits, peak: peak}, row{work: "idle", server: "kds", cores: cores})
	return errors.Join(idleErr, err)
}

func zoneName(i int) string { return fmt.Sprint("zone-", i) }

func (s *system) fillZones(ctx context.Context) ([]store.Store, error) {
	zones := make([]store.Store, s.zones)
	for z := range zones {
		var documents []string
		for i := z; i < s.services; i += s.zones {
			documents = append(documents, fmt.Sprintf(
				"{type: MeshService, name: service-%d, spec: {selector: {dataplaneTags: {app: app-%[1]d}}, ports: [{port: 80, appProtocol: http}]}}", i))
		}
		services, err := parse(documents...)
		if err != nil {
			return nil, err
		}
		zones[z] = memory.New(api.NewTypes())
		if _, err := zones[z].Update(ctx, func(tx store.Tx) error {
			for _, service := range services {
				if _, err := tx.Put(service); err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return zones, nil
}

func (s *system) connect(ctx context.Context, zones []store.Store, address string) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	s.stops = append(s.stops, func() { cancel(); running.Wait() })
	for z, state := range zones {
		link := mux.NewClient(mux.ClientConfig{
			Config: mux.Config{
				Store: state, Callback: reconcile.ZoneSyncCallback(state),
				Generator: reconcile.NewSnapshotGenerator(state, reconcile.ZoneProvidedFilter, reconcile.ZoneResourceMapper(zoneName(z))),
			},
			Zone: zoneName(z),
			Dial: func(options ...grpc.DialOption) (*grpc.ClientConn, error) {
				return grpc.NewClient(address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
			},
		})
		running.Go(func() { _ = link.Run(ctx) }) // a zone that fails never shows as synced
	}
}

func (s *system) checkSynced(ctx context.Context, global *controlPlane, zones []store.Store) error {
	links, err := global.Links(ctx)
	if err != nil || len(links) < len(zones) || slices.ContainsFunc(links, func(link rest.Link) bool { return link.State != rest.Synced }) {
		return errors.Join(err, errors.New("not every zone is synced"))
	}
	for z, state := range zones {
		policies, services := slices.Collect(state.Snapshot().List(api.MeshTimeoutType, "")), slices.Collect(state.Snapshot().List(api.MeshServiceType, ""))
		if len(policies) < s.policies || len(services) != s.services {
			return fmt.Errorf("%s holds %d policies and %d services", zoneName(z), len(policies), len(services))
		}
	}
	return nil
}

// timeEdit runs until every zone has stored the new value.
func timeEdit(ctx context.Context, global *controlPlane, zones []store.Store, number, timeout int) (time.Duration, error) {
	began, err := global.apply(ctx, policy(number, timeout))
	if err != nil {
		return 0, err
	}
	key := api.Key{Type: api.MeshTimeoutType, Mesh: api.DefaultMesh, Name: reconcile.HashedName(api.DefaultMesh, fmt.Sprint("policy-", number), "", "")}
	hasEdit := func(state store.Snapshot) bool {
		return state.Get(key).Spec.(*api.MeshTimeout).To[0].Default.HTTP.RequestTimeout.Or(0) == time.Duration(timeout)*time.Second
	}
	for _, zone := range zones {
		for state := zone.Snapshot(); !hasEdit(state); state = zone.Snapshot() {
			select {
			case <-state.Next():
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
	}
	return time.Since(began), nil
}
