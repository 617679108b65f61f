- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  name: 10.0.0.1:80
  address:
    socketAddress:
      address: 10.0.0.1
      portValue: 80
  filterChains:
  - filters:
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
        - name: envoy.filters.http.router
          typedConfig:
            "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
        commonHttpProtocolOptions:
          idleTimeout: 0s
        requestHeadersTimeout: 0s
        normalizePath: false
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
    - name: envoy.filters.network.tcp_proxy
      typedConfig:
        "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        statPrefix: outbound_db_5432
        cluster: tcp:service:db;role=primary
        idleTimeout: 2s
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
  filterChains:
  - filters:
    - name: envoy.filters.network.tcp_proxy
      typedConfig:
        "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        statPrefix: inbound_web_admin_81
        cluster: tcp:app:[fd00::1]:8081
        idleTimeout: 7200s
  trafficDirection: INBOUND
  enableReusePort: false
