type: Dataplane
name: web
networking:
  address: 10.0.0.1
  outbound: [{port: 9000, tags: {kuma.io/service: api}}]
---
type: Dataplane
name: api
networking:
  address: 10.0.0.2
  inbound: [{port: 80, tags: {kuma.io/service: api, kuma.io/protocol: http}}]
---
type: MeshHTTPRoute
name: api
spec:
  to:
    - targetRef: {kind: MeshService, name: api}
      rules:
        - matches:
            - path: {type: PathPrefix, value: /v1}
              method: GET
              headers: [{name: host, value: api.test}, {name: a, type: Prefix}, {name: b, type: RegularExpression, value: ""}]
              queryParams: [{name: q, type: Exact, value: ""}]
          default:
            filters:
              - type: RequestHeaderModifier
                requestHeaderModifier: {set: [{name: share, value: 5%}], add: [{name: empty, value: ""}], remove: [Cookie]}
              - type: URLRewrite
                urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: ""}}
              - type: RequestMirror
                requestMirror: {percentage: "0.5", backendRef: {kind: MeshServiceSubset, name: api, tags: {version: next}}}
            backendRefs:
              - {kind: MeshService, name: api, weight: 3}
              - {kind: MeshServiceSubset, name: api, tags: {version: next}}
        - matches: [{path: {type: Exact, value: /old}}]
          default:
            filters: [{type: RequestRedirect, requestRedirect: {scheme: https, statusCode: 301}}]
