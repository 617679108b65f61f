- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: 127.0.0.1:10001/inspector
  typedConfig:
    "@type": type.googleapis.com/envoy.extensions.filters.listener.original_dst.v3.OriginalDst
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: 127.0.0.1:10001/plaintext/rate_limit
  typedConfig:
    "@type": type.googleapis.com/envoy.extensions.filters.network.local_ratelimit.v3.LocalRateLimit
    statPrefix: inbound_web_10001
    tokenBucket:
      maxTokens: 1
      tokensPerFill: 1
      fillInterval: 3600s
    runtimeEnabled:
      defaultValue: false
      runtimeKey: kds.unused_rate_limit
- "@type": type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig
  name: 127.0.0.1:10002/proxy
  typedConfig:
    "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
    statPrefix: outbound_db_10002
    cluster: tcp:service:db
    idleTimeout: 3600s
    accessLog:
    - name: envoy.access_loggers.stdout
      typedConfig:
        "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
        logFormat:
          textFormatSource:
            inlineString: "[%START_TIME%] %RESPONSE_FLAGS% default 127.0.0.1(web)->%UPSTREAM_HOST%(db) took %DURATION%ms, sent %BYTES_SENT% bytes, received: %BYTES_RECEIVED% bytes\n"
