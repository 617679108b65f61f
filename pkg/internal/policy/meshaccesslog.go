package policy

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/logformat"
	"github.com/kds-mesh/kds/internal/naming"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func meshAccessLogApplier() applier {
	return applier{
		typ:      api.MeshAccessLogType,
		inbound:  func(b *builder, l *plain.Listener, inbound *meshpb.Inbound) { l.Logs = b.inboundLogs(l, inbound) },
		outbound: func(b *builder, l *plain.Listener, called service) { l.Logs = b.outboundLogs(l, called) },
	}
}

// The formats of a backend that names none are Kuma's, which people's parsers expect.
const (
	connectionFormat = `[%START_TIME%] %RESPONSE_FLAGS% %KUMA_MESH% %KUMA_SOURCE_ADDRESS_WITHOUT_PORT%(%KUMA_SOURCE_SERVICE%)->` +
		`%UPSTREAM_HOST%(%KUMA_DESTINATION_SERVICE%) took %DURATION%ms, sent %BYTES_SENT% bytes, received: %BYTES_RECEIVED% bytes`
	requestFormat = `[%START_TIME%] %KUMA_MESH% "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" %RESPONSE_CODE% %RESPONSE_FLAGS% ` +
		`%BYTES_RECEIVED% %BYTES_SENT% %DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% "%REQ(X-FORWARDED-FOR)%" "%REQ(USER-AGENT)%" ` +
		`"%REQ(X-B3-TRACEID?X-DATADOG-TRACEID)%" "%REQ(X-REQUEST-ID)%" "%REQ(:AUTHORITY)%" "%KUMA_SOURCE_SERVICE%" "%KUMA_DESTINATION_SERVICE%" ` +
		`"%KUMA_SOURCE_ADDRESS_WITHOUT_PORT%" "%UPSTREAM_HOST%"`
)

// inboundLogs follows Kuma, where rules do not merge: each writes to its own backends.
// Only an empty list for all clients overrides those that are weaker.
func (b *builder) inboundLogs(listener *plain.Listener, inbound *meshpb.Inbound) []plain.AccessLog {
	var logs []plain.AccessLog
	for _, e := range inboundEntries(b, inbound, func(p *api.MeshAccessLog) []forClients[api.AccessLogging] { return clientRules(p.From, p.Rules) }) {
		clients := e.conf.clients
		switch {
		case slices.ContainsFunc(clients, plain.Client.IsAnyone):
			if clients = nil; len(e.conf.conf.Backends) == 0 {
				logs = nil
			}
		case len(clients) == 0:
			continue
		case listener.Mesh == nil || listener.Mesh.Dormant:
			b.problemf("%s names clients, and only mTLS tells them apart: those entries do not apply", titleOf(e.policy))
		}
		for _, log := range b.accessLogs(listener, e.conf.conf, e.policy) {
			if log.Clients = clients; !slices.ContainsFunc(logs, func(l plain.AccessLog) bool { return reflect.DeepEqual(l, log) }) {
				logs = append(logs, log)
			}
		}
	}
	return logs
}

// outboundLogs gives a route logs of its own only where they differ, so that routes come and go without an edit of the listener.
func (b *builder) outboundLogs(listener *plain.Listener, called service) []plain.AccessLog {
	logsOf := func(route *api.Resource) []plain.AccessLog {
		entries := outboundEntries(b, called, route, func(p *api.MeshAccessLog) []api.Entry[api.AccessLogging] { return p.To })
		if len(entries) == 0 {
			return nil
		}
		strongest := entries[len(entries)-1]
		return b.accessLogs(listener, strongest.conf, strongest.policy)
	}
	common := logsOf(nil)
	if listener.HTTP == nil || !slices.ContainsFunc(b.general, logsRoutes) {
		return common
	}
	rules := b.mergedRules(called)
	slices.SortStableFunc(rules, func(x, y rule) int { return cmp.Compare(x.policy.DisplayName(), y.policy.DisplayName()) })
	var own []plain.AccessLog
	var excepted []string
	for _, r := range rules {
		name := r.policy.DisplayName()
		if logs := logsOf(r.policy); !slices.Contains(excepted, name) && !reflect.DeepEqual(logs, common) {
			excepted = append(excepted, name)
			for _, log := range logs {
				log.OnlyRoute = name
				own = append(own, log)
			}
		}
	}
	for i := range common {
		common[i].ExceptRoutes = excepted
	}
	return append(common, own...)
}

func logsRoutes(policy *api.Resource) bool {
	spec, ok := policy.Spec.(*api.MeshAccessLog)
	return ok && slices.ContainsFunc(spec.Destinations(), func(ref api.TargetRef) bool { return ref.Kind == api.KindMeshHTTPRoute })
}

func (b *builder) accessLogs(listener *plain.Listener, settings api.AccessLogging, policy *api.Resource) []plain.AccessLog {
	values := logformat.Values{
		Mesh: b.proxy.Mesh, Zone: b.proxy.Zone(), Workload: b.workloadID(), Address: b.proxy.Spec.(*meshpb.Dataplane).GetNetworking().GetAddress(),
		Direction: "OUTBOUND", Source: b.ownService(), Destination: cmp.Or(listener.Service, b.ownService()),
	}
	if listener.Inbound {
		values.Direction, values.Source = "INBOUND", unknownService
	}
	usual := connectionFormat
	if listener.HTTP != nil {
		usual = requestFormat
	}
	var logs []plain.AccessLog
	for _, sink := range settings.Backends {
		log, err := b.accessLog(sink, usual)
		if err != nil {
			b.problemf("%s: a backend is left out: %v", titleOf(policy), err)
			continue
		}
		log.Entry = expanded(log.Entry, values)
		for i, attribute := range log.Attributes {
			log.Attributes[i].Value = logformat.Expand(attribute.Value, values)
		}
		logs = append(logs, log)
	}
	return logs
}

func (b *builder) accessLog(sink api.LogSink, usual string) (plain.AccessLog, error) {
	switch sink.Type {
	case "File":
		log := formatted(sink.File.Format, usual)
		log.File = sink.File.Path
		return log, nil
	case "Tcp":
		log := formatted(sink.TCP.Format, usual)
		server, err := naming.ParseServer(sink.TCP.Address, 0)
		log.Collector = &plain.Collector{Wire: plain.OverLines, Host: server.Host, Port: server.Port}
		return log, err
	default:
		collector, err := b.otelCollector(sink.OpenTelemetry.Collector, "logs")
		log := plain.AccessLog{Collector: &collector, Entry: plain.LogValue{Text: usual}, Resource: b.whereabouts()}
		if body := sink.OpenTelemetry.Body; len(body) > 0 && string(body) != "null" {
			log.Entry = logBody(body)
		}
		for _, attribute := range sink.OpenTelemetry.Attributes {
			log.Attributes = append(log.Attributes, plain.Attribute(attribute))
		}
		return log, err
	}
}

func formatted(format *api.LogFormat, usual string) plain.AccessLog {
	if format == nil {
		return plain.AccessLog{Entry: plain.LogValue{Text: usual}}
	}
	log := plain.AccessLog{OmitEmpty: valueOr(format.OmitEmptyValues, false)}
	if format.Type == "Plain" {
		log.Entry.Text = *format.Plain
		return log
	}
	for _, member := range format.JSON {
		log.Entry.Members = slices.DeleteFunc(log.Entry.Members, func(m plain.LogMember) bool { return m.Key == member.Key })
		log.Entry.Members = append(log.Entry.Members, plain.LogMember{Key: member.Key, Value: plain.LogValue{Text: member.Value}})
	}
	return log
}

// anyValue is OpenTelemetry's type of that name, as JSON.
type anyValue struct {
	String json.RawMessage `json:"stringValue"`
	Bool   json.RawMessage `json:"boolValue"`
	Int    json.RawMessage `json:"intValue"`
	Double json.RawMessage `json:"doubleValue"`
	Array  struct {
		Values []json.RawMessage `json:"values"`
	} `json:"arrayValue"`
	Object struct {
		Values []struct {
			Key   string          `json:"key"`
			Value json.RawMessage `json:"value"`
		} `json:"values"`
	} `json:"kvlistValue"`
}

// logBody reads an anyValue, whose scalars Envoy takes only as text. Other JSON is text too.
func logBody(body json.RawMessage) plain.LogValue {
	var (
		value  plain.LogValue
		parsed anyValue
	)
	if json.Unmarshal(body, &value.Text) == nil {
		return value
	}
	_ = json.Unmarshal(body, &parsed) // what does not fit stays empty
	if scalar := slices.Concat(parsed.String, parsed.Bool, parsed.Int, parsed.Double); len(scalar) > 0 {
		return logBody(scalar)
	}
	for _, item := range parsed.Array.Values {
		value.Items = append(value.Items, logBody(item))
	}
	for _, member := range parsed.Object.Values {
		value.Members = append(value.Members, plain.LogMember{Key: member.Key, Value: logBody(member.Value)})
	}
	if len(value.Items)+len(value.Members) == 0 {
		value.Text = string(body)
	}
	return value
}

func expanded(value plain.LogValue, values logformat.Values) plain.LogValue {
	value.Text = logformat.Expand(value.Text, values)
	for i := range value.Items {
		value.Items[i] = expanded(value.Items[i], values)
	}
	for i := range value.Members {
		value.Members[i].Value = expanded(value.Members[i].Value, values)
	}
	return value
}
