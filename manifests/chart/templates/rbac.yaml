apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "cvk-guard.metadata" . | nindent 2 }}
