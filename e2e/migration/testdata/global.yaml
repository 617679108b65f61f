# Product: Kuma, Version: 2.14.3, Hostname: global, ClusterId: 1, InstanceId: global-1
---
creationTime: "2026-01-02T03:04:05.678Z"
modificationTime: "2026-01-02T03:04:05.678Z"
kri: kri_m____default_
name: default
type: Mesh
skipCreatingInitialPolicies: ['*']
networking: {outbound: {passthrough: false}}
mtls:
  enabledBackend: ca
  skipValidation: true
  backends:
    - {name: ca, type: provided, conf: {cert: {secret: ca-cert}, key: {secret: ca-key}}}
---
{type: Secret, mesh: default, name: ca-key, data: b3BlbnNlc2FtZQ==}
---
# Invalid, and its value must not be shown either.
{type: Secret, mesh: default, name: broken, data: "opensesame!"}
---
type: MeshTimeout
mesh: default
name: slow
labels: {kuma.io/mesh: default}
spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 7s}}]}
---
# A zone's policy, as the federation profiles show it: without its origin.
type: MeshTimeout
mesh: default
name: own-v466ffw5czvx5fz4
labels: {kuma.io/display-name: own, kuma.io/env: universal, kuma.io/zone: east}
spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 3s}}]}
---
type: MeshMultiZoneService
mesh: default
name: api
snis: [{port: 80, sni: sni.mzsvc.default.api.80}]
spec: {selector: {meshService: {matchLabels: {app: api}}}, ports: [{port: 80, appProtocol: http}]}
status: {}
---
{type: Retry, mesh: default, name: old, conf: {http: {numRetries: 2}}}
---
{type: Zone, name: east, enabled: false}
---
{type: ZoneInsight, name: east, ofALaterRelease: true}
