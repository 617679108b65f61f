package sidecar

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
)

// fallbackWait is how long the zone gets, after a rejection, to bring Envoy to its last good configuration.
const fallbackWait = 2 * time.Second

// runsLastGood reports whether an Envoy that has rejected a change can serve all
// the same: it has acknowledged some configuration whole, with every listener of its own.
func (s *sidecar) runsLastGood(ctx context.Context, process *envoyProcess) bool {
	ctx, cancel := context.WithTimeout(ctx, fallbackWait)
	defer cancel()
	return poll(ctx, func() (bool, error) {
		stored, err := s.Zone.Get(ctx, s.Proxy.Key)
		if err != nil || !inventory.IsPresent(stored) || !process.isLive(ctx) {
			return false, err
		}
		listeners, err := process.call(ctx, http.MethodGet, "/listeners")
		for _, port := range s.listenerPorts() {
			if !strings.Contains(listeners, fmt.Sprintf(":%d\n", port)) {
				return false, err
			}
		}
		return err == nil, err
	}) == nil
}

func (s *sidecar) listenerPorts() []uint32 {
	dataplane, _ := s.Proxy.Spec.(*meshpb.Dataplane)
	var ports []uint32
	for _, inbound := range dataplane.GetNetworking().GetInbound() {
		if dataplane.GetNetworking().IsProxied(inbound) {
			ports = append(ports, inbound.GetPort())
		}
	}
	for _, outbound := range dataplane.GetNetworking().GetOutbound() {
		ports = append(ports, outbound.GetPort())
	}
	return ports
}
