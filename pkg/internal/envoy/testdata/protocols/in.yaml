type: Dataplane
name: web
networking:
  address: 10.0.0.1
  inbound:
    - {port: 80, servicePort: 8080, serviceAddress: 127.0.0.1, tags: {kuma.io/service: web, kuma.io/protocol: grpc}}
    - {port: 81, servicePort: 8081, address: "fd00::1", tags: {kuma.io/service: web.admin}}
  outbound:
    - {port: 5432, tags: {kuma.io/service: db, role: primary}}
    - {port: 9000, backendRef: {kind: MeshService, name: api, port: 80}}
    - {port: 9001, backendRef: {kind: MeshService, name: absent, port: 80}}
---
type: MeshService
name: api
spec:
  selector: {dataplaneTags: {app: api}}
  ports: [{port: 80, appProtocol: http}]
---
type: MeshTimeout
name: all
spec:
  to:
    - targetRef: {kind: Mesh}
      default:
        connectionTimeout: 1s
        idleTimeout: 2s
        http: {requestTimeout: 3s, streamIdleTimeout: 4s, maxStreamDuration: 5s, maxConnectionDuration: 6s, requestHeadersTimeout: 7s}
