package xds

import (
	"fmt"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
)

// workload tells apart the proxies that have had one name. A history may hold keys, and a
// kuma-dp may take any name that is free, so the name alone gives no right to it.
type workload struct {
	Created time.Time `json:"created"`
	// Claims are what a token of Kuma's can be bound to, and whether the proxy made them itself.
	Claims string `json:"claims"`
}

func workloadOf(proxy *api.Resource) workload {
	dataplane, _ := proxy.Spec.(*meshpb.Dataplane)
	return workload{proxy.Created, fmt.Sprint(dataplane.TagSets(), proxy.Labels[api.CarriedLabel] != "")}
}

// continues is true after an edit, and for a proxy that was deleted and has come back as it was.
func (w workload) continues(earlier workload) bool {
	return w.Created.Equal(earlier.Created) || w.Claims == earlier.Claims
}

// serveWorkload forgets what was another's.
func (s *stream) serveWorkload(w workload) {
	if !w.continues(s.workload) {
		s.target, s.machine.fallback = nil, fallback{}
		clear(s.machine.fixedEndpoints)
	}
	if s.machine.good != nil && (!w.Created.Equal(s.workload.Created) || w.Claims != s.workload.Claims) {
		s.machine.historyChanged = true
	}
	s.workload = w
}
