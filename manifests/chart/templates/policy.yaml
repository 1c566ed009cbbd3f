{{- if not .Values.policy.existingConfigMap -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "cvk-guard.policyConfigMap" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cvk-guard.labels" . | nindent 4 }}
  annotations:
    {{- include "cvk-guard.scopeAnnotation" . | nindent 4 }}
data:
  {{- if and .Values.policy.file (not (omit .Values.policy "file" "existingConfigMap")) }}
  {{- /* As it is, so that comments stay and an error's line is the line in the user's file. */}}
  {{- dict "policy.yaml" .Values.policy.file | toYaml | nindent 2 }}
  {{- else }}
  policy.yaml: |
    apiVersion: cvk-guard.io/v1
    kind: Policy
    {{- dict "spec" (include "cvk-guard.givenSpec" . | fromJson) | toYaml | nindent 4 }}
  {{- end }}
{{- end }}
