apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
rules:
  - {apiGroups: [kuma.io], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [kuma.io], resources: ["*/status"], verbs: [patch]}
  # To give them the control plane's CA.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations{{ if eq .Values.mode "zone" }}, mutatingwebhookconfigurations{{ end }}]
    resourceNames: [{{ .Release.Name }}]
    verbs: [list, watch, patch]
  {{- if eq .Values.mode "zone" }}
  # The read-only copies.
  - {apiGroups: [kuma.io], resources: ["*"], verbs: [create, update, delete]}
  - {apiGroups: [""], resources: [namespaces, services, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  {{- else }}
  # Its UID tells one cluster from another.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [{{ .Release.Namespace }}], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ $.Release.Name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ $.Release.Name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ $.Release.Namespace }}, name: {{ $.Release.Name }}}
{{- end }}
