package envoy

import (
	_ "embed"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	codecv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/upstream_codec/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcppoolv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/tcp/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/internal/logformat"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

const luaFilter = "envoy.filters.http.lua"

//go:embed loglines.lua
var logLinesScript string

// sendAsLines makes up for Envoy having no logger that writes to a socket. The
// OpenTelemetry logger posts a batch to this cluster, whose script turns it into
// lines and whose connection pool sends only the body.
func (m *Messages) sendAsLines(cluster *clusterv3.Cluster) {
	cluster.UpstreamConfig = &corev3.TypedExtensionConfig{Name: "envoy.upstreams.http.tcp", TypedConfig: m.pack(&tcppoolv3.TcpConnectionPoolProto{})}
	envoyproto.Visit(cluster, func(part proto.Message) bool {
		options, ok := part.(*upstreamhttpv3.HttpProtocolOptions)
		if ok {
			options.HttpFilters = []*hcmv3.HttpFilter{
				m.httpFilter(luaFilter, &luav3.Lua{DefaultSourceCode: inlineText(logLinesScript)}),
				m.httpFilter("envoy.filters.http.upstream_codec", &codecv3.UpstreamCodec{}),
			}
		}
		return ok
	})
}

// linePieces lays an entry out for the script, whose comment has the form of the keys.
func linePieces(log plain.AccessLog) plain.LogValue {
	var pieces plain.LogValue
	add := func(layout, name, format string) {
		presence := "!"
		if parts := logformat.Split(format); log.OmitEmpty && len(parts) == 1 && logformat.IsVariable(parts[0]) {
			presence = "?"
		}
		pieces.Members = append(pieces.Members, plain.LogMember{Key: layout + presence + name, Value: plain.LogValue{Text: format}})
	}
	for _, member := range log.Entry.Members {
		add("j", member.Key, member.Value.Text)
	}
	switch {
	case log.Entry.Members != nil:
	case log.OmitEmpty:
		for _, piece := range logformat.Split(log.Entry.Text) {
			add("t", "", piece)
		}
	default:
		add("t", "", log.Entry.Text)
	}
	return pieces
}
