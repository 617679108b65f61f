# Every traffic policy, with the values that Kuma accepts and Envoy would reject as they are.
type: Dataplane
name: web
networking:
  address: 10.0.0.1
  inbound:
    - {port: 80, servicePort: 8080, tags: {kuma.io/service: web, kuma.io/protocol: http}}
  outbound:
    - {port: 1, tags: {kuma.io/service: api}}
    - {port: 2, tags: {kuma.io/service: rpc}}
    - {port: 3, tags: {kuma.io/service: db}}
---
type: Dataplane
name: servers
networking:
  address: 10.0.0.2
  inbound:
    - {port: 1, tags: {kuma.io/service: api, kuma.io/protocol: http}}
    - {port: 2, tags: {kuma.io/service: rpc, kuma.io/protocol: grpc}}
    - {port: 3, tags: {kuma.io/service: db, role: primary}}
---
type: MeshTCPRoute
name: db
spec:
  to:
    - targetRef: {kind: MeshService, name: db}
      rules:
        - default:
            backendRefs:
              - {kind: MeshServiceSubset, name: db, tags: {role: primary}, weight: 9}
              - {kind: MeshService, name: db}
              - {kind: MeshService, name: missing}
---
type: MeshRetry
name: all
spec:
  to:
    - targetRef: {kind: Mesh}
      default:
        tcp: {maxConnectAttempt: 3}
        grpc: {numRetries: 2, backOff: {baseInterval: 1s, maxInterval: 10ms}, rateLimitedBackOff: {resetHeaders: []}}
        http:
          perTryTimeout: 2s
          backOff: {baseInterval: 0s}
          retryOn: [5xx, "429", HttpMethodGet]
          retriableResponseHeaders: [{type: Present, name: x-again}]
          rateLimitedBackOff: {resetHeaders: [{name: x-reset, format: UnixTimestamp}]}
          hostSelectionMaxAttempts: 3
          hostSelection:
            - {predicate: OmitPreviousHosts}
            - {predicate: OmitPreviousPriorities}
            - {predicate: OmitHostsWithTags, tags: {role: canary}}
---
type: MeshCircuitBreaker
name: api
spec:
  from:
    - targetRef: {kind: Mesh}
      default: {connectionLimits: {maxRequests: 7}}
  to:
    - targetRef: {kind: MeshService, name: api}
      default:
        connectionLimits: {maxConnections: 1, maxConnectionPools: 2, maxPendingRequests: 3, maxRequests: 4, maxRetries: 5}
        outlierDetection:
          baseEjectionTime: 10m
          healthyPanicThreshold: "12.5"
          splitExternalAndLocalErrors: true
          detectors:
            totalFailures: {}
            localOriginFailures: {consecutive: 2}
            successRate: {minimumHosts: 2, requestVolume: 10, standardDeviationFactor: "1.5"}
            failurePercentage: {minimumHosts: 3, requestVolume: 20, threshold: 60}
---
type: MeshHealthCheck
name: all
spec:
  to:
    - targetRef: {kind: Mesh}
      default:
        interval: 5s
        intervalJitterPercent: 10
        healthyPanicThreshold: 30
        failTrafficOnPanic: true
        tcp: {send: PING, receive: [PONG, ""]}
        grpc: {serviceName: orders}
        http:
          path: /healthz
          expectedStatuses: [204, 599]
          requestHeadersToAdd: {set: [{name: host, value: api.test}], add: [{name: x-probe, value: 100%}]}
---
type: MeshLoadBalancingStrategy
name: all
spec:
  to:
    - targetRef: {kind: MeshService, name: api}
      default:
        loadBalancer: {type: RingHash, ringHash: {hashFunction: MurmurHash2, maxRingSize: 100}}
        hashPolicies:
          - {type: Header, header: {name: x-user}, terminal: true}
          - {type: Cookie, cookie: {name: session, ttl: 1h, path: /}}
          - {type: QueryParameter, queryParameter: {name: user}}
          - {type: FilterState, filterState: {key: tenant}}
          - {type: Connection, connection: {sourceIP: true}}
    - targetRef: {kind: MeshService, name: rpc}
      default:
        loadBalancer: {type: LeastRequest, leastRequest: {choiceCount: 3, activeRequestBias: "0.5"}}
    - targetRef: {kind: MeshService, name: db}
      default:
        loadBalancer: {type: Maglev, maglev: {tableSize: 1000, hashPolicies: [{type: SourceIP, connection: {sourceIP: true}}]}}
---
type: MeshRateLimit
name: web
spec:
  targetRef: {kind: Dataplane}
  rules:
    - default:
        local:
          tcp: {connectionRate: {num: 10, interval: 1s}}
          http: {requestRate: {num: 100, interval: 1s}, onRateLimit: {status: 499, headers: {set: [{name: x-limited, value: "yes"}]}}}
---
type: MeshFaultInjection
name: web
spec:
  targetRef: {kind: Dataplane}
  rules:
    - default:
        http:
          - {abort: {httpStatus: 100, percentage: 1}, delay: {value: 0s, percentage: 1}, responseBandwidth: {limit: kbps, percentage: 1}}
          - {abort: {httpStatus: 500, percentage: "0.01"}}
          - {delay: {value: 1s, percentage: 5}, responseBandwidth: {limit: 2 Mbps, percentage: 50}}
