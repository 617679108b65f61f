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
        cluster: http:app:10.0.0.1:8080
        timeout: 0s
        idleTimeout: 3600s
      typedPerFilterConfig:
        envoy.filters.http.fault:
          "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
          abort:
            httpStatus: 500
            percentage:
              numerator: 100
              denominator: MILLION
        envoy.filters.http.fault.2:
          "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
          delay:
            fixedDelay: 1s
            percentage:
              numerator: 50000
              denominator: MILLION
          responseRateLimit:
            fixedLimit:
              limitKbps: "2000"
            percentage:
              numerator: 500000
              denominator: MILLION
    typedPerFilterConfig:
      envoy.filters.http.local_ratelimit:
        "@type": type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
        statPrefix: inbound_web_80
        status:
          code: TooManyRequests
        tokenBucket:
          maxTokens: 100
          tokensPerFill: 100
          fillInterval: 1s
        filterEnabled:
          defaultValue:
            numerator: 100
        filterEnforced:
          defaultValue:
            numerator: 100
        responseHeadersToAdd:
        - header:
            key: x-limited
            value: "yes"
          appendAction: OVERWRITE_IF_EXISTS_OR_ADD
  typedPerFilterConfig:
    retire.453b229a8ea858df:
      "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
      disabled: true
- "@type": type.googleapis.com/envoy.config.route.v3.RouteConfiguration
  name: 127.0.0.1:1
  virtualHosts:
  - name: all
    domains:
    - "*"
    routes:
    - match:
        prefix: /
      route:
        cluster: http:service:api
        timeout: 15s
        idleTimeout: 1800s
        retryPolicy:
          retryOn: 5xx,retriable-status-codes,retriable-headers
          numRetries: 1
          perTryTimeout: 2s
          retryPriority:
            name: envoy.retry_priorities.previous_priorities
            typedConfig:
              "@type": type.googleapis.com/envoy.extensions.retry.priority.previous_priorities.v3.PreviousPrioritiesConfig
              updateFrequency: 2
          retryHostPredicate:
          - name: envoy.retry_host_predicates.previous_hosts
            typedConfig:
              "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
          - name: envoy.retry_host_predicates.omit_host_metadata
            typedConfig:
              "@type": type.googleapis.com/envoy.extensions.retry.host.omit_host_metadata.v3.OmitHostMetadataConfig
              metadataMatch:
                filterMetadata:
                  envoy.lb:
                    role: canary
          hostSelectionRetryMaxAttempts: "3"
          retriableStatusCodes:
          - 429
          retryBackOff:
            baseInterval: 0.025s
            maxInterval: 0.250s
          rateLimitedRetryBackOff:
            resetHeaders:
            - name: x-reset
              format: UNIX_TIMESTAMP
            maxInterval: 300s
          retriableHeaders:
          - name: x-again
            presentMatch: true
          retriableRequestHeaders:
          - name: :method
            stringMatch:
              exact: GET
        hashPolicy:
        - header:
            headerName: x-user
          terminal: true
        - cookie:
            name: session
            ttl: 3600s
            path: /
        - queryParameter:
            name: user
        - filterState:
            key: tenant
        - connectionProperties:
            sourceIp: true
  typedPerFilterConfig:
    retire.3bf4a6b9cf373752:
      "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
      disabled: true
- "@type": type.googleapis.com/envoy.config.route.v3.RouteConfiguration
  name: 127.0.0.1:2
  virtualHosts:
  - name: all
    domains:
    - "*"
    routes:
    - match:
        prefix: /
      route:
        cluster: http2:service:rpc
        timeout: 15s
        idleTimeout: 1800s
        retryPolicy:
          retryOn: cancelled,connect-failure,gateway-error,refused-stream,reset,resource-exhausted,unavailable
          numRetries: 2
          retryBackOff:
            baseInterval: 0.010s
            maxInterval: 0.010s
  typedPerFilterConfig:
    retire.0465b1d85ffc69da:
      "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
      disabled: true
