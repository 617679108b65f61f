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
      maxTokens: 1
      tokensPerFill: 1
      fillInterval: 3600s
    runtimeEnabled:
      defaultValue: false
      runtimeKey: kds.unused_rate_limit
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: 127.0.0.1:5432/proxy
  typedConfig:
    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
    statPrefix: outbound_db_5432
    cluster: tcp:service:db;role=primary
    idleTimeout: 2s
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: "[fd00::1]:81/inspector"
  typedConfig:
    "@type": type.googleapis.com/envoy.extensions.filters.listener.original_dst.v3.OriginalDst
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: "[fd00::1]:81/plaintext/proxy"
  typedConfig:
    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
    statPrefix: inbound_web_admin_81
    cluster: tcp:app:[fd00::1]:8081
    idleTimeout: 7200s
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: "[fd00::1]:81/plaintext/rate_limit"
  typedConfig:
    "@type": type.googleapis.com/envoy.extensions.filters.network.local_ratelimit.v3.LocalRateLimit
    statPrefix: inbound_web_admin_81
    tokenBucket:
      maxTokens: 1
      tokensPerFill: 1
      fillInterval: 3600s
    runtimeEnabled:
      defaultValue: false
      runtimeKey: kds.unused_rate_limit
