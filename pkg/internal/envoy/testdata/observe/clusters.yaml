- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: http:app:127.0.0.1:8080
  altStatName: http:app:127_0_0_1:8080
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 0.500s
  typedExtensionProtocolOptions:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      commonHttpProtocolOptions:
        idleTimeout: 7200s
      explicitHttpConfig:
        httpProtocolOptions: {}
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: logs:grpc:127.0.0.1:4317
  altStatName: logs:grpc:127_0_0_1:4317
  type: STATIC
  connectTimeout: 5s
  loadAssignment:
    clusterName: logs:grpc:127.0.0.1:4317
    endpoints:
    - lbEndpoints:
      - endpoint:
          address:
            socketAddress:
              address: 127.0.0.1
              portValue: 4317
  typedExtensionProtocolOptions:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      commonHttpProtocolOptions:
        idleTimeout: 0s
      explicitHttpConfig:
        http2ProtocolOptions: {}
  dnsLookupFamily: V4_PREFERRED
  waitForWarmOnInit: false
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: tcp:service:db
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 5s
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: traces:http:127.0.0.1:9411
  altStatName: traces:http:127_0_0_1:9411
  type: STATIC
  connectTimeout: 5s
  loadAssignment:
    clusterName: traces:http:127.0.0.1:9411
    endpoints:
    - lbEndpoints:
      - endpoint:
          address:
            socketAddress:
              address: 127.0.0.1
              portValue: 9411
  typedExtensionProtocolOptions:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      commonHttpProtocolOptions:
        idleTimeout: 0s
      explicitHttpConfig:
        httpProtocolOptions: {}
  dnsLookupFamily: V4_PREFERRED
  waitForWarmOnInit: false
