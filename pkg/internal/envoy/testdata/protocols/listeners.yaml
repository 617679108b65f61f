- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  name: 10.0.0.1:80
  address:
    socketAddress:
      address: 10.0.0.1
      portValue: 80
  defaultFilterChain:
    filters:
    - name: 10.0.0.1:80/plaintext/rate_limit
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
        statPrefix: inbound_web_80
        rds:
          configSource:
            ads: {}
            initialFetchTimeout: 0s
            resourceApiVersion: V3
          routeConfigName: 10.0.0.1:80
        httpFilters:
        - name: retire.453b229a8ea858df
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
            statPrefix: inbound_web_80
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
        commonHttpProtocolOptions:
          idleTimeout: 0s
        requestHeadersTimeout: 0s
        normalizePath: false
    name: plaintext
  listenerFilters:
  - name: 10.0.0.1:80/inspector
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
  name: 127.0.0.1:5432
  address:
    socketAddress:
      address: 127.0.0.1
      portValue: 5432
  filterChains:
  - filters:
    - name: 127.0.0.1:5432/proxy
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
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  name: 127.0.0.1:9000
  address:
    socketAddress:
      address: 127.0.0.1
      portValue: 9000
  filterChains:
  - filters:
    - name: envoy.filters.network.http_connection_manager
      typedConfig:
        "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        statPrefix: outbound_api_9000
        rds:
          configSource:
            ads: {}
            initialFetchTimeout: 0s
            resourceApiVersion: V3
          routeConfigName: 127.0.0.1:9000
        httpFilters:
        - name: retire.2da914698b34b114
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            defaultSourceCode:
              inlineString: function envoy_on_request(request) request:streamInfo():drainConnectionUponCompletion() end
            sharedVmId: retire
        - name: envoy.filters.http.router
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
        commonHttpProtocolOptions:
          idleTimeout: 0s
        requestHeadersTimeout: 7s
        normalizePath: true
  trafficDirection: OUTBOUND
  enableReusePort: false
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  name: "[fd00::1]:81"
  address:
    socketAddress:
      address: fd00::1
      portValue: 81
  defaultFilterChain:
    filters:
    - name: "[fd00::1]:81/plaintext/rate_limit"
      configDiscovery:
        configSource:
          ads: {}
          initialFetchTimeout: 0s
          resourceApiVersion: V3
        typeUrls:
        - type.googleapis.com/envoy.extensions.filters.network.local_ratelimit.v3.LocalRateLimit
    - name: "[fd00::1]:81/plaintext/proxy"
      configDiscovery:
        configSource:
          ads: {}
          initialFetchTimeout: 0s
          resourceApiVersion: V3
        typeUrls:
        - type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        - type.googleapis.com/envoy.extensions.filters.network.direct_response.v3.Config
    name: plaintext
  listenerFilters:
  - name: "[fd00::1]:81/inspector"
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
