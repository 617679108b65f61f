- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: http2:service:rpc
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 5s
  lbPolicy: LEAST_REQUEST
  healthChecks:
  - timeout: 15s
    interval: 5s
    initialJitter: 0s
    intervalJitter: 0s
    intervalJitterPercent: 10
    unhealthyThreshold: 5
    healthyThreshold: 1
    reuseConnection: true
    grpcHealthCheck:
      serviceName: orders
      authority: rpc
    noTrafficInterval: 60s
  typedExtensionProtocolOptions:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      commonHttpProtocolOptions:
        idleTimeout: 3600s
      explicitHttpConfig:
        http2ProtocolOptions: {}
  leastRequestLbConfig:
    choiceCount: 3
    activeRequestBias:
      defaultValue: 0.5
      runtimeKey: kds.active_request_bias
  commonLbConfig:
    healthyPanicThreshold:
      value: 30
    zoneAwareLbConfig:
      failTrafficOnPanic: true
    ignoreNewHostsUntilFirstHc: true
  ignoreHealthOnHostRemoval: true
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: http:app:10.0.0.1:8080
  altStatName: http:app:10_0_0_1:8080
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 10s
  circuitBreakers:
    thresholds:
    - maxRequests: 7
  typedExtensionProtocolOptions:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      commonHttpProtocolOptions:
        idleTimeout: 7200s
      explicitHttpConfig:
        httpProtocolOptions: {}
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: http:service:api
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 5s
  lbPolicy: RING_HASH
  healthChecks:
  - timeout: 15s
    interval: 5s
    initialJitter: 0s
    intervalJitter: 0s
    intervalJitterPercent: 10
    unhealthyThreshold: 5
    healthyThreshold: 1
    reuseConnection: true
    httpHealthCheck:
      host: api.test
      path: /healthz
      requestHeadersToAdd:
      - header:
          key: x-probe
          value: 100%%
      expectedStatuses:
      - start: "204"
        end: "205"
      - start: "599"
        end: "600"
    noTrafficInterval: 60s
  circuitBreakers:
    thresholds:
    - maxConnections: 1
      maxPendingRequests: 3
      maxRequests: 4
      maxRetries: 5
      maxConnectionPools: 2
  typedExtensionProtocolOptions:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      commonHttpProtocolOptions:
        idleTimeout: 3600s
      explicitHttpConfig:
        httpProtocolOptions: {}
  outlierDetection:
    interval: 10s
    baseEjectionTime: 600s
    enforcingConsecutive5xx: 100
    enforcingSuccessRate: 100
    successRateMinimumHosts: 2
    successRateRequestVolume: 10
    successRateStdevFactor: 1500
    enforcingConsecutiveGatewayFailure: 0
    splitExternalLocalOriginErrors: true
    consecutiveLocalOriginFailure: 2
    enforcingConsecutiveLocalOriginFailure: 100
    enforcingLocalOriginSuccessRate: 100
    failurePercentageThreshold: 60
    enforcingFailurePercentage: 100
    enforcingFailurePercentageLocalOrigin: 100
    failurePercentageMinimumHosts: 3
    failurePercentageRequestVolume: 20
    alwaysEjectOneHost: true
  ringHashLbConfig:
    minimumRingSize: "100"
    hashFunction: MURMUR_HASH_2
    maximumRingSize: "100"
  commonLbConfig:
    healthyPanicThreshold:
      value: 12.5
    zoneAwareLbConfig:
      failTrafficOnPanic: true
    ignoreNewHostsUntilFirstHc: true
  ignoreHealthOnHostRemoval: true
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: tcp:service:db
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 5s
  lbPolicy: MAGLEV
  healthChecks:
  - timeout: 15s
    interval: 5s
    initialJitter: 0s
    intervalJitter: 0s
    intervalJitterPercent: 10
    unhealthyThreshold: 5
    healthyThreshold: 1
    reuseConnection: true
    tcpHealthCheck:
      send:
        text: 50494e47
      receive:
      - text: 504f4e47
    noTrafficInterval: 60s
  maglevLbConfig:
    tableSize: "1009"
  commonLbConfig:
    healthyPanicThreshold:
      value: 30
    zoneAwareLbConfig:
      failTrafficOnPanic: true
    ignoreNewHostsUntilFirstHc: true
  ignoreHealthOnHostRemoval: true
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: tcp:service:db;role=primary
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 5s
  lbPolicy: MAGLEV
  healthChecks:
  - timeout: 15s
    interval: 5s
    initialJitter: 0s
    intervalJitter: 0s
    intervalJitterPercent: 10
    unhealthyThreshold: 5
    healthyThreshold: 1
    reuseConnection: true
    tcpHealthCheck:
      send:
        text: 50494e47
      receive:
      - text: 504f4e47
    noTrafficInterval: 60s
  maglevLbConfig:
    tableSize: "1009"
  commonLbConfig:
    healthyPanicThreshold:
      value: 30
    zoneAwareLbConfig:
      failTrafficOnPanic: true
    ignoreNewHostsUntilFirstHc: true
  ignoreHealthOnHostRemoval: true
