{{- define "cvk-guard.selectorLabels" -}}
app.kubernetes.io/name: cvk-guard
{{- end -}}

{{- define "cvk-guard.labels" -}}
{{ include "cvk-guard.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* Names are fixed: one cluster has one cvk-guard, and RBAC grants access by name. */}}
{{- define "cvk-guard.clusterMetadata" -}}
name: cvk-guard
labels:
  {{- include "cvk-guard.labels" . | nindent 2 }}
{{- end -}}

{{- define "cvk-guard.metadata" -}}
{{ include "cvk-guard.clusterMetadata" . }}
namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{- define "cvk-guard.binding" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | default "cvk-guard" }}
subjects:
  - kind: ServiceAccount
    name: cvk-guard
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{/* The server compares this with the policy in force, and warns when they drift apart. */}}
{{- define "cvk-guard.scopeAnnotation" -}}
{{- $scope := include "cvk-guard.scope" . | fromJson -}}
cvk-guard.io/scope: {{ omit $scope "workloads" "taints" | toJson | quote }}
{{- end -}}

{{- define "cvk-guard.registrationMetadata" -}}
{{ include "cvk-guard.clusterMetadata" . }}
annotations:
  {{- include "cvk-guard.scopeAnnotation" . | nindent 2 }}
  {{- if eq .Values.tls.mode "certManager" }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/cvk-guard
  {{- end }}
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
{{- /* Timeouts add up, and a hung fence would delay every Pod's start by its own. */}}
timeoutSeconds: {{ has .name (list "fence" "advice") | ternary (min 2 .root.Values.webhook.timeoutSeconds) .root.Values.webhook.timeoutSeconds }}
clientConfig:
  {{- if eq .root.Values.tls.mode "existingSecret" }}
  caBundle: {{ required "tls.mode existingSecret needs tls.caBundle: the PEM text of your CA" .root.Values.tls.caBundle | b64enc }}
  {{- end }}
  service:
    name: cvk-guard
    namespace: {{ .root.Release.Namespace }}
    port: {{ .root.Values.service.port }}
    path: {{ .path }}
{{- end -}}

{{/* One verb on one core resource in another namespace. */}}
{{- define "cvk-guard.grant" -}}
{{- range $kind := list "Role" "RoleBinding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $.name }}
  namespace: {{ $.namespace | quote }}
  labels:
    {{- include "cvk-guard.labels" $.root | nindent 4 }}
{{- if eq $kind "Role" }}
rules:
  - apiGroups: [""]
    resources: [{{ $.resource }}]
    verbs: [{{ $.verb }}]
    {{- with $.names }}
    resourceNames: {{ toJson . }}
    {{- end }}
{{- else }}
{{ include "cvk-guard.binding" (dict "root" $.root "kind" "Role" "name" $.name) }}
{{- end }}
{{- end }}
{{- end -}}
