apiVersion: v1
kind: Service
metadata:
  {{- include "cvk-guard.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "cvk-guard.selectorLabels" . | nindent 4 }}
  ports:
    - name: https
      port: {{ .Values.service.port }}
      targetPort: https
    - name: metrics
      port: 8080
      targetPort: health
