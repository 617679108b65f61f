{{- $isZone := eq .Values.mode "zone" }}
{{- $self := list . .Values.mode }}
{{- if and (gt (int .Values.replicas) 1) (not .Values.postgresSecret) }}
{{- fail "replicas share a database, so more than one needs postgresSecret" }}
{{- end }}
{{- if and $isZone (not (or .Values.zone.joinSecret .Values.zone.name)) }}
{{- fail "a zone needs zone.joinSecret, or zone.name to run alone" }}
{{- end }}
{{- if and (not $isZone) (or .Values.zone.joinSecret .Values.zone.name .Values.ingress.enabled .Values.egress.enabled) }}
{{- fail "zone, ingress and egress have no effect on a global" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "kds.labels" $self | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "kds.labels" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kds.labels" $self | nindent 8 }}
        kuma.io/sidecar-injection: disabled
    spec:
      {{- include "kds.pod" $self | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}
      containers:
        - name: kds
          image: {{ include "kds.image" . }}
          command: [kds-{{ .Values.mode }}, run]
          args:
            - --kubernetes
            - --system-namespace={{ .Release.Namespace }}
            - --webhook-name={{ .Release.Name }}
            - --webhook-addr=:{{ .Values.ports.webhook }}
            - --api-addr=:{{ .Values.ports.api }}
            - --advertise-host=$(POD_IP)
            - --log-format=json
            - --audit-log=-
            {{- if not .Values.postgresSecret }}
            - --data-dir=/var/lib/kds/data
            {{- end }}
            {{- if $isZone }}
            - --xds-addr=:{{ .Values.ports.xds }}
            - --proxy-xds-server={{ .Release.Name }}.{{ .Release.Namespace }}.svc:{{ .Values.ports.xds }}
            - {{ print "--proxy-image=" .Values.image | quote }}
            {{- with .Values.zone.name }}
            - {{ print "--name=" . | quote }}
            {{- end }}
            {{- if .Values.zone.joinSecret }}
            - --join-file=/etc/kds/join
            {{- end }}
            {{- else }}
            - --kds-addr=:{{ .Values.ports.kds }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- with .Values.postgresSecret }}
            - name: KDS_STORE
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}
            {{- end }}
          ports:
            - {name: api, containerPort: {{ .Values.ports.api }}}
            - {name: webhook, containerPort: {{ .Values.ports.webhook }}}
            {{- if $isZone }}
            - {name: xds, containerPort: {{ .Values.ports.xds }}}
            {{- else }}
            - {name: kds, containerPort: {{ .Values.ports.kds }}}
            {{- end }}
          # A large store takes a while to load.
          startupProbe: {httpGet: {path: /healthy, port: api}, periodSeconds: 1, failureThreshold: 300}
          livenessProbe: {httpGet: {path: /healthy, port: api}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /ready, port: api}, timeoutSeconds: 5, periodSeconds: 5}
          resources: {{ toJson .Values.resources }}
          {{- include "kds.containerSecurity" . | nindent 10 }}
          volumeMounts:
            {{- if not .Values.postgresSecret }}
            - {name: data, mountPath: /var/lib/kds}
            {{- end }}
            {{- if .Values.zone.joinSecret }}
            - {name: join, mountPath: /etc/kds, readOnly: true}
            {{- end }}
      {{- with .Values.zone.joinSecret }}
      volumes:
        - name: join
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
      {{- end }}
  {{- if not .Values.postgresSecret }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote .Values.storage.size }}}}
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "kds.labels" $self | nindent 4 }}
  annotations: {kuma.io/ignore: "true"}
spec:
  selector: {{- include "kds.labels" $self | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.ports.api }}}
    - {name: webhook, port: {{ .Values.ports.webhook }}}
    {{- if $isZone }}
    - {name: xds, port: {{ .Values.ports.xds }}}
    {{- end }}
{{- if not $isZone }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-zones
  labels: {{- include "kds.labels" $self | nindent 4 }}
  annotations: {{ toJson .Values.kdsService.annotations }}
spec:
  type: {{ .Values.kdsService.type }}
  selector: {{- include "kds.labels" $self | nindent 4 }}
  ports:
    - {name: kds, port: {{ .Values.ports.kds }}}
{{- end }}
---
{{ include "kds.disruptionBudget" $self }}
