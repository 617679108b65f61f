{{- define "kds.image" -}}
{{ required "image is needed: build deploy/Dockerfile, push it, and name it here" .Values.image | quote }}
{{- end }}

{{/* Takes the root and the component. */}}
{{- define "kds.labels" -}}
app.kubernetes.io/name: kds
app.kubernetes.io/instance: {{ (index . 0).Release.Name }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* The parts of a Pod's spec that all components have. Takes the root and the component. */}}
{{- define "kds.pod" -}}
# The variables of a Service named kds would be taken for settings.
enableServiceLinks: false
imagePullSecrets: {{ toJson (index . 0).Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Or each start would make the store's file readable by the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "kds.labels" . | nindent 8 }}
{{- end }}

{{- define "kds.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes the root and the component. */}}
{{- define "kds.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ (index . 0).Release.Name }}-{{ index . 1 }}
  labels: {{- include "kds.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kds.labels" . | nindent 6 }}
{{- end }}

{{/* Takes the root and the path. The control plane adds its CA. */}}
{{- define "kds.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Fail
timeoutSeconds: 15
clientConfig:
  service:
    namespace: {{ (index . 0).Release.Namespace }}
    name: {{ (index . 0).Release.Name }}
    port: {{ (index . 0).Values.ports.webhook }}
    path: {{ index . 1 }}
{{- end }}
