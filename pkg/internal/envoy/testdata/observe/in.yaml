type: Dataplane
name: web
networking:
  address: 127.0.0.1
  inbound:
    - {port: 10001, servicePort: 8080, tags: {kuma.io/service: web, kuma.io/protocol: http}}
  outbound:
    - {port: 10002, tags: {kuma.io/service: db}}
---
type: MeshAccessLog
name: all
spec:
  to:
    - targetRef: {kind: Mesh}
      default:
        backends:
          - {type: File, file: {path: /dev/stdout}}
  from:
    - targetRef: {kind: Mesh}
      default:
        backends:
          - {type: OpenTelemetry, openTelemetry: {endpoint: "127.0.0.1:4317", body: "%KUMA_MESH% %RESPONSE_CODE%"}}
---
type: MeshTrace
name: all
spec:
  default:
    backends:
      - {type: Zipkin, zipkin: {url: "http://127.0.0.1:9411"}}
    sampling: {random: "12.5"}
---
type: MeshProxyPatch
name: all
spec:
  default:
    appendModifications:
      - cluster: {operation: Patch, match: {name: "localhost:8080"}, value: "connect_timeout: 0.5s"}
