- "@type": type.googleapis.com/envoy.config.route.v3.RouteConfiguration
  name: 10.0.0.1:80
  virtualHosts:
  - name: all
    domains:
    - "*"
    routes:
    - match:
        prefix: /
      route:
        cluster: http2:app:127.0.0.1:8080
        timeout: 0s
        idleTimeout: 3600s
  typedPerFilterConfig:
    retire.453b229a8ea858df:
      "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
      disabled: true
- "@type": type.googleapis.com/envoy.config.route.v3.RouteConfiguration
  name: 127.0.0.1:9000
  virtualHosts:
  - name: all
    domains:
    - "*"
    routes:
    - match:
        prefix: /
      route:
        cluster: http:meshservice:api:80
        timeout: 3s
        idleTimeout: 4s
  typedPerFilterConfig:
    retire.2da914698b34b114:
      "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
      disabled: true
