# What a new fixture's zone starts with. The ports are below those that the suites pick, and nothing calls them.
type: Dataplane
mesh: shop
name: web
networking:
  address: 127.0.0.1
  inbound: [{port: 19001, servicePort: 19002, tags: {kuma.io/service: web, kuma.io/protocol: http}}]
  outbound: [{port: 19003, tags: {kuma.io/service: web}}]
---
{type: ZoneIngress, name: ingress, networking: {address: 127.0.0.1, port: 19004, advertisedAddress: 127.0.0.1, advertisedPort: 19004}}
---
{type: ZoneEgress, name: egress, networking: {address: 127.0.0.1, port: 19005}}
---
{type: MeshZoneAddress, mesh: library, name: door, spec: {address: 127.0.0.1, port: 19006}}
---
{type: Workload, mesh: library, name: shelf, spec: {}}
