listeners:
- address: 127.0.0.1:9000
  service: api
  http:
    routes:
    - name: api
      match:
        path:
          value: /old
          type: Exact
      redirect:
        status: 301
        scheme: https
      timeout: 15000000000
      idleTimeout: 1800000000000
    - name: api
      match:
        path:
          value: /v1
          type: PathPrefix
        method: GET
        queryParams:
        - type: Exact
          name: q
          value: ""
        headers:
        - type: Exact
          name: host
          value: api.test
        - type: Prefix
          name: a
        - type: RegularExpression
          name: b
      requestHeaders:
        set:
        - name: share
          value: 5%
        add:
        - name: empty
          value: ""
        remove:
        - Cookie
      path:
        value: ""
        prefixOnly: true
      backends:
      - to: http:service:api
        weight: 3
      - to: http:service:api;version=next
        weight: 1
      mirrors:
      - to: http:service:api;version=next
        percent: 0.5
      timeout: 15000000000
      idleTimeout: 1800000000000
    - match: {}
      backends:
      - to: http:service:api
        weight: 1
      timeout: 15000000000
      idleTimeout: 1800000000000
clusters:
- destination: http:service:api
  connectTimeout: 5000000000
  idleTimeout: 3600000000000
- destination: http:service:api;version=next
  connectTimeout: 5000000000
  idleTimeout: 3600000000000
