package policy

import (
	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
)

// meshTLSSettings is the merged MeshTLS of an inbound or, for nil, of the proxy.
func (b *builder) meshTLSSettings(inbound *meshpb.Inbound) api.InboundTLS {
	return merged(inboundEntries(b, inbound, func(p *api.MeshTLS) []api.InboundTLS { return defaultsOf(p.From, p.Rules) }))
}

// meshCiphers are those that a MeshTLS may name.
func meshCiphers() []string {
	return []string{
		"ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-RSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES256-GCM-SHA384",
		"ECDHE-RSA-AES256-GCM-SHA384", "ECDHE-ECDSA-CHACHA20-POLY1305", "ECDHE-RSA-CHACHA20-POLY1305",
	}
}
