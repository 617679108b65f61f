apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
  - name: validate.kds.kuma.io
    {{- include "kds.webhook" (list . "/validate") | nindent 4 }}
    rules:
      - {apiGroups: [kuma.io], apiVersions: [v1alpha1], resources: ["*"], operations: [CREATE, UPDATE, DELETE]}
    matchConditions:
      - name: not-the-control-plane
        expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}"
      # So that a namespace can be deleted, with its read-only copies, and also while the control plane is down.
      - name: not-a-clean-up-by-kubernetes
        expression: >-
          request.operation != "DELETE" ||
          !(request.userInfo.username in ["system:kube-controller-manager",
            "system:serviceaccount:kube-system:namespace-controller", "system:serviceaccount:kube-system:generic-garbage-collector"])
{{- if eq .Values.mode "zone" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
  - name: sidecar.kds.kuma.io
    {{- include "kds.webhook" (list . "/inject") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchLabels: {kuma.io/sidecar-injection: enabled}
    objectSelector:
      matchExpressions:
        - {key: kuma.io/sidecar-injection, operator: NotIn, values: [disabled]}
  - name: zone-proxy.kds.kuma.io
    {{- include "kds.webhook" (list . "/inject") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}
    objectSelector:
      matchExpressions:
        - {key: kds/proxy, operator: In, values: [ingress, egress]}
{{- end }}
