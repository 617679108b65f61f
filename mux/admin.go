package mux

import (
	"context"

	"github.com/kds-mesh/kds/api"
)

// AdminOutput is one of the things that a proxy's admin port shows.
type AdminOutput string

// The outputs that the global can fetch through a zone.
const (
	ConfigDump AdminOutput = "xds"
	Stats      AdminOutput = "stats"
	Clusters   AdminOutput = "clusters"
)

// AdminQuery asks a zone for output of one of its proxies.
type AdminQuery struct {
	// Proxy is the key in the zone, not that of the synced copy.
	Proxy  api.Key
	Output AdminOutput
	// IncludeEndpoints is for ConfigDump, JSON for Stats and Clusters, and UsedOnly for Stats.
	IncludeEndpoints, JSON, UsedOnly bool
	// Question, with ConfigDump, asks a kds zone for its own account of the proxy. Any other sends the dump.
	Question []byte
}

// AdminHandler answers a query in a zone.
type AdminHandler func(ctx context.Context, query AdminQuery) ([]byte, error)
