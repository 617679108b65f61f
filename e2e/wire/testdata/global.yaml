type: Mesh
name: default
meshServices: {mode: Exclusive}
networking: {outbound: {passthrough: true}}
skipCreatingInitialPolicies: ["*"]
---
type: Secret
mesh: default
name: password
data: b3BlbnNlc2FtZQ==
---
type: MeshTimeout
mesh: default
name: slow
spec:
  targetRef: {kind: Mesh}
  to:
    - targetRef: {kind: Mesh}
      default: {idleTimeout: 7s, http: {requestTimeout: 1m30s}}
