package api

import (
	"net"
	"net/url"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api/meshpb"
)

// MeshType is the type of [meshpb.Mesh].
const MeshType Type = "Mesh"

func meshDescriptor() *Descriptor {
	return &Descriptor{
		Type: MeshType, Plural: "meshes", ShortName: "m", Flow: FlowDown, KeepsName: true,
		NewSpec: func() Spec { return &meshpb.Mesh{} }, check: checkMesh,
		Effect: "they apply mtls, routing and meshServices.mode, and warn of each setting that they do not apply",
	}
}

func checkMesh(root field, r *Resource) {
	mesh := r.Spec.(*meshpb.Mesh)
	checkShortName(root, r)
	checkMutualTLS(root.at("mtls"), r.Name, mesh.GetMtls())
	checkBackends(root.at("tracing"), "defaultBackend", mesh.GetTracing().GetDefaultBackend(), mesh.GetTracing().GetBackends(), checkTracingBackend)
	checkBackends(root.at("logging"), "defaultBackend", mesh.GetLogging().GetDefaultBackend(), mesh.GetLogging().GetBackends(), checkLoggingBackend)
	checkBackends(root.at("metrics"), "enabledBackend", mesh.GetMetrics().GetEnabledBackend(), mesh.GetMetrics().GetBackends(), checkMetricsBackend)
	membership := root.at("constraints").at("dataplaneProxy")
	checkMembership(membership.at("requirements"), mesh.GetConstraints().GetDataplaneProxy().GetRequirements())
	checkMembership(membership.at("restrictions"), mesh.GetConstraints().GetDataplaneProxy().GetRestrictions())
	if mesh.GetRouting().GetZoneEgress() && mesh.GetMtls().GetEnabledBackend() == "" {
		root.at("mtls").invalidf("must be enabled when routing.zoneEgress is set")
	}
	warnOfIgnoredMeshFields(root, mesh)
}

func warnOfIgnoredMeshFields(root field, mesh *meshpb.Mesh) {
	if passthrough := mesh.GetNetworking().GetOutbound().GetPassthrough(); passthrough != nil && !passthrough.GetValue() {
		root.at("networking").at("outbound").at("passthrough").unenforced("their proxies do not intercept or block other traffic")
	}
	if len(mesh.GetTracing().GetBackends()) > 0 {
		root.at("tracing").ignored("it starts no tracing; use a MeshTrace")
	}
	if len(mesh.GetLogging().GetBackends()) > 0 {
		root.at("logging").ignored("it starts no logging; use a MeshAccessLog")
	}
	if len(mesh.GetMetrics().GetBackends()) > 0 {
		root.at("metrics").ignored("it opens no port; use a MeshMetric")
	}
}

type namedBackend interface {
	GetName() string
}

// checkBackends checks a list of backends, and the field that picks one by name.
func checkBackends[B namedBackend](f field, choiceField, choice string, backends []B, checkBackend func(field, B)) {
	names := seen{}
	for i, backend := range backends {
		names.once(f.at("backends").index(i).at("name"), backend.GetName())
		checkBackend(f.at("backends").index(i), backend)
	}
	if choice != "" && !names[choice] {
		f.at(choiceField).invalidf("%q is not the name of one of the backends", choice)
	}
}

func confText(conf *structpb.Struct, name string) string {
	return conf.GetFields()[name].GetStringValue()
}

func checkTracingBackend(f field, backend *meshpb.TracingBackend) {
	checkRequired(f.at("name"), backend.GetName())
	if sampling := backend.GetSampling().GetValue(); sampling < 0 || sampling > 100 {
		f.at("sampling").invalidf("must be from 0 to 100")
	}
	checkOneOf(f.at("type"), backend.GetType(), []string{"zipkin", "datadog"})
	switch backend.GetType() {
	case "zipkin":
		if collector, err := url.ParseRequestURI(confText(backend.GetConf(), "url")); err != nil || collector.Port() == "" {
			f.at("conf").at("url").invalidf("must be a URL with a port")
		}
	case "datadog":
		checkRequired(f.at("conf").at("address"), confText(backend.GetConf(), "address"))
	}
}

func checkLoggingBackend(f field, backend *meshpb.LoggingBackend) {
	checkRequired(f.at("name"), backend.GetName())
	checkOneOf(f.at("type"), backend.GetType(), []string{"file", "tcp"})
	switch backend.GetType() {
	case "file":
		checkRequired(f.at("conf").at("path"), confText(backend.GetConf(), "path"))
	case "tcp":
		checkHostPort(f.at("conf").at("address"), confText(backend.GetConf(), "address"))
	}
}

func checkMetricsBackend(f field, backend *meshpb.MetricsBackend) {
	checkOneOf(f.at("type"), backend.GetType(), []string{"prometheus"})
}

func checkMembership(f field, rules []*meshpb.Constraints_Rule) {
	for i, rule := range rules {
		if len(rule.GetTags()) == 0 {
			f.index(i).at("tags").invalidf("needs at least one tag")
		}
		checkTagSelector(f.index(i).at("tags"), rule.GetTags())
	}
}

func checkRequired(f field, value string) {
	if value == "" {
		f.invalidf("is required")
	}
}

func checkHostPort(f field, address string) {
	if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
		f.invalidf("must be HOST:PORT")
	}
}
