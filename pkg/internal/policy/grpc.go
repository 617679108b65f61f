package policy

import (
	"cmp"
	"strings"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// grpc is HTTP2 to a listener and a cluster. Only retries and health checks tell the two apart.
const grpc plain.Protocol = "grpc"

func grpcOrTCP(appProtocol string) plain.Protocol {
	if strings.EqualFold(appProtocol, string(grpc)) {
		return grpc
	}
	return plain.TCP
}

func (b *builder) speaksGRPC(s service) bool {
	if s.resource != nil {
		return grpcOrTCP(s.port.AppProtocol) == grpc
	}
	topic := b.dependOn(named(grpcOf, b.proxy.Mesh, s.name()))
	return cmp.Or(b.protocol(topic), b.remoteProtocols[topic]) == grpc
}
