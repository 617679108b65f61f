# Product: Kuma, Version: 2.14.3, Hostname: east, ClusterId: 1, InstanceId: east-1
---
{type: Mesh, name: default, labels: {kuma.io/origin: global}, skipCreatingInitialPolicies: ['*']}
---
{type: Secret, mesh: default, name: local, labels: {kuma.io/origin: zone}, data: b3BlbnNlc2FtZQ==}
---
type: Dataplane
mesh: default
name: web
labels: {kuma.io/origin: zone, kuma.io/zone: east}
networking: {address: 127.0.0.1, inbound: [{port: 10001, tags: {kuma.io/service: web, kuma.io/zone: east}}]}
---
type: MeshService
mesh: default
name: web
labels: {kuma.io/display-name: web, kuma.io/managed-by: meshservice-generator, kuma.io/origin: zone, kuma.io/zone: east}
snis: [{port: 10001, sni: sni.msvc.default.east.web.10001}]
spec: {selector: {dataplaneTags: {kuma.io/service: web}}, ports: [{port: 10001, targetPort: 10001}]}
---
type: MeshTimeout
mesh: default
name: own
labels: {kuma.io/origin: zone, kuma.io/zone: east}
spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 3s}}]}
---
type: MeshTimeout
mesh: default
name: slow-zfbd2dz67fv2658c
labels: {kuma.io/display-name: slow, kuma.io/origin: global}
spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 7s}}]}
