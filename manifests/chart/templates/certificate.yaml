{{- if eq .Values.tls.mode "certManager" -}}
{{- $_ := required "tls.mode certManager needs tls.issuerRef.name" .Values.tls.issuerRef.name -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "cvk-guard.metadata" . | nindent 2 }}
spec:
  secretName: {{ .Values.tls.secretName }}
  dnsNames:
    - cvk-guard.{{ .Release.Namespace }}.svc
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    {{- toYaml .Values.tls.issuerRef | nindent 4 }}
{{- end }}
