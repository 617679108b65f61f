- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: http2:app:127.0.0.1:8080
  altStatName: http2:app:127_0_0_1:8080
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 10s
  typedExtensionProtocolOptions:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      commonHttpProtocolOptions:
        idleTimeout: 7200s
      explicitHttpConfig:
        http2ProtocolOptions: {}
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: http:meshservice:api:80
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 1s
  typedExtensionProtocolOptions:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      commonHttpProtocolOptions:
        idleTimeout: 2s
        maxConnectionDuration: 6s
        maxStreamDuration: 5s
      explicitHttpConfig:
        httpProtocolOptions: {}
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: tcp:app:[fd00::1]:8081
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 10s
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: tcp:service:db;role=primary
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 1s
