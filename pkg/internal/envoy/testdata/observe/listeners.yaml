- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  name: 127.0.0.1:10001
  address:
    socketAddress:
      address: 127.0.0.1
      portValue: 10001
  defaultFilterChain:
    filters:
    - name: 127.0.0.1:10001/plaintext/rate_limit
      configDiscovery:
        configSource:
          ads: {}
          initialFetchTimeout: 0s
          resourceApiVersion: V3
        typeUrls:
        - type.googleapis.com/envoy.extensions.filters.network.local_ratelimit.v3.LocalRateLimit
    - name: envoy.filters.network.http_connection_manager
      typedConfig:
        "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        statPrefix: inbound_web_10001
        rds:
          configSource:
            ads: {}
            initialFetchTimeout: 0s
            resourceApiVersion: V3
          routeConfigName: 127.0.0.1:10001
        httpFilters:
        - name: retire.750946e26797ad94
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            defaultSourceCode:
              inlineString: function envoy_on_request(request) request:streamInfo():drainConnectionUponCompletion() end
            sharedVmId: retire
        - name: envoy.filters.http.rbac
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
        - name: envoy.filters.http.local_ratelimit
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
            statPrefix: inbound_web_10001
          disabled: true
        - name: envoy.filters.http.fault
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
          disabled: true
        - name: envoy.filters.http.fault.2
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
          disabled: true
        - name: envoy.filters.http.fault.3
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
          disabled: true
        - name: envoy.filters.http.fault.4
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
          disabled: true
        - name: envoy.filters.http.router
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
        tracing:
          randomSampling: {}
          provider:
            name: envoy.tracers.zipkin
            typedConfig:
              "@type": type.googleapis.com/envoy.config.trace.v3.ZipkinConfig
              collectorCluster: traces:http:127.0.0.1:9411
              collectorEndpoint: /api/v2/spans
              sharedSpanContext: true
              collectorEndpointVersion: HTTP_JSON
              collectorHostname: 127.0.0.1:9411
        commonHttpProtocolOptions:
          idleTimeout: 0s
        requestHeadersTimeout: 0s
        accessLog:
        - name: envoy.access_loggers.open_telemetry
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.access_loggers.open_telemetry.v3.OpenTelemetryAccessLogConfig
            grpcService:
              envoyGrpc:
                clusterName: logs:grpc:127.0.0.1:4317
                authority: 127.0.0.1:4317
            resourceAttributes:
              values:
              - key: kuma.mesh
                value:
                  stringValue: default
              - key: kuma.zone
                value:
                  stringValue: east
            body:
              stringValue: default %RESPONSE_CODE%
            attributes: {}
            logName: MeshAccessLog
        normalizePath: false
    name: plaintext
  listenerFilters:
  - name: 127.0.0.1:10001/inspector
    configDiscovery:
      configSource:
        ads: {}
        initialFetchTimeout: 0s
        resourceApiVersion: V3
      typeUrls:
      - type.googleapis.com/envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
      - type.googleapis.com/envoy.extensions.filters.listener.original_dst.v3.OriginalDst
  listenerFiltersTimeout: 2s
  continueOnListenerFiltersTimeout: true
  trafficDirection: INBOUND
  enableReusePort: false
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  name: 127.0.0.1:10002
  address:
    socketAddress:
      address: 127.0.0.1
      portValue: 10002
  filterChains:
  - filters:
    - name: 127.0.0.1:10002/proxy
      configDiscovery:
        configSource:
          ads: {}
          initialFetchTimeout: 0s
          resourceApiVersion: V3
        typeUrls:
        - type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        - type.googleapis.com/envoy.extensions.filters.network.direct_response.v3.Config
  trafficDirection: OUTBOUND
  enableReusePort: false
