// Package legacy lists the types of Kuma's that kds refuses, and what replaces each.
package legacy

import "github.com/kds-mesh/kds/api"

// RetiredType is a type of Kuma's that kds refuses.
type RetiredType struct {
	Type api.Type
	// Plural is the type's segment in Kuma's REST paths, or "" for a kind that exists only on Kubernetes.
	Plural     string
	MeshScoped bool
	// Flow is how Kuma syncs the type, so a Kuma peer may ask for it or send it.
	Flow api.Flow
	// Replacement is a sentence that tells the user what to write instead.
	Replacement string
}

// RetiredTypes returns the types that kds refuses, by name.
func RetiredTypes() []RetiredType {
	synced := func(typ api.Type, plural, replacement string) RetiredType {
		return RetiredType{Type: typ, Plural: plural, MeshScoped: true, Flow: api.FlowDown, Replacement: replacement}
	}
	const noGateway = "Nothing replaces it: kds serves no built-in gateway."
	return []RetiredType{
		synced("CircuitBreaker", "circuit-breakers", "Use MeshCircuitBreaker."),
		{Type: "ContainerPatch", Replacement: "Nothing replaces it: the sidecar that kds injects cannot be patched."},
		synced("ExternalService", "external-services", "Use MeshExternalService."),
		synced("FaultInjection", "fault-injections", "Use MeshFaultInjection."),
		synced("HealthCheck", "health-checks", "Use MeshHealthCheck."),
		{Type: "MeshGateway", Plural: "meshgateways", MeshScoped: true, Flow: api.FlowDown | api.FlowUp, Replacement: noGateway},
		{Type: "MeshGatewayConfig", Replacement: noGateway},
		{Type: "MeshGatewayInstance", Replacement: noGateway},
		synced("MeshGatewayRoute", "meshgatewayroutes", "Use MeshHTTPRoute or MeshTCPRoute."),
		synced("ProxyTemplate", "proxytemplates", "Use MeshProxyPatch."),
		synced("RateLimit", "rate-limits", "Use MeshRateLimit."),
		synced("Retry", "retries", "Use MeshRetry."),
		synced("Timeout", "timeouts", "Use MeshTimeout."),
		synced("TrafficLog", "traffic-logs", "Use MeshAccessLog."),
		synced("TrafficPermission", "traffic-permissions", "Use MeshTrafficPermission."),
		synced("TrafficRoute", "traffic-routes", "Use MeshHTTPRoute or MeshTCPRoute."),
		synced("TrafficTrace", "traffic-traces", "Use MeshTrace."),
		synced("VirtualOutbound", "virtual-outbounds", "Use MeshService with a HostnameGenerator."),
	}
}
