package envoy

import (
	"strconv"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/file/v3"
	celv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/cel/v3"
	otellogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/open_telemetry/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	otlpv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func (m *Messages) accessLogs(c chain) []*accesslogv3.AccessLog {
	var logs []*accesslogv3.AccessLog
	for _, log := range c.Logs {
		name, config := m.logger(log)
		logs = append(logs, &accesslogv3.AccessLog{
			Name: "envoy.access_loggers." + name, Filter: m.logFilter(log), ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: m.pack(config)},
		})
	}
	return logs
}

func (m *Messages) logger(log plain.AccessLog) (name string, config validated) {
	// The standard streams cannot be opened by path when they are sockets, as under systemd.
	switch log.File {
	case "":
		return "open_telemetry", m.collectorLog(log)
	case "/dev/stdout":
		return "stdout", &streamv3.StdoutAccessLog{AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: logFormat(log)}}
	case "/dev/stderr":
		return "stderr", &streamv3.StderrAccessLog{AccessLogFormat: &streamv3.StderrAccessLog_LogFormat{LogFormat: logFormat(log)}}
	default:
		return "file", &filev3.FileAccessLog{Path: log.File, AccessLogFormat: &filev3.FileAccessLog_LogFormat{LogFormat: logFormat(log)}}
	}
}

func logFormat(log plain.AccessLog) *corev3.SubstitutionFormatString {
	format := &corev3.SubstitutionFormatString{OmitEmptyValues: log.OmitEmpty}
	if log.Entry.Members == nil {
		format.Format = &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inlineText(log.Entry.Text + "\n")}
		return format
	}
	members := map[string]*structpb.Value{}
	for _, member := range log.Entry.Members {
		members[member.Key] = structpb.NewStringValue(member.Value.Text)
	}
	format.Format = &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: &structpb.Struct{Fields: members}}
	return format
}

func (m *Messages) collectorLog(log plain.AccessLog) *otellogv3.OpenTelemetryAccessLogConfig {
	if log.Collector.Wire == plain.OverLines {
		log.Entry = linePieces(log)
	}
	config := &otellogv3.OpenTelemetryAccessLogConfig{
		LogName: "MeshAccessLog", Body: otlpValue(log.Entry), Attributes: otlpAttributes(log.Attributes), ResourceAttributes: otlpAttributes(log.Resource),
	}
	config.GrpcService, config.HttpService = m.otlpService(forLogs, *log.Collector)
	return config
}

func otlpAttributes(attributes []plain.Attribute) *otlpv1.KeyValueList {
	list := &otlpv1.KeyValueList{}
	for _, attribute := range attributes {
		list.Values = append(list.Values, &otlpv1.KeyValue{Key: attribute.Key, Value: otlpValue(plain.LogValue{Text: attribute.Value})})
	}
	return list
}

func otlpValue(value plain.LogValue) *otlpv1.AnyValue {
	switch {
	case value.Members != nil:
		object := &otlpv1.KeyValueList{}
		for _, member := range value.Members {
			object.Values = append(object.Values, &otlpv1.KeyValue{Key: member.Key, Value: otlpValue(member.Value)})
		}
		return &otlpv1.AnyValue{Value: &otlpv1.AnyValue_KvlistValue{KvlistValue: object}}
	case value.Items != nil:
		list := &otlpv1.ArrayValue{}
		for _, item := range value.Items {
			list.Values = append(list.Values, otlpValue(item))
		}
		return &otlpv1.AnyValue{Value: &otlpv1.AnyValue_ArrayValue{ArrayValue: list}}
	default:
		return &otlpv1.AnyValue{Value: &otlpv1.AnyValue_StringValue{StringValue: value.Text}}
	}
}

// logFilter is nil for a log of everything. A condition that cannot be evaluated, as without TLS, is false.
func (m *Messages) logFilter(log plain.AccessLog) *accesslogv3.AccessLogFilter {
	var all, clients []string
	if log.OnlyRoute != "" {
		all = append(all, "xds.route_name == "+strconv.Quote(log.OnlyRoute))
	}
	for _, name := range log.ExceptRoutes {
		all = append(all, "xds.route_name != "+strconv.Quote(name))
	}
	for _, client := range log.Clients {
		clients = append(clients, clientCondition(client))
	}
	if clients != nil {
		all = append(all, "("+strings.Join(clients, " || ")+")")
	}
	if all == nil {
		return nil
	}
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ExtensionFilter{ExtensionFilter: &accesslogv3.ExtensionFilter{
		Name:       "envoy.access_loggers.extension_filters.cel",
		ConfigType: &accesslogv3.ExtensionFilter_TypedConfig{TypedConfig: m.pack(&celv3.ExpressionFilter{Expression: strings.Join(all, " && ")})},
	}}}
}

// clientCondition sees only the first URI of a certificate.
func clientCondition(client plain.Client) string {
	var all []string
	for _, uri := range client.URIs {
		if uri.Prefix {
			all = append(all, "connection.uri_san_peer_certificate.startsWith("+strconv.Quote(uri.Value)+")")
		} else {
			all = append(all, "connection.uri_san_peer_certificate == "+strconv.Quote(uri.Value))
		}
	}
	if client.SNI != "" {
		all = append(all, "connection.requested_server_name == "+strconv.Quote(client.SNI))
	}
	return strings.Join(all, " && ")
}
