{{- define "cvk-guard.selectorLabels" -}}
app.kubernetes.io/name: cvk-guard
{{- end -}}

{{- define "cvk-guard.labels" -}}
{{ include "cvk-guard.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* Names are fixed: one cluster has one cvk-guard, and RBAC grants access by name. */}}
{{- define "cvk-guard.metadata" -}}
name: cvk-guard
namespace: {{ .Release.Namespace }}
labels:
  {{- include "cvk-guard.labels" . | nindent 2 }}
{{- end -}}

{{- define "cvk-guard.policyConfigMap" -}}
{{ .Values.policy.existingConfigMap | default "cvk-guard-policy" }}
{{- end -}}

{{/* What every webhook has in common. Takes `root`, `name`, `path` and `failurePolicy`. */}}
{{- define "cvk-guard.webhook" -}}
name: {{ .name }}.cvk-guard.io
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ .failurePolicy }}
timeoutSeconds: {{ .root.Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: cvk-guard
    namespace: {{ .root.Release.Namespace }}
    port: {{ .root.Values.service.port }}
    path: {{ .path }}
{{- end -}}
