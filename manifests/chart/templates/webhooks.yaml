{{- $settings := dict "namespace" .Release.Namespace "cvkNamespace" (.Values.devices.cvkNamespace | default "") "port" .Values.service.port "timeoutSeconds" .Values.webhook.timeoutSeconds "whenDown" (.Values.webhook.whenDown | default "") "tlsMode" .Values.tls.mode -}}
{{- if eq .Values.tls.mode "existingSecret" -}}
{{- $_ := set $settings "caBundle" (required "tls.mode existingSecret needs tls.caBundle: the PEM text of your CA" .Values.tls.caBundle | b64enc) -}}
{{- end -}}
{{- /* The second one tells AKS to leave the selectors alone. */ -}}
{{- $annotations := merge (dict "cvk-guard.io/settings" (toJson $settings)) (.Values.webhook.annotations | default dict) (dict "admissions.enforcer/disabled" "true") -}}
{{- if eq .Values.tls.mode "certManager" -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/cvk-guard" .Release.Namespace) -}}
{{- end -}}
{{- range $kind := list "Mutating" "Validating" }}
---
# The server fills in the webhooks, and never creates this object. So deleting it switches them off.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  {{- include "cvk-guard.clusterMetadata" $ | nindent 2 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
{{- end }}
