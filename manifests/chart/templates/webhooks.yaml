{{- $scope := include "cvk-guard.scope" . | fromJson -}}
{{- $whenDown := eq $scope.mode "enforce" | ternary "Fail" "Ignore" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "cvk-guard.registrationMetadata" . | nindent 2 }}
webhooks:
  # Closed when down: a skipped mutation would drop our label and so start a rollout.
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "inject" "path" "/mutate" "failurePolicy" $whenDown) | nindent 4 }}
    {{- include "cvk-guard.matching" (dict "root" . "name" "inject") | nindent 4 }}
    {{- include "cvk-guard.namespaceSelector" $scope | nindent 4 }}
    reinvocationPolicy: IfNeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "cvk-guard.registrationMetadata" . | nindent 2 }}
webhooks:
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "workloads" "path" "/validate" "failurePolicy" $whenDown) | nindent 4 }}
    {{- include "cvk-guard.matching" (dict "root" . "name" "workloads") | nindent 4 }}
    {{- include "cvk-guard.namespaceSelector" $scope | nindent 4 }}
  # In every namespace: devices often live beside CVK, which is excluded from the other rules.
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "devices" "path" "/validate" "failurePolicy" $whenDown) | nindent 4 }}
    {{- include "cvk-guard.matching" (dict "root" . "name" "devices") | nindent 4 }}
  # Open when down, or no Pod in the cluster could be scheduled.
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "fence" "path" "/validate" "failurePolicy" "Ignore") | nindent 4 }}
    {{- include "cvk-guard.matching" (dict "root" . "name" "fence") | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [{{ .Release.Namespace | quote }}]
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "advice" "path" "/validate" "failurePolicy" "Ignore") | nindent 4 }}
    {{- include "cvk-guard.matching" (dict "root" . "name" "advice") | nindent 4 }}
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "policy" "path" "/validate" "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [configmaps]
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    matchConditions:
      - name: the-policy
        expression: object.metadata.?name.orValue("") == {{ include "cvk-guard.policyConfigMap" . | toJson }}
