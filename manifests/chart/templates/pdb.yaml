apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cvk-guard.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "cvk-guard.selectorLabels" . | nindent 6 }}
