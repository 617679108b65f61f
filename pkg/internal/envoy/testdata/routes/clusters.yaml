- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: http:service:api
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 5s
  typedExtensionProtocolOptions:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      commonHttpProtocolOptions:
        idleTimeout: 3600s
      explicitHttpConfig:
        httpProtocolOptions: {}
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: http:service:api;version=next
  type: EDS
  edsClusterConfig:
    edsConfig:
      ads: {}
      initialFetchTimeout: 0s
      resourceApiVersion: V3
  connectTimeout: 5s
  typedExtensionProtocolOptions:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      commonHttpProtocolOptions:
        idleTimeout: 3600s
      explicitHttpConfig:
        httpProtocolOptions: {}
