listeners:
- address: 10.0.0.1:80
  inbound: true
  service: web
  connections:
    count: 10
    interval: 1000000000
  http:
    routes:
    - match: {}
      backends:
      - to: http:app:10.0.0.1:8080
        weight: 1
      idleTimeout: 3600000000000
      faults:
      - abortStatus: 500
        abortPercent: 0.01
      - delay: 1000000000
        delayPercent: 5
        kibPerSecond: 2000
        bandwidthPercent: 50
    limit:
      count: 100
      interval: 1000000000
      status: 429
      headers:
        set:
        - name: x-limited
          value: "yes"
- address: 127.0.0.1:1
  service: api
  http:
    routes:
    - match: {}
      backends:
      - to: http:service:api
        weight: 1
      timeout: 15000000000
      idleTimeout: 1800000000000
      retry:
        "on":
        - 5xx
        statuses:
        - 429
        responseHeaders:
        - type: Present
          name: x-again
        requests:
        - type: Exact
          name: :method
          value: GET
        count: 1
        perTryTimeout: 2000000000
        baseBackOff: 25000000
        maxBackOff: 250000000
        resetHeaders:
        - name: x-reset
          format: UnixTimestamp
        maxReset: 300000000000
        avoid:
        - predicate: OmitPreviousHosts
          updateFrequency: 2
        - predicate: OmitPreviousPriorities
          updateFrequency: 2
        - predicate: OmitHostsWithTags
          tags:
            role: canary
          updateFrequency: 2
        picks: 3
      hash:
      - type: Header
        terminal: true
        header:
          name: x-user
      - type: Cookie
        cookie:
          name: session
          ttl: 1h
          path: /
      - type: QueryParameter
        queryParameter:
          name: user
      - type: FilterState
        filterState:
          key: tenant
      - type: Connection
        connection:
          sourceIP: true
- address: 127.0.0.1:2
  service: rpc
  http:
    routes:
    - match: {}
      backends:
      - to: http2:service:rpc
        weight: 1
      timeout: 15000000000
      idleTimeout: 1800000000000
      retry:
        "on":
        - Canceled
        - ConnectFailure
        - GatewayError
        - RefusedStream
        - Reset
        - ResourceExhausted
        - Unavailable
        count: 2
        baseBackOff: 10000000
        maxBackOff: 10000000
- address: 127.0.0.1:3
  service: db
  tcp:
    backends:
    - to: tcp:service:db;role=primary
      weight: 9
    - to: tcp:service:db
      weight: 1
    idleTimeout: 3600000000000
    connectAttempts: 3
    hash:
      type: SourceIP
      connection:
        sourceIP: true
clusters:
- destination: http2:service:rpc
  connectTimeout: 5000000000
  idleTimeout: 3600000000000
  health:
    check:
      interval: 5000000000
      timeout: 15000000000
      noTrafficInterval: 60000000000
      intervalJitterPercent: 10
      unhealthyThreshold: 5
      healthyThreshold: 1
      reuseConnection: true
      grpc:
        authority: rpc
        service: orders
    panicBelow: 30
    failOnPanic: true
  balancer:
    algorithm: LeastRequest
    choices: 3
    bias: 0.5
- destination: http:app:10.0.0.1:8080
  connectTimeout: 10000000000
  idleTimeout: 7200000000000
  limits:
    maxRequests: 7
- destination: http:service:api
  connectTimeout: 5000000000
  idleTimeout: 3600000000000
  limits:
    maxConnections: 1
    maxConnectionPools: 2
    maxPendingRequests: 3
    maxRetries: 5
    maxRequests: 4
  health:
    check:
      interval: 5000000000
      timeout: 15000000000
      noTrafficInterval: 60000000000
      intervalJitterPercent: 10
      unhealthyThreshold: 5
      healthyThreshold: 1
      reuseConnection: true
      http:
        host: api.test
        path: /healthz
        headers:
          add:
          - name: x-probe
            value: 100%
        statuses:
        - 204
        - 599
    outliers:
      baseEjectionTime: 10m
      splitExternalAndLocalErrors: true
      detectors:
        totalFailures: {}
        localOriginFailures:
          consecutive: 2
        successRate:
          minimumHosts: 2
          requestVolume: 10
          standardDeviationFactor: "1.5"
        failurePercentage:
          minimumHosts: 3
          requestVolume: 20
          threshold: 60
      healthyPanicThreshold: "12.5"
    panicBelow: 12.5
    failOnPanic: true
  balancer:
    algorithm: RingHash
    murmur: true
    minRingSize: 100
    maxRingSize: 100
- destination: tcp:service:db
  connectTimeout: 5000000000
  health:
    check:
      interval: 5000000000
      timeout: 15000000000
      noTrafficInterval: 60000000000
      intervalJitterPercent: 10
      unhealthyThreshold: 5
      healthyThreshold: 1
      reuseConnection: true
      tcp:
        send: PING
        receive:
        - PONG
    panicBelow: 30
    failOnPanic: true
  balancer:
    algorithm: Maglev
    tableSize: 1009
- destination: tcp:service:db;role=primary
  connectTimeout: 5000000000
  health:
    check:
      interval: 5000000000
      timeout: 15000000000
      noTrafficInterval: 60000000000
      intervalJitterPercent: 10
      unhealthyThreshold: 5
      healthyThreshold: 1
      reuseConnection: true
      tcp:
        send: PING
        receive:
        - PONG
    panicBelow: 30
    failOnPanic: true
  balancer:
    algorithm: Maglev
    tableSize: 1009
problems:
- "meshtcproute/db: a backend is left out: no inbound has the service tag missing"
