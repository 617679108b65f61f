type: Dataplane
mesh: default
name: web
networking:
  address: 127.0.0.1
  inbound:
    - {port: 10001, servicePort: 10002, name: http, tags: {kuma.io/service: web, kuma.io/protocol: http}}
  outbound:
    - {port: 10003, backendRef: {kind: MeshService, name: api, port: 80}}
---
type: MeshService
mesh: default
name: api
labels: {kuma.io/origin: zone}
spec:
  selector: {dataplaneTags: {app: api}}
  ports:
    - {port: 80, targetPort: 8080, appProtocol: http}
