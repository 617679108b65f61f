- "@type": type.googleapis.com/envoy.config.route.v3.RouteConfiguration
  name: 127.0.0.1:9000
  virtualHosts:
  - name: all
    domains:
    - "*"
    routes:
    - name: api
      match:
        path: /old
      redirect:
        schemeRedirect: https
    - name: api
      match:
        path: /v1
        headers:
        - name: :method
          stringMatch:
            exact: GET
        - name: :authority
          stringMatch:
            exact: api.test
        - name: a
          presentMatch: true
        - name: b
          stringMatch:
            exact: ""
        queryParameters:
        - name: q
          stringMatch:
            exact: ""
      route:
        weightedClusters:
          clusters:
          - name: http:service:api
            weight: 3
          - name: http:service:api;version=next
            weight: 1
        prefixRewrite: /
        timeout: 15s
        idleTimeout: 1800s
        requestMirrorPolicies:
        - cluster: http:service:api;version=next
          runtimeFraction:
            defaultValue:
              numerator: 5000
              denominator: MILLION
      requestHeadersToAdd:
      - header:
          key: share
          value: 5%%
        appendAction: OVERWRITE_IF_EXISTS_OR_ADD
      - header:
          key: empty
        keepEmptyValue: true
      requestHeadersToRemove:
      - Cookie
    - name: api
      match:
        prefix: /v1/
        headers:
        - name: :method
          stringMatch:
            exact: GET
        - name: :authority
          stringMatch:
            exact: api.test
        - name: a
          presentMatch: true
        - name: b
          stringMatch:
            exact: ""
        queryParameters:
        - name: q
          stringMatch:
            exact: ""
      route:
        weightedClusters:
          clusters:
          - name: http:service:api
            weight: 3
          - name: http:service:api;version=next
            weight: 1
        prefixRewrite: /
        timeout: 15s
        idleTimeout: 1800s
        requestMirrorPolicies:
        - cluster: http:service:api;version=next
          runtimeFraction:
            defaultValue:
              numerator: 5000
              denominator: MILLION
      requestHeadersToAdd:
      - header:
          key: share
          value: 5%%
        appendAction: OVERWRITE_IF_EXISTS_OR_ADD
      - header:
          key: empty
        keepEmptyValue: true
      requestHeadersToRemove:
      - Cookie
    - match:
        prefix: /
      route:
        cluster: http:service:api
        timeout: 15s
        idleTimeout: 1800s
  typedPerFilterConfig:
    retire.3f7e78b36245b09b:
      "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
      disabled: true
