# What a new fixture's global starts with. Only shop has a proxy; library holds one resource of each type.
{type: Mesh, name: shop, meshServices: {mode: Everywhere}, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin, conf: {caCert: {expiration: 100y}}}]}}
---
{type: Mesh, name: library, labels: {team: books}, routing: {localityAwareLoadBalancing: true}}
---
{type: RolloutPlan, name: careful, spec: {waves: [{name: canary, zones: [east]}, {name: others, waitForPromote: true}]}}
---
{type: Zone, name: west, labels: {tier: edge}}
---
{type: GlobalSecret, name: note, data: dGhyb3dhd2F5}
---
{type: Secret, mesh: library, name: note, data: dGhyb3dhd2F5}
---
{type: HostnameGenerator, name: names, spec: {template: "{{ .DisplayName }}.books", selector: {meshService: {matchLabels: {team: books}}}}}
---
{type: MeshTrafficPermission, mesh: shop, name: web, spec: {from: [{targetRef: {kind: MeshService, name: web}, default: {action: Allow}}]}}
---
{type: MeshTLS, mesh: shop, name: modern, spec: {rules: [{default: {tlsVersion: {min: TLS13}}}]}}
---
{type: MeshAccessLog, mesh: library, name: all, spec: {to: [{targetRef: {kind: Mesh}, default: {backends: [{type: File, file: {path: /dev/stdout}}]}}]}}
---
{type: MeshCircuitBreaker, mesh: library, name: all, spec: {to: [{targetRef: {kind: Mesh}, default: {connectionLimits: {maxRequests: 7}, outlierDetection: {healthyPanicThreshold: "12.5", detectors: {totalFailures: {consecutive: 3}}}}}]}}
---
{type: MeshExternalService, mesh: library, name: catalog, spec: {match: {type: HostnameGenerator, port: 80, protocol: http}, endpoints: [{address: 127.0.0.1, port: 19080}]}}
---
{type: MeshFaultInjection, mesh: library, name: all, spec: {rules: [{default: {http: [{abort: {httpStatus: 500, percentage: "0.01"}}]}}]}}
---
{type: MeshHTTPRoute, mesh: library, name: shelf, spec: {to: [{targetRef: {kind: MeshService, name: shelf}, rules: [{matches: [{path: {type: PathPrefix, value: /new}}], default: {backendRefs: [{kind: MeshServiceSubset, name: shelf, tags: {version: v2}, weight: 9}]}}]}]}}
---
{type: MeshHealthCheck, mesh: library, name: all, spec: {to: [{targetRef: {kind: Mesh}, default: {interval: 5s, http: {path: /healthz, expectedStatuses: [204]}}}]}}
---
{type: MeshIdentity, mesh: library, name: spire, spec: {selector: {dataplane: {matchLabels: {team: books}}}, provider: {type: Spire, spire: {}}}}
---
{type: MeshLoadBalancingStrategy, mesh: library, name: all, spec: {to: [{targetRef: {kind: Mesh}, default: {loadBalancer: {type: LeastRequest, leastRequest: {choiceCount: 3}}}}]}}
---
{type: MeshMetric, mesh: library, name: all, spec: {default: {backends: [{type: Prometheus, prometheus: {port: 19670}}]}}}
---
{type: MeshMultiZoneService, mesh: library, name: shelf, spec: {selector: {meshService: {matchLabels: {kuma.io/display-name: of-west}}}, ports: [{port: 80, appProtocol: http}]}}
---
{type: MeshOpenTelemetryBackend, mesh: library, name: collector, spec: {endpoint: {address: 127.0.0.1, port: 19317}}}
---
{type: MeshPassthrough, mesh: library, name: none, spec: {default: {passthroughMode: None}}}
---
{type: MeshProxyPatch, mesh: library, name: all, spec: {default: {appendModifications: [{cluster: {operation: Patch, value: "connect_timeout: 0.5s"}}]}}}
---
{type: MeshRateLimit, mesh: library, name: all, spec: {targetRef: {kind: Dataplane}, rules: [{default: {local: {http: {requestRate: {num: 100, interval: 1s}}}}}]}}
---
{type: MeshRetry, mesh: library, name: all, spec: {to: [{targetRef: {kind: Mesh}, default: {http: {numRetries: 2, retryOn: [5xx, "429"]}}}]}}
---
{type: MeshTCPRoute, mesh: library, name: db, spec: {to: [{targetRef: {kind: MeshService, name: db}, rules: [{default: {backendRefs: [{kind: MeshServiceSubset, name: db, tags: {role: primary}}]}}]}]}}
---
{type: MeshTrace, mesh: library, name: all, spec: {default: {backends: [{type: Zipkin, zipkin: {url: "http://127.0.0.1:19411"}}], sampling: {random: "12.5"}}}}
---
type: EnvoyConfig
mesh: library
name: edge
spec:
  targetRef: {kind: Dataplane, labels: {role: edge}}
  clusters:
    - {name: origin, type: STATIC, connect_timeout: 2s}
---
{type: MeshTrust, mesh: library, name: partner, spec: {trustDomain: partner.example, caBundles: [{type: Pem, pem: {value: "-----BEGIN CERTIFICATE-----\ndGhyb3dhd2F5\n-----END CERTIFICATE-----\n"}}]}}
