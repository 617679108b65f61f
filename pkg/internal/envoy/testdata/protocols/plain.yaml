listeners:
- address: 10.0.0.1:80
  inbound: true
  service: web
  connections: {}
  http:
    routes:
    - match: {}
      backends:
      - to: http2:app:127.0.0.1:8080
        weight: 1
      idleTimeout: 3600000000000
- address: "[fd00::1]:81"
  inbound: true
  service: web.admin
  connections: {}
  tcp:
    backends:
    - to: tcp:app:[fd00::1]:8081
      weight: 1
    idleTimeout: 7200000000000
- address: 127.0.0.1:5432
  service: db
  tcp:
    backends:
    - to: tcp:service:db;role=primary
      weight: 1
    idleTimeout: 2000000000
- address: 127.0.0.1:9000
  service: api
  http:
    requestHeadersTimeout: 7000000000
    routes:
    - match: {}
      backends:
      - to: http:meshservice:api:80
        weight: 1
      timeout: 3000000000
      idleTimeout: 4000000000
clusters:
- destination: http2:app:127.0.0.1:8080
  connectTimeout: 10000000000
  idleTimeout: 7200000000000
- destination: http:meshservice:api:80
  connectTimeout: 1000000000
  idleTimeout: 2000000000
  maxStreamDuration: 5000000000
  maxConnectionDuration: 6000000000
- destination: tcp:app:[fd00::1]:8081
  connectTimeout: 10000000000
- destination: tcp:service:db;role=primary
  connectTimeout: 1000000000
problems:
- "outbound 2 (port 9001) has no listener: there is no MeshService absent; write one, or set meshServices.mode on the Mesh to have them generated"
