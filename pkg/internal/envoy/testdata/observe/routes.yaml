- "@type": type.googleapis.com/envoy.config.route.v3.RouteConfiguration
  name: 127.0.0.1:10001
  virtualHosts:
  - name: all
    domains:
    - "*"
    routes:
    - match:
        prefix: /
      route:
        cluster: http:app:127.0.0.1:8080
        timeout: 0s
        idleTimeout: 3600s
      tracing:
        clientSampling:
          numerator: 10000
          denominator: TEN_THOUSAND
        randomSampling:
          numerator: 1250
          denominator: TEN_THOUSAND
        overallSampling:
          numerator: 10000
          denominator: TEN_THOUSAND
        customTags:
        - tag: kuma.mesh
          literal:
            value: default
        - tag: kuma.zone
          literal:
            value: east
  typedPerFilterConfig:
    retire.750946e26797ad94:
      "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
      disabled: true
