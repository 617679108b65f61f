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
        - name: retire.3f7e78b36245b09b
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
        requestHeadersTimeout: 0s
        normalizePath: true
  trafficDirection: OUTBOUND
  enableReusePort: false
