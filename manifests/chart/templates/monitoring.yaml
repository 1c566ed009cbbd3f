{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: cvk-guard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "cvk-guard.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "cvk-guard.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: cvk-guard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "cvk-guard.labels" . | fromYaml) .Values.alerts.labels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cvk-guard-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "cvk-guard.labels" . | fromYaml) (.Values.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  cvk-guard.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
