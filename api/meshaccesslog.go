package api

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/kds-mesh/kds/internal/logformat"
)

// MeshAccessLogType is the type of [MeshAccessLog].
const MeshAccessLogType Type = "MeshAccessLog"

// MeshAccessLog makes a proxy log its requests and connections.
type MeshAccessLog struct {
	TargetRef *TargetRef                  `json:"targetRef,omitempty"`
	To        []Entry[AccessLogging]      `json:"to,omitzero"`
	From      []Entry[AccessLogging]      `json:"from,omitzero"`
	Rules     []ClientRule[AccessLogging] `json:"rules,omitzero"`
}

// AccessLogging is the settings of a MeshAccessLog. An empty list turns logging off.
type AccessLogging struct {
	Backends []LogSink `json:"backends,omitzero"`
}

// LogSink is where log entries go. Type names the one field that is set.
type LogSink struct {
	Type          string            `json:"type" enum:"Tcp,File,OpenTelemetry"`
	TCP           *TCPLogSink       `json:"tcp,omitempty"`
	File          *FileLogSink      `json:"file,omitempty"`
	OpenTelemetry *CollectorLogSink `json:"openTelemetry,omitempty"`
}

// TCPLogSink streams entries to a server.
type TCPLogSink struct {
	Format  *LogFormat `json:"format,omitempty"`
	Address string     `json:"address"`
}

// FileLogSink appends entries to a file on the proxy's host.
type FileLogSink struct {
	Format *LogFormat `json:"format,omitempty"`
	Path   string     `json:"path"`
}

// CollectorLogSink sends entries to an OpenTelemetry collector.
type CollectorLogSink struct {
	Collector
	Attributes []LogField      `json:"attributes,omitzero"`
	Body       json.RawMessage `json:"body,omitempty"`
}

// LogFormat is the form of an entry, with Envoy's %VARIABLES% in it.
type LogFormat struct {
	Type            string     `json:"type" enum:"Plain,Json"`
	Plain           *string    `json:"plain,omitempty"`
	JSON            []LogField `json:"json,omitzero"`
	OmitEmptyValues *bool      `json:"omitEmptyValues,omitempty" default:"false"`
}

// LogField is one member of a structured entry.
type LogField struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

var attributeNamePattern = regexp.MustCompile(`^[a-z][a-z0-9]*([._][a-z0-9]+)*$`)

// IsSpec implements [Spec].
func (*MeshAccessLog) IsSpec() {}

// Target implements [Policy].
func (p *MeshAccessLog) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshAccessLog) Destinations() []TargetRef { return targetsOf(p.To) }

func meshAccessLogDescriptor() *Descriptor {
	return policyDescriptor(MeshAccessLogType, "meshaccesslogs", "mal", func() Spec { return &MeshAccessLog{} }, checkMeshAccessLog).
		withConditions().applied("they apply it to sidecars")
}

func checkMeshAccessLog(root field, r *Resource) {
	policy, spec := r.Spec.(*MeshAccessLog), root.at("spec")
	checkTarget(root, r, len(policy.From)+len(policy.Rules) > 0, KindMeshGateway)
	checkAnySet(spec, "to, from or rules", len(policy.To)+len(policy.From)+len(policy.Rules) > 0)
	checkRulesAlone(spec, len(policy.Rules), len(policy.To)+len(policy.From), "to or from")
	destinations := meshAndServices(KindMeshHTTPRoute)
	if policy.TargetRef.OrMesh().Kind == KindMeshGateway {
		destinations = []Kind{KindMesh}
	}
	checkEntries(spec.at("to"), policy.To, destinations...)
	checkEntries(spec.at("from"), policy.From, KindMesh)
	checkDefaults(spec.at("to"), policy.To, checkAccessLogging)
	checkDefaults(spec.at("from"), policy.From, checkAccessLogging)
	for i, rule := range policy.Rules {
		checkClientsNamed(spec.at("rules").index(i).at("matches").leniently(), rule.Matches)
		checkAccessLogging(spec.at("rules").index(i).at("default"), rule.Default)
		if len(rule.Matches) > 0 && rule.Default.Backends != nil && len(rule.Default.Backends) == 0 {
			spec.at("rules").index(i).at("default").at("backends").ignored("an empty list turns logging off only in a rule without matches")
		}
	}
}

func checkAccessLogging(f field, settings AccessLogging) {
	checkAnySet(f, "backends; an empty list turns logging off", settings.Backends != nil)
}

func (s LogSink) check(f field) {
	checkVariant(f, s.Type,
		variant{"Tcp", "tcp", s.TCP != nil},
		variant{"File", "file", s.File != nil},
		variant{"OpenTelemetry", "openTelemetry", s.OpenTelemetry != nil},
	)
	switch {
	case s.Type == "Tcp" && s.TCP != nil:
		checkURL(f.at("tcp").at("address"), s.TCP.Address, "logs.example:5000", 0)
		checkLogFormat(f.at("tcp").at("format"), s.TCP.Format)
	case s.Type == "File" && s.File != nil:
		checkAbsolutePath(f.at("file").at("path"), s.File.Path)
		checkLogFormat(f.at("file").at("format"), s.File.Format)
	case s.Type == "OpenTelemetry" && s.OpenTelemetry != nil:
		checkCollector(f.at("openTelemetry"), s.OpenTelemetry.Collector)
		checkLogVariables(f.at("openTelemetry").at("body"), string(s.OpenTelemetry.Body))
		for i, attribute := range s.OpenTelemetry.Attributes {
			checkLogVariables(f.at("openTelemetry").at("attributes").index(i).at("value"), attribute.Value)
			if !attributeNamePattern.MatchString(attribute.Key) || strings.HasPrefix(attribute.Key, "otel.") {
				f.at("openTelemetry").at("attributes").index(i).at("key").invalidf(
					"must be lower-case words joined by '.' or '_', and not start with \"otel.\"")
			}
		}
	}
}

func checkLogFormat(f field, format *LogFormat) {
	if format == nil {
		return
	}
	checkVariant(f, format.Type,
		variant{"Plain", "plain", format.Plain != nil && *format.Plain != ""},
		variant{"Json", "json", len(format.JSON) > 0},
	)
	if format.Plain != nil {
		checkLogVariables(f.at("plain"), *format.Plain)
	}
	if format.Type != "Json" {
		return
	}
	for i, member := range format.JSON {
		f := f.at("json").index(i)
		checkRequired(f.at("key"), member.Key)
		checkRequired(f.at("value"), member.Value)
		checkLogVariables(f.at("value"), member.Value)
		if !json.Valid([]byte(`{"` + member.Key + `":"` + member.Value + `"}`)) {
			f.invalidf("goes into JSON as written, so quotes, backslashes and line breaks must be escaped")
		}
	}
}

func checkLogVariables(f field, format string) {
	for _, mistake := range logformat.Mistakes(format) {
		f.warnf("%s", mistake)
	}
}
