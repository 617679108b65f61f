listeners:
- address: 127.0.0.1:10001
  inbound: true
  service: web
  connections: {}
  http:
    routes:
    - match: {}
      backends:
      - to: http:app:127.0.0.1:8080
        weight: 1
      idleTimeout: 3600000000000
  logs:
  - collector:
      wire: grpc
      host: 127.0.0.1
      port: 4317
    entry:
      text: default %RESPONSE_CODE%
    resource:
    - key: kuma.mesh
      value: default
    - key: kuma.zone
      value: east
  tracing:
    tracer: zipkin-json
    collector:
      wire: http
      host: 127.0.0.1
      port: 9411
      path: /api/v2/spans
    service: web
    sharedSpans: true
    overall: 100
    client: 100
    random: 12.5
    tags:
    - name: kuma.mesh
      value: default
    - name: kuma.zone
      value: east
- address: 127.0.0.1:10002
  service: db
  tcp:
    backends:
    - to: tcp:service:db
      weight: 1
    idleTimeout: 3600000000000
  logs:
  - file: /dev/stdout
    entry:
      text: "[%START_TIME%] %RESPONSE_FLAGS% default 127.0.0.1(web)->%UPSTREAM_HOST%(db) took %DURATION%ms, sent %BYTES_SENT% bytes, received: %BYTES_RECEIVED% bytes"
clusters:
- destination: http:app:127.0.0.1:8080
  connectTimeout: 10000000000
  idleTimeout: 7200000000000
- destination: tcp:service:db
  connectTimeout: 5000000000
patches:
  edits:
  - place:
      policy:
        type: MeshProxyPatch
        mesh: default
        name: all
      index: 0
    title: meshproxypatch/all
  listeners:
    127.0.0.1:10001:
      origin: inbound
      names:
      - inbound:127.0.0.1:10001
      tags:
        kuma.io/protocol: http
        kuma.io/service: web
      routes:
      - web
      - inbound:web
      hosts:
      - web
    127.0.0.1:10002:
      origin: outbound
      names:
      - outbound:127.0.0.1:10002
      tags:
        kuma.io/service: db
      routes:
      - db
      - outbound:db
      hosts:
      - db
  clusters:
    http:app:127.0.0.1:8080:
      origin: inbound
      names:
      - localhost:8080
    tcp:service:db:
      origin: outbound
      names:
      - db
