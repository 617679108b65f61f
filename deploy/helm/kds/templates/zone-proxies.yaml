{{- range $kind, $proxy := dict "ingress" .Values.ingress "egress" .Values.egress }}
{{- if $proxy.enabled }}
{{- $self := list $ $kind }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $.Release.Name }}-{{ $kind }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $kind }}
  labels: {{- include "kds.labels" $self | nindent 4 }}
spec:
  replicas: {{ $proxy.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "kds.labels" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kds.labels" $self | nindent 8 }}
        kds/proxy: {{ $kind }}
      annotations: {{ toJson $proxy.podAnnotations }}
    spec:
      {{- include "kds.pod" $self | nindent 6 }}
      serviceAccountName: {{ $.Release.Name }}-{{ $kind }}
      # The sleep and the proxy's drain time.
      terminationGracePeriodSeconds: 35
      containers:
        # The zone's webhook adds the command, the probes, the token and the zone's CA. Helm installs it after this
        # Deployment. Until it trims the space, which a template may have and a Pod may not, no Pod is made.
        - name: kds-proxy
          image: "{{ include "kds.image" $ | trimAll "\"" }} "
          ports:
            - {name: mesh, containerPort: {{ $proxy.port }}}
          # Callers in other zones, and load balancers, take a moment to leave.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {{ toJson $proxy.resources }}
          {{- include "kds.containerSecurity" $ | nindent 10 }}
---
{{ include "kds.disruptionBudget" $self }}
{{- end }}
{{- end }}
{{- if .Values.ingress.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-ingress
  labels: {{- include "kds.labels" (list . "ingress") | nindent 4 }}
  annotations: {{ toJson .Values.ingress.serviceAnnotations }}
spec:
  type: {{ .Values.ingress.serviceType }}
  selector: {{- include "kds.labels" (list . "ingress") | nindent 4 }}
  ports:
    - {name: mesh, port: {{ .Values.ingress.port }}}
{{- end }}
