package api_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/kds-mesh/kds/api"
)

func problemAt(field, cause string) types.GomegaMatcher {
	return And(HaveField("Field", field), HaveField("Reason", ContainSubstring(cause)))
}

func describeRule(typ api.Type, _, field, cause string) string {
	return string(typ) + " " + field + ": " + cause
}

var _ = DescribeTable("validation refuses, for one reason,",
	func(typ api.Type, spec, field, cause string) {
		Expect(problemsOf(typ, spec).Of(api.Invalid)).To(ConsistOf(problemAt(field, cause)))
	},
	describeRule,
	Entry(nil, api.MeshType, `mtls: {enabledBackend: ca}`,
		"mtls.enabledBackend", "not the name"),
	Entry(nil, api.MeshType, `mtls: {backends: [{name: ca, type: provided, conf: {cert: {secret: cert}}}]}`,
		"mtls.backends[0].conf.key", "is required"),
	Entry(nil, api.MeshType, `routing: {zoneEgress: true}`,
		"mtls", "must be enabled"),
	Entry(nil, api.MeshType, `logging: {backends: [{name: l, type: tcp, conf: {address: x}}]}`,
		"logging.backends[0].conf.address", "HOST:PORT"),
	Entry(nil, api.DataplaneType, `networking: {address: 0.0.0.0}`,
		"networking.address", "can dial"),
	Entry(nil, api.DataplaneType, `networking: {address: 10.0.0.1, inbound: [{port: 70000}]}`,
		"networking.inbound[0].port", "must be a port"),
	Entry(nil, api.DataplaneType, `networking: {address: 10.0.0.1, outbound: [{port: 1}]}`,
		"networking.outbound[0]", "either backendRef or tags"),
	Entry(nil, api.DataplaneType, `networking: {address: 10.0.0.1, outbound: [{port: 1, backendRef: {kind: MeshMultiZoneService, port: 1}}]}`,
		"networking.outbound[0].backendRef", "name or labels"),
	Entry(nil, api.ZoneIngressType, `networking: {port: 1, advertisedPort: 2}`,
		"networking", "both advertisedAddress"),
	Entry(nil, api.ZoneIngressType, `networking: {port: 1}, availableServices: [{mesh: m}]`,
		"availableServices[0].tags", "kuma.io/service"),
	Entry(nil, api.ZoneEgressType, `networking: {address: 10.0.0.1}`,
		"networking.port", "must be a port"),
	Entry(nil, api.ZoneEgressType, `networking: {address: 127.0.0.1, port: 1, admin: {port: 1}}`,
		"networking.admin.port", "must differ"),
	Entry(nil, api.GlobalSecretType, `data: "%%"`,
		"data", "base64"),
	Entry(nil, api.MeshServiceType, `ports: [{port: 0}]`,
		"spec.ports[0].port", "at least 1"),
	Entry(nil, api.MeshServiceType, `selector: {dataplaneTags: {a: b}, dataplaneRef: {name: c}}`,
		"spec.selector", "only one"),
	Entry(nil, api.MeshTimeoutType, ``,
		"spec", "needs to, from or rules"),
	Entry(nil, api.MeshTimeoutType, `to: [{targetRef: {kind: Mesh}, default: {idleTimeout: -1s}}]`,
		"spec.to[0].default.idleTimeout", "negative"),
	Entry(nil, api.MeshTimeoutType, `to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}], rules: [{default: {idleTimeout: 1s}}]`,
		"spec.rules", "together with"),
	Entry(nil, api.MeshTimeoutType, `rules: [{matches: [{}], default: {idleTimeout: 1s}}]`,
		"spec.rules[0].matches[0]", "spiffeID or sni"),
	Entry(nil, api.MeshHTTPRouteType, `to: [{targetRef: {kind: Mesh}, rules: []}]`,
		"spec.to[0].targetRef.kind", "unsupported"),
	Entry(nil, api.MeshHTTPRouteType, `to: [{targetRef: {kind: MeshService, name: b}, rules: [{matches: [{path: {type: Exact, value: x}}], default: {}}]}]`,
		"spec.to[0].rules[0].matches[0].path.value", "start with /"),
	Entry(nil, api.MeshTCPRouteType, `to: []`,
		"spec.to", "not be empty"),
	Entry(nil, api.MeshTCPRouteType, `to: [{targetRef: {kind: MeshService, name: b}, rules: [{default: {}}]}]`,
		"spec.to[0].rules[0].default", "backendRefs"),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: Mesh}, default: {}}]`,
		"spec.to[0].default", "tcp, http or grpc"),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: Mesh}, default: {http: {}}}]`,
		"spec.to[0].default.http", "at least one"),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: Mesh}, default: {tcp: {maxConnectAttempt: 0}}}]`,
		"spec.to[0].default.tcp.maxConnectAttempt", "at least 1"),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: Mesh}, default: {http: {retryOn: [Rest]}}}]`,
		"spec.to[0].default.http.retryOn[0]", "did you mean \"Reset\""),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: Mesh}, default: {http: {retryOn: ["599"]}}}]`,
		"spec.to[0].default.http.retryOn[0]", "not an HTTP status"),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: Mesh}, default: {grpc: {perTryTimeout: soon}}}]`,
		"spec.to[0].default.grpc.perTryTimeout", "not a duration"),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: Mesh}, default: {http: {hostSelection: [{predicate: OmitHostsWithTags}]}}}]`,
		"spec.to[0].default.http.hostSelection[0].tags", "required"),
	Entry(nil, api.MeshCircuitBreakerType, `rules: [{default: {}}]`,
		"spec.rules[0].default", "connectionLimits or"),
	Entry(nil, api.MeshCircuitBreakerType, `to: [{targetRef: {kind: Mesh}, default: {outlierDetection: {}}}]`,
		"spec.to[0].default.outlierDetection.detectors", "needs totalFailures"),
	Entry(nil, api.MeshCircuitBreakerType, `to: [{targetRef: {kind: Mesh}, default: {outlierDetection: {detectors: {successRate: {standardDeviationFactor: "0.0"}}}}}]`,
		"spec.to[0].default.outlierDetection.detectors.successRate.standardDeviationFactor", "greater than 0"),
	Entry(nil, api.MeshHealthCheckType, `to: [{targetRef: {kind: Mesh}, default: {interval: 1s}}]`,
		"spec.to[0].default", "tcp, http or grpc"),
	Entry(nil, api.MeshHealthCheckType, `to: [{targetRef: {kind: Mesh}, default: {tcp: {}, timeout: 0s}}]`,
		"spec.to[0].default.timeout", "greater than zero"),
	Entry(nil, api.MeshHealthCheckType, `to: [{targetRef: {kind: Mesh}, default: {http: {expectedStatuses: [600]}}}]`,
		"spec.to[0].default.http.expectedStatuses[0]", "at most 599"),
	Entry(nil, api.MeshLoadBalancingStrategyType, `to: [{targetRef: {kind: Mesh}, default: {hashPolicies: [{type: SourceIP}]}}]`,
		"spec.to[0].default.hashPolicies[0].connection", "required"),
	Entry(nil, api.MeshLoadBalancingStrategyType, `to: [{targetRef: {kind: Mesh}, default: {hashPolicies: [], loadBalancer: {type: Maglev, maglev: {hashPolicies: []}}}}]`,
		"spec.to[0].default.loadBalancer.maglev.hashPolicies", "together with"),
	Entry(nil, api.MeshLoadBalancingStrategyType, `to: [{targetRef: {kind: Mesh}, default: {localityAwareness: {localZone: {affinityTags: [{key: a, weight: 1}, {key: b}]}}}}]`,
		"spec.to[0].default.localityAwareness.localZone.affinityTags", "every tag or to none"),
	Entry(nil, api.MeshLoadBalancingStrategyType, `to: [{targetRef: {kind: Mesh}, default: {localityAwareness: {crossZone: {failover: [{to: {type: Only}}]}}}}]`,
		"spec.to[0].default.localityAwareness.crossZone.failover[0].to.zones", "required"),
	Entry(nil, api.MeshTrafficPermissionType, `from: [{targetRef: {kind: Mesh}, default: {}}]`,
		"spec.from[0].default.action", "required"),
	Entry(nil, api.MeshTrafficPermissionType, `rules: [{default: {allow: []}}]`,
		"spec.rules[0].default", "needs a client"),
	Entry(nil, api.MeshTrafficPermissionType, `rules: [{default: {deny: [{spiffeID: {type: Exact, value: x}}]}}]`,
		"spec.rules[0].default.deny[0].spiffeID.value", "SPIFFE ID"),
	Entry(nil, api.MeshRateLimitType, `from: [{targetRef: {kind: Mesh}, default: {local: {tcp: {disabled: true}}}}]`,
		"spec.from", "may select gateways"),
	Entry(nil, api.MeshRateLimitType, `targetRef: {kind: Dataplane}, rules: [{default: {local: {http: {requestRate: {num: 1, interval: 50ms}}}}}]`,
		"spec.rules[0].default.local.http.requestRate.interval", "greater than 50ms"),
	Entry(nil, api.MeshRateLimitType, `targetRef: {kind: Dataplane}, rules: [{matches: [{spiffeID: {type: Exact, value: "spiffe://a"}}], default: {local: {tcp: {disabled: true}}}}]`,
		"spec.rules[0].default.local.tcp", "spiffeID"),
	Entry(nil, api.MeshFaultInjectionType, `targetRef: {kind: Dataplane}, to: [{targetRef: {kind: Mesh}, default: {}}]`,
		"spec.to", "selects none"),
	Entry(nil, api.MeshFaultInjectionType, `rules: [{default: {http: [{abort: {httpStatus: 500, percentage: "100.5"}}]}}]`,
		"spec.rules[0].default.http[0].abort.percentage", "at most 100"),
	Entry(nil, api.MeshFaultInjectionType, `rules: [{default: {http: [{delay: {value: 1s, percentage: NaN}}]}}]`,
		"spec.rules[0].default.http[0].delay.percentage", "a number"),
	Entry(nil, api.MeshFaultInjectionType, `rules: [{default: {http: [{responseBandwidth: {limit: 5MB, percentage: 1}}]}}]`,
		"spec.rules[0].default.http[0].responseBandwidth.limit", "Mbps"),
	Entry(nil, api.MeshAccessLogType, `to: [{targetRef: {kind: Mesh}, default: {}}]`,
		"spec.to[0].default", "needs backends"),
	Entry(nil, api.MeshAccessLogType, `to: [{targetRef: {kind: Mesh}, default: {backends: [{type: File, file: {path: log}}]}}]`,
		"spec.to[0].default.backends[0].file.path", "absolute"),
	Entry(nil, api.MeshAccessLogType, `to: [{targetRef: {kind: Mesh}, default: {backends: [{type: OpenTelemetry, openTelemetry: {endpoint: "c:1", attributes: [{key: otel.a, value: b}]}}]}}]`,
		"spec.to[0].default.backends[0].openTelemetry.attributes[0].key", "otel."),
	Entry(nil, api.MeshTraceType, `default: {backends: [{type: Datadog, datadog: {url: "http://agent"}}]}`,
		"spec.default.backends[0].datadog.url", "HOST:PORT"),
	Entry(nil, api.MeshTraceType, `default: {backends: [], tags: [{name: a}]}`,
		"spec.default.tags[0]", "literal or header"),
	Entry(nil, api.MeshTraceType, `targetRef: {kind: MeshGateway, name: g, tags: {a: b}}, default: {backends: []}`,
		"spec.targetRef.tags", "whole gateway"),
	Entry(nil, api.MeshMetricType, `default: {backends: [{type: OpenTelemetry, openTelemetry: {}}]}`,
		"spec.default.backends[0].openTelemetry", "endpoint or backendRef"),
	Entry(nil, api.MeshMetricType, `default: {sidecar: {profiles: {include: [{type: Regex, match: "("}]}}}`,
		"spec.default.sidecar.profiles.include[0].match", "missing closing"),
	Entry(nil, api.MeshTLSType, `targetRef: {kind: MeshService, name: b}`,
		"spec.targetRef.kind", "unsupported"),
	Entry(nil, api.MeshTLSType, `rules: [{default: {tlsVersion: {min: TLS13, max: TLS12}}}]`,
		"spec.rules[0].default.tlsVersion.min", "later than max"),
	Entry(nil, api.MeshTLSType, `targetRef: {kind: Dataplane}, rules: [{default: {tlsVersion: {}}}]`,
		"spec.rules[0].default", "targets the Mesh"),
	Entry(nil, api.MeshPassthroughType, `default: {appendMatch: [{type: Domain, value: a.com}]}`,
		"spec.default.appendMatch[0].protocol", "does not name its host"),
	Entry(nil, api.MeshPassthroughType, `default: {appendMatch: [{type: Domain, value: "*a.com", protocol: tls}]}`,
		"spec.default.appendMatch[0].value", "whole first part"),
	Entry(nil, api.MeshPassthroughType, `default: {appendMatch: [{type: IP, value: 10.0.0.1, port: 1}, {type: IP, value: 10.0.0.2, port: 1, protocol: http}]}`,
		"spec.default.appendMatch[1].port", "already carries tcp"),
	Entry(nil, api.MeshProxyPatchType, `default: {appendModifications: [{}]}`,
		"spec.default.appendModifications[0]", "exactly one"),
	Entry(nil, api.MeshProxyPatchType, `default: {appendModifications: [{cluster: {operation: Add, value: "["}}]}`,
		"spec.default.appendModifications[0].cluster.value", "YAML object"),
	Entry(nil, api.MeshProxyPatchType, `default: {appendModifications: [{httpFilter: {operation: AddBefore, value: "name: a"}}]}`,
		"spec.default.appendModifications[0].httpFilter.match.name", "required"),
	Entry(nil, api.MeshProxyPatchType, `default: {appendModifications: [{listener: {operation: Patch, jsonPatches: [{op: move, path: /a}]}}]}`,
		"spec.default.appendModifications[0].listener.jsonPatches[0].from", "required"),
	Entry(nil, api.MeshMultiZoneServiceType, `selector: {meshService: {}}, ports: [{port: 1}]`,
		"spec.selector.meshService", "matchLabels"),
	Entry(nil, api.MeshMultiZoneServiceType, `selector: {meshService: {matchLabels: {a: b}}}, ports: []`,
		"spec.ports", "not be empty"),
	Entry(nil, api.MeshExternalServiceType, `match: {port: 80}, endpoints: [{address: "a b", port: 1}]`,
		"spec.endpoints[0].address", "host name"),
	Entry(nil, api.MeshExternalServiceType, `match: {port: 80}, tls: {verification: {clientKey: {secret: k}}}`,
		"spec.tls.verification", "both clientCert"),
	Entry(nil, api.HostnameGeneratorType, `template: a`,
		"spec.selector", "exactly one"),
	Entry(nil, api.HostnameGeneratorType, `selector: {meshService: {}}, template: "{{ .Nane }}"`,
		"spec.template", "may use only"),
	Entry(nil, api.HostnameGeneratorType, `selector: {meshService: {}}, template: "{{ .Name }}_x"`,
		"spec.template", "not a host name"),
	Entry(nil, api.MeshIdentityType, `spiffeID: {path: "{{ if }}"}`,
		"spec.spiffeID.path", "not a Go template"),
	Entry(nil, api.MeshIdentityType, `provider: {type: Bundled, bundled: {}}`,
		"spec.provider.bundled", "either ca or"),
	Entry(nil, api.MeshIdentityType, `provider: {type: Bundled, bundled: {ca: {certificate: {type: File, file: {path: /c}}, privateKey: {type: File, file: {path: k}}}}}`,
		"spec.provider.bundled.ca.privateKey.file.path", "absolute"),
	Entry(nil, api.MeshTrustType, `trustDomain: a, caBundles: [{type: Pem, pem: {value: x}}]`,
		"spec.caBundles[0].pem.value", "PEM"),
	Entry(nil, api.MeshZoneAddressType, `address: "", port: 1`,
		"spec.address", "not be empty"),
	Entry(nil, api.MeshOpenTelemetryBackendType, `endpoint: {path: /v1}`,
		"spec.endpoint.path", "protocol http"),
)

var _ = DescribeTable("validation only warns of what Kuma accepts:",
	func(typ api.Type, spec, field, cause string) {
		problems := problemsOf(typ, spec)
		Expect(problems.Of(api.Invalid)).To(BeEmpty())
		Expect(problems.Of(api.Warning)).To(ContainElement(problemAt(field, cause)))
	},
	describeRule,
	Entry(nil, api.MeshTrafficPermissionType, `from: [{targetRef: {kind: MeshService, labels: {a: b}}, default: {action: Deny}}]`,
		"spec.from[0].targetRef.labels", "match no caller"),
	Entry(nil, api.MeshTrafficPermissionType, `from: [{targetRef: {kind: MeshService, name: a, namespace: b}, default: {action: Allow}}]`,
		"spec.from[0].targetRef", "narrow nothing"),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: Mesh}, default: {http: {perTryTimeout: -1s}}}]`,
		"spec.to[0].default.http.perTryTimeout", "negative"),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: Mesh}, default: {http: {retriableRequestHeaders: [{type: Present, name: a, value: b}]}}}]`,
		"spec.to[0].default.http.retriableRequestHeaders[0].value", "must not be set"),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: MeshMultiZoneService}, default: {grpc: {numRetries: 1}}}]`,
		"spec.to[0].targetRef", "name or labels"),
	Entry(nil, api.MeshRetryType, `to: [{targetRef: {kind: Mesh}, default: {http: {backOff: {baseInterval: 2s, maxInterval: 1s}}}}]`,
		"spec.to[0].default.http.backOff.baseInterval", "longer than maxInterval"),
	Entry(nil, api.MeshCircuitBreakerType, `rules: [{default: {outlierDetection: {detectors: {localOriginFailures: {}}}}}]`,
		"spec.rules[0].default.outlierDetection.detectors.localOriginFailures", "splitExternalAndLocalErrors"),
	Entry(nil, api.MeshLoadBalancingStrategyType, `to: [{targetRef: {kind: Mesh}, default: {loadBalancer: {type: Maglev, maglev: {tableSize: 100}}}}]`,
		"spec.to[0].default.loadBalancer.maglev.tableSize", "prime"),
	Entry(nil, api.MeshLoadBalancingStrategyType, `to: [{targetRef: {kind: Mesh}, default: {loadBalancer: {type: Random, maglev: {}}}}]`,
		"spec.to[0].default.loadBalancer.maglev", "no effect"),
	Entry(nil, api.MeshRateLimitType, `to: [{targetRef: {kind: Mesh}, default: {local: {http: {disabled: true}}}}]`,
		"spec.to", "built-in gateways"),
	Entry(nil, api.MeshRateLimitType, `targetRef: {kind: Dataplane}, rules: [{default: {local: {http: {onRateLimit: {status: 302}}}}}]`,
		"spec.rules[0].default.local.http.onRateLimit.status", "answers 429"),
	Entry(nil, api.MeshRateLimitType, `targetRef: {kind: Dataplane}, rules: [{matches: [{sni: {type: Exact, value: a}}], default: {local: {tcp: {disabled: true}}}}]`,
		"spec.rules[0].default.local.tcp", "not counted by client"),
	Entry(nil, api.MeshFaultInjectionType, `rules: [{default: {http: [{}, {}, {}, {}, {}]}}]`,
		"spec.rules[0].default.http[4]", "at most 4"),
	Entry(nil, api.MeshFaultInjectionType, `rules: [{default: {http: [{abort: {httpStatus: 100, percentage: 1}}]}}]`,
		"spec.rules[0].default.http[0].abort.httpStatus", "nothing is aborted"),
	Entry(nil, api.MeshFaultInjectionType, `rules: [{default: {http: [{responseBandwidth: {limit: 0kbps, percentage: 1}}]}}]`,
		"spec.rules[0].default.http[0].responseBandwidth.limit", "nothing is slowed"),
	Entry(nil, api.MeshTimeoutType, `rules: [{matches: [{sni: {type: Exact, value: a}}], default: {idleTimeout: 1s}}]`,
		"spec.rules[0].default.idleTimeout", "only http.requestTimeout"),
	Entry(nil, api.MeshTrafficPermissionType, `rules: [{default: {allow: [{}]}}]`,
		"spec.rules[0].default.allow[0]", "spiffeID or sni"),
	Entry(nil, api.MeshExternalServiceType, `match: {port: 80}`,
		"spec", "endpoints"),
	Entry(nil, api.MeshMultiZoneServiceType, `selector: {meshService: {matchLabels: {a: b}}}, ports: [{port: 0}]`,
		"spec.ports[0].port", "must be a port"),
	Entry(nil, api.HostnameGeneratorType, `selector: {meshService: {}}, template: "{{ range 99999999999 }}{{ end }}a"`,
		"type", "no host names"),
	Entry(nil, api.ZoneType, `mesh: default`,
		"mesh", "is dropped"),
)

var _ = Describe("a type that zones do not act on", func() {
	It("gets one problem that gives the consequence", func() {
		var unenforced []api.Type
		for _, d := range api.NewTypes().All() {
			Expect(d.Effect).NotTo(BeEmpty(), "%s", d.Type)
			if d.Inert == "" {
				continue
			}
			problems := d.Validate(&api.Resource{Key: api.Key{Type: d.Type, Name: "a"}, Spec: d.NewSpec()})
			var notice api.Problem
			Expect(problems).To(ContainElement(problemAt("type", d.Effect), &notice))
			if notice.Severity == api.Unenforced {
				unenforced = append(unenforced, d.Type)
			}
		}
		Expect(unenforced).To(ConsistOf(api.MeshPassthroughType, api.MeshIdentityType, api.MeshTrustType))
	})

	It("gets no more of them for its parts", func() {
		policy := resourceOf(api.MeshFaultInjectionType, `to: [{targetRef: {kind: Mesh}, default: {http: []}}]`)
		d := *api.NewTypes().Get(policy.Type)
		Expect(d.Validate(policy)).To(ConsistOf(problemAt("spec.to", "do not apply it")))
		d.Inert, d.Effect = api.Warning, "nothing fails"
		Expect(d.Validate(policy)).To(ConsistOf(problemAt("type", "nothing fails")))
	})
})

var _ = DescribeTable("a policy's role", func(role string, refusals int) {
	policy := resourceOf(api.MeshMetricType, `targetRef: {kind: MeshGateway, name: g}`).Clone()
	policy.Labels[api.PolicyRoleLabel] = role
	Expect(api.NewTypes().Get(policy.Type).Validate(policy).Of(api.Invalid)).To(HaveLen(refusals))
},
	Entry("lets the system target a gateway", api.RoleSystem, 0),
	Entry("keeps a namespace from it", api.RoleWorkloadOwner, 1),
)
