package api

// RetiredType is a type of Kuma's that kds refuses.
type RetiredType struct {
	Type Type
	// Plural is the type's segment in Kuma's REST paths, or "" for a kind that exists only on Kubernetes.
	Plural     string
	MeshScoped bool
	// Flow is how Kuma syncs the type, so a Kuma peer may ask for it or send it.
	Flow Flow
	// Replacement is a sentence that tells the user what to write instead.
	Replacement string
}

// RetiredTypes returns the types that kds refuses, by name.
func RetiredTypes() []RetiredType {
	legacy := func(typ Type, plural, replacement string) RetiredType {
		return RetiredType{Type: typ, Plural: plural, MeshScoped: true, Flow: FlowDown, Replacement: replacement}
	}
	const noGateway = "Nothing replaces it: kds serves no built-in gateway."
	return []RetiredType{
		legacy("CircuitBreaker", "circuit-breakers", "Use MeshCircuitBreaker."),
		{Type: "ContainerPatch", Replacement: "Nothing replaces it: kds injects no sidecars into pods."},
		legacy("ExternalService", "external-services", "Use MeshExternalService."),
		legacy("FaultInjection", "fault-injections", "Use MeshFaultInjection."),
		legacy("HealthCheck", "health-checks", "Use MeshHealthCheck."),
		{Type: "MeshGateway", Plural: "meshgateways", MeshScoped: true, Flow: FlowDown | FlowUp, Replacement: noGateway},
		{Type: "MeshGatewayConfig", Replacement: noGateway},
		{Type: "MeshGatewayInstance", Replacement: noGateway},
		legacy("MeshGatewayRoute", "meshgatewayroutes", "Use MeshHTTPRoute or MeshTCPRoute."),
		legacy("ProxyTemplate", "proxytemplates", "Use MeshProxyPatch."),
		legacy("RateLimit", "rate-limits", "Use MeshRateLimit."),
		legacy("Retry", "retries", "Use MeshRetry."),
		legacy("Timeout", "timeouts", "Use MeshTimeout."),
		legacy("TrafficLog", "traffic-logs", "Use MeshAccessLog."),
		legacy("TrafficPermission", "traffic-permissions", "Use MeshTrafficPermission."),
		legacy("TrafficRoute", "traffic-routes", "Use MeshHTTPRoute or MeshTCPRoute."),
		legacy("TrafficTrace", "traffic-traces", "Use MeshTrace."),
		legacy("VirtualOutbound", "virtual-outbounds", "Use MeshService with a HostnameGenerator."),
	}
}
