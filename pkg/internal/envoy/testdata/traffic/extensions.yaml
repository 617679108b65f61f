- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: 10.0.0.1:80/inspector
  typedConfig:
    "@type": type.googleapis.com/envoy.extensions.filters.listener.original_dst.v3.OriginalDst
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: 10.0.0.1:80/plaintext/rate_limit
  typedConfig:
    "@type": type.googleapis.com/envoy.extensions.filters.network.local_ratelimit.v3.LocalRateLimit
    statPrefix: inbound_web_80
    tokenBucket:
      maxTokens: 10
      tokensPerFill: 10
      fillInterval: 1s
    shareKey: 10.0.0.1:80
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: 127.0.0.1:3/proxy
  typedConfig:
    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
    statPrefix: outbound_db_3
    weightedClusters:
      clusters:
      - name: tcp:service:db;role=primary
        weight: 9
      - name: tcp:service:db
        weight: 1
    idleTimeout: 3600s
    maxConnectAttempts: 3
    hashPolicy:
    - sourceIp: {}
